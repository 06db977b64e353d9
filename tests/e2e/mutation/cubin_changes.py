"""Changes to the structure of a cubin, aimed at what its canonical form drops and renumbers."""

import functools

from . import byte_changes, names
from .elf import (
    ALLOC,
    EXECUTE,
    MERCURY_TEXT,
    RELOCATION_TYPES,
    STRINGS,
    SYMBOL_TYPES,
    WORD,
    Elf,
)

# A multiple of every alignment, so that what is moved by it keeps its padding.
STRIDE = 1024


def on_elf(change):
    @functools.wraps(change)
    def changed(module, random):
        elf = Elf(module)
        debug = [s for s in elf.of_type(1) if elf.is_inert(s) and s.size]
        if debug:
            change(elf, random.choice(debug), random)
        return elf.content

    return changed


def loaded_section(elf, random, flag=ALLOC):
    return random.choice([s for s in elf.sections if s.flags & flag and elf.data(s)])


def grow(elf, section, content):
    """Appends to a section, and gives the offset of what was added."""
    index, end = elf.index(section), section.offset + section.size
    content += bytes(-len(content) % STRIDE)
    elf.make_room(end, content)
    elf.section(index).size += len(content)
    return end


def structure_field(module, random):
    elf = Elf(module)
    symbols = [s for table in elf.of_type(*SYMBOL_TYPES) for s in elf.symbols(table)]
    relocations = [r for table in elf.of_type(*RELOCATION_TYPES) for r in elf.relocations(table)]
    groups = [[elf.header], elf.sections, elf.sections, elf.segments, symbols, relocations]
    records = random.choice([group for group in groups if group])
    byte_changes.change_field(random.choice(records), random, records)
    return elf.content


def kept_contents(module, random):
    elf = Elf(module)
    section = random.choice([s for s in elf.sections if elf.data(s) and not elf.is_inert(s)])
    elf.content[section.offset + random.randrange(section.size)] ^= 1 << random.randrange(8)
    return elf.content


@on_elf
def code_under_inert_name(elf, debug, random):
    """Puts other code in a debug section, and makes up to two things lead there."""
    text = loaded_section(elf, random, EXECUTE)
    text_index, debug_index = elf.index(text), elf.index(debug)
    place = grow(elf, debug, byte_changes.flip_bit(elf.data(text), random))
    text, debug = elf.section(text_index), elf.section(debug_index)
    symbols = [s for s in elf.symbols(elf.of_type(2)[0]) if s.shndx == text_index]
    infos = [s for s in elf.sections if s.info == text_index]
    ways = [
        (text, "offset", place),
        (text, "name", debug.name),
        (text, "flags", 0),
        (debug, "name", text.name),
        (debug, "flags", random.choice([ALLOC, EXECUTE, text.flags])),
        (debug, "type", random.choice([MERCURY_TEXT, 0x70000064])),
        *[(symbol, "shndx", debug_index) for symbol in symbols],
        *[(symbol, "value", place - text.offset) for symbol in symbols],
        *[(info, "info", debug_index) for info in infos],
    ]
    for record, field, value in random.sample(ways, random.choices([0, 1, 2], [1, 10, 10])[0]):
        record[field] = value


@on_elf
def overlapping_sections(elf, debug, random):
    kept = loaded_section(elf, random)
    if random.random() < 0.3:
        # The same bytes in another place, which nothing else vouches for.
        index = elf.index(kept)
        place = grow(elf, debug, elf.data(kept))
        elf.section(index).offset = place
        return
    mover, other = random.sample([debug, kept], 2)
    shift = random.choice([0, 0, 1, -1, 8, -8, 16, other.size - 8])
    if random.random() < 0.3 and mover.offset < other.offset:
        mover.size = other.offset - mover.offset + max(shift, 1)
    else:
        mover.offset = other.offset + shift
        mover.size = random.choice([mover.size, other.size, 8])


@on_elf
def disagreeing_segments(elf, debug, random):
    if not elf.segments:
        return
    segment = random.choice(elf.segments)
    section = random.choice([debug, debug, random.choice(elf.sections)])
    start, end = segment.offset, segment.offset + segment.filesz
    start, end = random.choice(
        [
            (section.offset, section.offset + section.size),
            (section.offset, section.offset + segment.filesz),
            (min(start, section.offset), max(end, section.offset + section.size)),
            (start + random.choice([-16, 0, 16]), end + random.choice([-16, 16, 128])),
        ]
    )
    segment.memsz += end - start - segment.filesz
    segment.offset, segment.filesz = start, end - start


def section_references(elf):
    """Lists of (record, field, the index's shift in it), one for each kind of reference."""
    tables = elf.of_type(*SYMBOL_TYPES)
    linked = [s for s in elf.sections if s.flags & 0x40 or s.type in RELOCATION_TYPES]
    return [
        [(section, "link", 0) for section in elf.sections],
        [(section, "info", 0) for section in linked],
        [(elf.header, "flags", 24)] if elf.header.abi & 0xFF >= 8 else [],
        [(WORD(elf.content, s.offset), "value", 0) for s in elf.of_type(MERCURY_TEXT)],
        *[[(symbol, "shndx", 0) for symbol in elf.symbols(table)] for table in tables],
    ]


@on_elf
def shifted_sections(elf, debug, random):
    """Splits a debug section in two, and leaves some references to later ones as they were."""
    index = elf.index(debug) + 1
    for kind in section_references(elf):
        stale = random.choice([0, 0, 0.3, 1])
        for record, field, shift in kind:
            value = getattr(record, field)
            if index <= value >> shift < elf.header.shnum and random.random() >= stale:
                record[field] = value + (1 << shift)
    place = debug.offset + debug.size
    elf.make_room(place, random.randbytes(STRIDE))
    debug = elf.section(index - 1)
    elf.make_room(debug.at + 64, elf.content[debug.at : debug.at + 64])
    elf.header.shnum += 1
    added = elf.section(index)
    added.offset, added.size, added.align = place, STRIDE, 1


@on_elf
def shifted_symbols(elf, debug, random):
    """Moves a debug section's symbol, so that the indexes of others mean something else."""
    table = random.choice(elf.of_type(*SYMBOL_TYPES))
    symbols = elf.symbols(table)
    inert = [i for i, s in enumerate(symbols) if i and s.shndx == elf.index(debug)]
    if not inert:
        return
    order = list(range(len(symbols)))
    order.insert(random.randrange(1, len(order)), order.pop(inert[0]))
    old = elf.data(table)
    elf.content[table.offset : table.offset + table.size] = b"".join(
        old[24 * i : 24 * i + 24] for i in order
    )
    for section in elf.sections:
        if section.link != elf.index(table) or random.random() < 0.02:
            continue
        if section.type in RELOCATION_TYPES:
            for relocation in elf.relocations(section):
                relocation.symbol = order.index(relocation.symbol)
        elif section.flags & EXECUTE or section.type == MERCURY_TEXT:
            section.info = section.info & 0xFF000000 | order.index(section.info & 0xFFFFFF)


@on_elf
def inert_strings(elf, debug, random):
    """Makes a dropped name run into the next, or stand for something that is kept."""
    table = random.choice(elf.of_type(STRINGS))
    at = elf.data(table).find(elf.name(debug) + b"\0")
    if at < 0:
        return
    if random.random() < 0.5:
        size = len(elf.name(debug))
        elf.content[table.offset + at + random.randint(0, size)] = random.choice(b"\0\0.x")
    else:
        is_names = elf.index(table) == elf.header.shstrndx
        records = elf.sections if is_names else elf.symbols(elf.of_type(2)[0])
        random.choice(records).name = at + random.choice([0, 1, 7])


@on_elf
def debug_relocations(elf, debug, random):
    """Moves a relocation to the end of its debug section, with a type of any width."""
    tables = [s for s in elf.of_type(*RELOCATION_TYPES) if s.info == elf.index(debug) and s.size]
    if tables:
        relocation = random.choice(elf.relocations(random.choice(tables)))
        relocation.offset = debug.size + random.choice([-16, -8, -8, -4, 0, 8, 4096])
        relocation.type = random.choice([relocation.type, 58, 67, 69, random.randrange(116)])


CHANGES = {
    byte_changes.flip_bit: 2,
    byte_changes.splice: 2,
    structure_field: 10,
    kept_contents: 6,
    code_under_inert_name: 3,
    overlapping_sections: 3,
    disagreeing_segments: 3,
    shifted_sections: 2,
    shifted_symbols: 1,
    inert_strings: 2,
    debug_relocations: 1,
    names.anonymous_names: 2,
}
