"""The tests' own small reading of ELF files and fatbins, to edit real modules."""

import struct
from collections import namedtuple

Section = namedtuple("Section", "address offset size")
Entry = namedtuple("Entry", "header payload")
CUBIN_KIND = 2
ZSTD_FLAG = 0x8000


def elf_sections(elf):
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    count, names_index = struct.unpack_from("<HH", elf, 0x3C)
    headers = [struct.unpack_from("<I12xQQQ", elf, table + 64 * i) for i in range(count)]
    names = headers[names_index][2]
    return {
        elf[names + name : elf.find(b"\0", names + name)].decode(): Section(*place)
        for name, *place in headers
    }


def flip_bit(cubin, section, offset=0):
    changed = bytearray(cubin)
    changed[elf_sections(cubin)[section].offset + offset] ^= 1
    return bytes(changed)


def fatbin_entries(fatbin):
    entries, at = [], 16
    while at < len(fatbin):
        header_size, payload_size = struct.unpack_from("<IQ", fatbin, at + 4)
        start = at + header_size
        entries.append(Entry(fatbin[at:start], fatbin[start : start + payload_size]))
        at = start + payload_size
    return entries


def fatbin_at(content, offset):
    return content[offset : offset + 16 + struct.unpack_from("<Q", content, offset + 8)[0]]


def fatbin_offsets(library):
    """For a library whose fatbins follow each other without padding."""
    section = elf_sections(library)[".nv_fatbin"]
    offset = section.offset
    while offset < section.offset + section.size:
        yield offset
        offset += 16 + struct.unpack_from("<Q", library, offset + 8)[0]


def make_fatbin(entries):
    body = b"".join(entry.header + entry.payload for entry in entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def image_of(entry):
    (packed_size,) = struct.unpack_from("<I", entry.header, 0x10)
    if not packed_size:
        return entry.payload
    import zstandard

    return zstandard.decompress(entry.payload[:packed_size])


def with_image(entry, image):
    """The entry with another image, compressed as before."""
    header = bytearray(entry.header)
    if struct.unpack_from("<Q", header, 0x28)[0] & ZSTD_FLAG:
        import zstandard

        struct.pack_into("<Q", header, 0x38, len(image))
        image = zstandard.compress(image)
        struct.pack_into("<I", header, 0x10, len(image))
    image += bytes(-len(image) % 8)
    struct.pack_into("<Q", header, 8, len(image))
    return Entry(bytes(header), image)
