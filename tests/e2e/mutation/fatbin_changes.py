"""Changes to a fatbin's entries, their headers and their packing."""

import functools
import struct

from formats import ZSTD_FLAG, Entry, fatbin_entries, make_fatbin

from . import byte_changes, cubin_changes, lz4, ptx_changes
from .fatbin import LZ4_FLAG, PTX_KIND, header_of, options_of, repacked, unpacked

OPTIONS = [b"", b"-v", b"-lineinfo", b"-O0", b"--fmad=false", b"-g", b"\t-O0", b"-v\0-O0"]


def on_entry(change):
    @functools.wraps(change)
    def changed(module, random):
        entries = fatbin_entries(module)
        at = random.randrange(len(entries))
        entries[at] = change(entries[at], random)
        return make_fatbin(entries)

    return changed


@on_entry
def entry_field(entry, random):
    header = header_of(entry)
    byte_changes.change_field(header, random)
    return Entry(bytes(header.content), entry.payload)


@on_entry
def changed_image(entry, random):
    image = unpacked(entry)
    if header_of(entry).kind == PTX_KIND:
        image, changes, end = image.rstrip(b"\0"), ptx_changes.CHANGES, b"\0"
    else:
        changes, end = cubin_changes.CHANGES, b""
    (change,) = random.choices(list(changes), changes.values())
    changed = bytes(change(image, random))
    if changed == image:
        return entry
    return repacked(entry, changed + end, random.choice([0, LZ4_FLAG, ZSTD_FLAG]))


@on_entry
def hidden_bytes(entry, random):
    """Puts bytes after the image, after the packed data or in the header."""
    extra = random.choice([bytes(8), random.randbytes(8), b"trap;\n\0\0", entry.payload])
    header = header_of(entry)
    place = random.randrange(4)
    if place == 0:
        return repacked(entry, unpacked(entry) + extra, random.choice([0, LZ4_FLAG, ZSTD_FLAG]))
    if place == 1:
        header.header_size += len(extra)
        return Entry(bytes(header.content) + extra, entry.payload)
    header.payload_size += len(extra)
    if place == 2 and header.packed_size:
        header.packed_size = header.payload_size
    return Entry(bytes(header.content), entry.payload + extra)


@on_entry
def options_and_name(entry, random):
    """Lays the options and the source's name out anew, perhaps with no NUL between them."""
    at, size = options_of(entry)
    options = entry.header[at : at + size]
    if random.random() < 0.5:
        options += b" " + random.choice(OPTIONS)
    name = b" " + random.choice(OPTIONS)
    tail = struct.pack("<II", 72, len(options)) + options + random.choice([b"", b"\0"])
    header = header_of(entry)
    header.options_at, header.name_at, header.name_size = 64, 64 + len(tail), len(name)
    tail += name + bytes(-len(tail + name) % 8)
    header.header_size = 64 + len(tail)
    return Entry(bytes(header.content[:64]) + tail, entry.payload)


@on_entry
def lz4_matches(entry, random):
    header = header_of(entry)
    if not header.flags & LZ4_FLAG:
        return entry
    matches = [at for _, at, length in lz4.sequences(entry.payload[: header.packed_size]) if length]
    payload = bytearray(entry.payload)
    struct.pack_into("<H", payload, random.choice(matches), random.choice([0, 0, 1, 8, 65535]))
    return Entry(entry.header, bytes(payload))


def entry_list(module, random):
    """Drops, repeats and reorders entries, and gives one the header of another."""
    entries = fatbin_entries(module)
    chosen = random.choices(entries, k=random.randint(0, 3))
    if random.random() < 0.8:
        chosen.append(repacked(random.choice(entries), unpacked(random.choice(entries)), 0))
    return make_fatbin(chosen)


CHANGES = {
    byte_changes.flip_bit: 6,
    byte_changes.splice: 6,
    entry_field: 8,
    changed_image: 12,
    hidden_bytes: 1,
    options_and_name: 1,
    lz4_matches: 2,
    entry_list: 1,
}
