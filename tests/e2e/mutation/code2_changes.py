"""Changes aimed at what only code2 drops: parts of names, and the paths of assertions."""

import re

from .cubin_changes import STRIDE
from .elf import RELOCATION_TYPES, SYMBOL_TYPES, Elf
from .names import BUILD_PART, build_part

PTX_PATH = re.compile(rb"(assertFile_0)\[\d+\] = \{.*\};")


def path_text(size, random):
    """Mostly a path, and else one with a byte that no path has."""
    text = bytearray(random.choices(b"abc/._-\xc3\xa9 %", k=size))
    if text and random.random() < 0.3:
        text[random.randrange(size)] = random.choice(b"\0\n\x1b\x7f")
    return bytes(text)


def renamed(module, random, same_size):
    """Changes a counter or a hash, or the text before it, in all its places or in some."""
    old = build_part(random.choice(list(BUILD_PART.finditer(module))))
    size = len(old) if same_size else random.choice([len(old), 1, 2, 8, 9, 16, 17])
    new = bytes(random.choices(random.choice([b"0123456789"] * 4 + [b"09afgz_"]), k=size))
    share, spoils_stem = random.choice([1, 1, 1, 0.9, 0.5]), random.random() < 0.1

    def replace(match):
        if build_part(match) != old or random.random() >= share:
            return match[0]
        stem = match[0].removesuffix(old)
        return (stem[:-3] + b"x" + stem[-2:] if spoils_stem else stem) + new

    return BUILD_PART.sub(replace, module)


def cubin_build_names(module, random):
    return renamed(module, random, same_size=True)


def ptx_build_names(module, random):
    return renamed(module, random, same_size=False)


def ptx_assert_path(module, random):
    """Gives the path other bytes, or tries to hide something in its line."""
    text = path_text(random.choice([0, 1, 20, 20, 200, 4095, 4096]), random)
    values = [b"%d" % value for value in text + random.choice([b"", b"\0"])]
    size = len(text) + random.choice([1, 1, 1, 1, 0, 2, 4096])
    ending = b";"
    if random.random() < 0.3:
        extra = [b"assertFunc_0", b"0101", b"256", b"0x41", b"1}; .global .b8 more[1] = {1"]
        values.insert(random.randint(0, len(values)), random.choice(extra))
    elif random.random() < 0.2:
        ending = random.choice([b"; .global .b8 more[1] = {1};", b", more[1] = {1};"])
    line = b"assertFile_0[%d] = {%s}%s" % (size, b", ".join(values), ending)
    return PTX_PATH.sub(lambda _: line, module)


def data_symbols(elf):
    """The symbols of the path, and all others of its section, from both tables."""
    named = [
        (elf.string(table.link, symbol.name), symbol)
        for table in elf.of_type(*SYMBOL_TYPES)
        for symbol in elf.symbols(table)
    ]
    paths = [symbol for name, symbol in named if name == b"assertFile_0"]
    sections = {path.shndx for path in paths}
    return paths, [s for name, s in named if s.shndx in sections and name != b"assertFile_0"]


def lengthen_path(elf, size, random):
    path = data_symbols(elf)[0][0]
    start, at = path.value, elf.section(path.shndx).offset + path.value + 1
    holders = [i for i, s in enumerate(elf.segments) if s.offset < at < s.offset + s.filesz]
    elf.make_room(at, path_text(size, random))
    paths, others = data_symbols(elf)
    for index in holders:
        elf.segments[index].filesz += size
        elf.segments[index].memsz += size
    for path in paths:
        path.size += size
        elf.section(path.shndx).size += size
    for symbol in others:
        if symbol.value > start:
            symbol.value += size


def move_path_to_front(elf):
    paths, others = data_symbols(elf)
    start, size, at = paths[0].value, paths[0].size, elf.section(paths[0].shndx).offset
    data = elf.content[at : at + start + size]
    elf.content[at : at + start + size] = data[start:] + data[:start]
    for path in paths:
        path.value = 0
    for symbol in others:
        if symbol.size and symbol.value < start:
            symbol.value += size


def cubin_assert_path(module, random):
    """Changes the path as a rebuild would, and then perhaps what leads to it or its neighbours."""
    elf = Elf(module)
    if random.random() < 0.5:
        lengthen_path(elf, STRIDE * random.randint(1, 4), random)
    if random.random() < 0.5:
        move_path_to_front(elf)
    paths, others = data_symbols(elf)
    at = elf.section(paths[0].shndx).offset + paths[0].value
    elf.content[at : at + 8] = path_text(8, random)
    if random.random() < 0.5:
        return elf.content
    path, other = random.choice(paths), random.choice(others)
    tables = [s for s in elf.of_type(*RELOCATION_TYPES) if s.size and not elf.is_inert(s)]
    relocation = random.choice(elf.relocations(random.choice(tables)))
    record, field, value = random.choice(
        [
            (other, "value", path.value + random.choice([0, 1, path.size])),
            (other, "size", other.size + random.choice([1, path.size])),
            (path, "value", other.value),
            (path, "size", path.size + random.choice([-1, 1, other.size])),
            (path, "info", 0x11),
            (relocation, "symbol", random.randrange(12)),
        ]
    )
    record[field] = value
    return elf.content


def changes_for(parent, kind):
    """Those that find something to change in this parent, with their weights."""
    if kind == "fatbin":
        return {}
    changes = {}
    if BUILD_PART.search(parent):
        changes[cubin_build_names if kind == "cubin" else ptx_build_names] = 8
    if b"assertFile_0" in parent:
        changes[cubin_assert_path if kind == "cubin" else ptx_assert_path] = 16
    return changes
