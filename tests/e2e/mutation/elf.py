"""A cubin as records that can be read and changed in place."""

import re
import struct

SYMBOL_TYPES = (2, 0x70000085)
REL, RELA, MERCURY_RELA = 9, 4, 0x70000082
RELOCATION_TYPES = (REL, RELA, MERCURY_RELA)
STRINGS, MERCURY_TEXT = 3, 0x70000016
NO_ROOM_TYPES = (0, 8, 0x70000007, 0x70000009, 0x7000000A, 0x70000015)
WRITE, ALLOC, EXECUTE = 1, 2, 4
INERT_NAME = re.compile(rb"(\.nv\.merc)?(\.rela?)?\.(nv_)?debug_.*|\.note\.nv\.tkinfo", re.S)


class Record:
    def __init__(self, content, at=0):
        self.content, self.at = content, at

    def __setitem__(self, name, value):
        setattr(self, name, value)

    def pick(self, names):
        return tuple(getattr(self, name) for name in names.split())


def field(offset, form):
    def write(record, value):
        form.pack_into(record.content, record.at + offset, value % 256**form.size)

    return property(lambda record: form.unpack_from(record.content, record.at + offset)[0], write)


def layout(text):
    """A kind of record, from "name:code ..." with the codes of `struct`."""
    fields, offset = {}, 0
    for name, code in (word.split(":") for word in text.split()):
        fields[name] = field(offset, struct.Struct("<" + code))
        offset += struct.calcsize("<" + code)
    return type("Layout", (Record,), {**fields, "fields": list(fields)})


HEADER = layout(
    "ident:Q abi:Q type:H machine:H version:I entry:Q phoff:Q shoff:Q flags:I ehsize:H"
    " phentsize:H phnum:H shentsize:H shnum:H shstrndx:H"
)
SECTION = layout("name:I type:I flags:Q addr:Q offset:Q size:Q link:I info:I align:Q entsize:Q")
SEGMENT = layout("type:I flags:I offset:Q vaddr:Q paddr:Q filesz:Q memsz:Q align:Q")
SYMBOL = layout("name:I info:B other:B shndx:H value:Q size:Q")
RELOCATION = layout("offset:Q type:I symbol:I")
WORD = layout("value:I")


class Elf:
    def __init__(self, content):
        self.content = bytearray(content)
        self.header = HEADER(self.content)

    def records(self, at, size, step, kind):
        return [kind(self.content, start) for start in range(at, at + size, step)]

    @property
    def sections(self):
        return self.records(self.header.shoff, self.header.shnum * 64, 64, SECTION)

    @property
    def segments(self):
        return self.records(self.header.phoff, self.header.phnum * 56, 56, SEGMENT)

    def section(self, index):
        return SECTION(self.content, self.header.shoff + 64 * index)

    def index(self, section):
        return (section.at - self.header.shoff) // 64

    def of_type(self, *types):
        return [section for section in self.sections if section.type in types]

    def symbols(self, table):
        return self.records(table.offset, table.size, 24, SYMBOL)

    def relocations(self, table):
        return self.records(table.offset, table.size, 16 if table.type == REL else 24, RELOCATION)

    def data(self, section):
        size = 0 if section.type in NO_ROOM_TYPES else section.size
        return bytes(self.content[section.offset : section.offset + size])

    def string(self, table, offset):
        start = self.section(table).offset + offset
        return bytes(self.content[start : self.content.index(0, start)])

    def name(self, section):
        return self.string(self.header.shstrndx, section.name)

    def is_inert(self, section):
        loaded = section.flags & (WRITE | ALLOC | EXECUTE)
        return not loaded and bool(INERT_NAME.fullmatch(self.name(section)))

    def make_room(self, at, content):
        """Inserts bytes, and moves what lies behind them."""
        for part in self.sections + self.segments:
            if part.offset >= at:
                part.offset += len(content)
        for table in ("phoff", "shoff"):
            if getattr(self.header, table) >= at:
                self.header[table] = getattr(self.header, table) + len(content)
        self.content[at:at] = content
