"""The entries of a fatbin, with their headers as records."""

import functools
import struct

import zstandard
from formats import ZSTD_FLAG, Entry

from . import lz4
from .elf import layout

DEBUG_FLAG, LZ4_FLAG = 0x2, 0x2000
PTX_KIND = 1
ENTRY = layout(
    "kind:H version:H header_size:I payload_size:Q packed_size:I options_at:I code_version:I"
    " arch:I name_at:I name_size:I flags:Q reserved:Q unpacked_size:Q"
)


def header_of(entry):
    return ENTRY(bytearray(entry.header))


def options_of(entry):
    """Gives their place in the header, and their stated size."""
    at = header_of(entry).options_at
    return struct.unpack_from("<II", entry.header, at) if at else (0, 0)


@functools.lru_cache
def unpacked(entry):
    header = header_of(entry)
    if header.flags & LZ4_FLAG:
        return lz4.unpack(entry.payload[: header.packed_size])
    if header.flags & ZSTD_FLAG:
        return zstandard.decompress(entry.payload[: header.packed_size], header.unpacked_size)
    return entry.payload


def repacked(entry, image, packing):
    header = header_of(entry)
    header.flags = header.flags & ~(LZ4_FLAG | ZSTD_FLAG) | packing
    stored = {0: bytes, LZ4_FLAG: lz4.pack, ZSTD_FLAG: zstandard.compress}[packing](image)
    header.packed_size, header.unpacked_size = (len(stored), len(image)) if packing else (0, 0)
    stored += bytes(-len(stored) % 8)
    header.payload_size = len(stored)
    return Entry(bytes(header.content), stored)
