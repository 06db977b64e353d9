"""What a module means, with names in place of indexes and without what is inert.

Two modules may be trusted alike only if the parts of one are all parts of the other. This follows
the list of inert things, not the canonical form, and shares no code with it.
"""

import functools
import re
import struct

from formats import CUBIN_KIND, ZSTD_FLAG, fatbin_entries

from . import elf as elves
from .fatbin import DEBUG_FLAG, LZ4_FLAG, PTX_KIND, header_of, options_of, unpacked
from .names import numbered

# These patch the upper half of a 128-bit instruction, by the names that cuobjdump gives them.
WIDE_RELOCATIONS = {58, 67, 69, 75, 114}
INERT_OPTIONS = {b"-v", b"--verbose", b"-lineinfo", b"--generate-line-info"}
PTX_TOKEN = re.compile(rb'//[^\n]*|/\*.*?\*/|"[^"\n]*"|[\w$%.]+|[^ \t\r]', re.S)
PTX_INERT = re.compile(
    rb"^\.loc \d+ \d+ \d+( , function_name \S+( \+ \d+)? , inlined_at \d+ \d+ \d+)? $"
    rb'|^\.file \d+ "[^"\n]*"[\d, ]*$'
    rb"|^\.section \.debug_\w*\s+\{[\w\s$.,:+-]*\} $",
    re.M,
)
PATH_NAME = re.compile(rb"assertFile_\d+")
PATH = re.compile(rb"[^\0-\x1f\x7f]{1,4095}\0")
PTX_PATH = re.compile(
    rb"^(\.global \.align 1 \.b8 assertFile_\d+ )\[ (\d+) \] = \{ ([\d ,]*)\} ; $", re.M
)


def without_ptx_path(match):
    values = bytes(int(value) for value in match[3].split(b","))
    size = int(match[2])
    is_path = len(values) <= size <= 4096 and PATH.fullmatch(values.ljust(size, b"\0"))
    return match[1] + b"<path>" if is_path else match[0]


@functools.lru_cache
def ptx_meaning(text):
    tokens = [t for t in PTX_TOKEN.findall(text) if not t.startswith((b"//", b"/*"))]
    spaced = b"".join(token if token == b"\n" else token + b" " for token in tokens)
    kept = PTX_PATH.sub(without_ptx_path, PTX_INERT.sub(b"", spaced))
    return numbered(kept).strip(b"\0 \n").split()


def options_meaning(text):
    return [word for word in text.split(b" ") if word and word not in INERT_OPTIONS]


class CubinMeaning:
    def __init__(self, content):
        self.elf = elves.Elf(content)
        self.sections = self.elf.sections
        self.names = [self.elf.name(section) for section in self.sections]
        self.extents = [(s.offset, s.offset + len(self.elf.data(s))) for s in self.sections]
        self.kept = [s for s in self.sections if not self.elf.is_inert(s)]
        self.with_paths = {
            symbol.shndx
            for table in self.elf.of_type(*elves.SYMBOL_TYPES)
            for symbol in self.elf.symbols(table)
            if PATH_NAME.fullmatch(self.elf.string(table.link, symbol.name))
        }

    def parts(self):
        header = self.elf.header
        note = self.title(header.flags >> 24) if header.abi & 0xFF >= 8 else header.flags >> 24
        yield header.pick("ident abi type machine version entry"), header.flags & 0xFFFFFF, note
        for section in self.kept:
            yield self.elf.name(section), section.pick("type flags addr align entsize")
            yield self.title(section.link), self.info(section), self.contents(section)
            yield self.sections_within(section.offset, len(self.elf.data(section)))
        for segment in self.elf.segments:
            yield segment.pick("type flags vaddr paddr align"), segment.memsz - segment.filesz
            yield self.sections_within(segment.offset, segment.filesz), self.margins(segment)
        for table in self.elf.of_type(*elves.RELOCATION_TYPES):
            if self.elf.is_inert(table):
                yield from self.escaping_relocations(table)

    def title(self, index):
        return self.names[index] if index < len(self.sections) else index

    def symbol_name(self, section, index):
        table = self.sections[section.link]
        return self.elf.string(table.link, elves.SYMBOL(self.elf.data(table), 24 * index).name)

    def info(self, section):
        if section.flags & elves.EXECUTE or section.type == elves.MERCURY_TEXT:
            return section.info >> 24, self.symbol_name(section, section.info & 0xFFFFFF)
        return None if section.type in elves.SYMBOL_TYPES else self.title(section.info)

    def contents(self, section):
        data = self.elf.data(section)
        if section.type == elves.STRINGS:
            return [text for text in data.split(b"\0") if not elves.INERT_NAME.fullmatch(text)]
        if section.type in elves.SYMBOL_TYPES:
            return list(self.symbols(section))
        if section.type in elves.RELOCATION_TYPES:
            size = 16 if section.type == elves.REL else 24
            return [
                (
                    r.offset,
                    r.type,
                    self.symbol_name(section, r.symbol),
                    r.content[r.at + 16 : r.at + size],
                )
                for r in self.elf.relocations(section)
            ]
        if section.type == elves.MERCURY_TEXT:
            return self.title(struct.unpack_from("<I", data)[0]), data[4:].hex()
        if self.elf.index(section) in self.with_paths:
            return list(self.objects(section))
        return section.size, data.hex()

    def objects(self, section):
        """Data that holds an assertion's path, by name, as objects move with its length."""
        data, covered = self.elf.data(section), 0
        for table in self.elf.of_type(*elves.SYMBOL_TYPES):
            for symbol in self.elf.symbols(table):
                if symbol.shndx == self.elf.index(section):
                    name = self.elf.string(table.link, symbol.name)
                    value = data[symbol.value : symbol.value + symbol.size]
                    is_path = PATH_NAME.fullmatch(name) and PATH.fullmatch(value)
                    yield name, "path" if is_path else (symbol.size, value.hex())
                    covered += symbol.size
        yield len(data) - covered

    def symbols(self, table):
        for symbol in self.elf.symbols(table):
            name, place = self.elf.string(table.link, symbol.name), self.title(symbol.shndx)
            moves = symbol.shndx in self.with_paths and symbol.size
            fields = symbol.pick("info other" if moves else "info other value size")
            is_inert = isinstance(place, bytes) and self.elf.is_inert(self.sections[symbol.shndx])
            has_own_name = name and not elves.INERT_NAME.fullmatch(name)
            if not is_inert or has_own_name or fields != (3, 0, 0, 0):
                yield name, place, fields

    def sections_within(self, start, size):
        return [
            name
            for name, (first, end) in zip(self.names, self.extents, strict=True)
            if first < start + size and start < end and first < end and size
        ]

    def margins(self, segment):
        """The bytes that it loads besides those of whole sections and of the segment table."""
        start, end = segment.offset, segment.offset + segment.filesz
        rest = bytearray(self.elf.content[start:end])
        for section in self.kept:
            size = len(self.elf.data(section))
            if start <= section.offset <= end - size:
                rest[section.offset - start : section.offset - start + size] = bytes(size)
        return len(rest) if start == self.elf.header.phoff else rest.strip(b"\0").hex()

    def escaping_relocations(self, table):
        target = self.sections[table.info]
        for relocation in self.elf.relocations(table):
            width = 16 if relocation.type in WIDE_RELOCATIONS else 4
            if not self.elf.is_inert(target) or relocation.offset + width > target.size:
                yield "a debug relocation leaves debug data", relocation.pick("offset type")


def cubin_meaning(content):
    return numbered("\n".join(map(repr, CubinMeaning(content).parts())).encode())


def loaded_meaning(content):
    """Only code, data and their relocations, for cubins whose symbols may be in any order."""
    cubin = CubinMeaning(content)
    parts = [
        (cubin.elf.name(section), section.flags, cubin.info(section), cubin.contents(section))
        for section in cubin.kept
        if section.flags & elves.ALLOC or section.type in elves.RELOCATION_TYPES
    ]
    return numbered("\n".join(map(repr, parts)).encode())


@functools.lru_cache
def entry_meaning(entry):
    header, image = header_of(entry), unpacked(entry)
    at, size = options_of(entry)
    options = entry.header[at : at + size]
    if header.kind == PTX_KIND:
        # A reader may take the options for a C string.
        options = options_meaning(entry.header[at:].split(b"\0")[0] if at else b"")
        image = ptx_meaning(image.rstrip(b"\0"))
    elif header.kind == CUBIN_KIND:
        image = cubin_meaning(image)
    flags = header.flags & ~(DEBUG_FLAG | LZ4_FLAG | ZSTD_FLAG)
    return repr((header.pick("kind version code_version arch reserved"), flags, options, image))


def meaning(module, kind):
    if kind == "fatbin":
        end = 16 + struct.unpack_from("<Q", module, 8)[0]
        return {entry_meaning(entry) for entry in fatbin_entries(module[:end])}
    if kind == "cubin":
        return {cubin_meaning(module)}
    return {b"\n".join(ptx_meaning(module.split(b"\0")[0]))}
