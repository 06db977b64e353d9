"""Each size limit of docs/limits.md refuses what is past it, within caps on memory and CPU time."""

import gzip
import json
import math
import os
import resource
import struct
import tarfile
import time
import zlib
from pathlib import Path

import pytest
import zstandard
from containers import oci_layout, tar
from formats import ZSTD_FLAG, Entry, make_fatbin
from harness import FIXTURES, GOOD, digest_of, python
from mutation.elf import Elf

MIB, GIB = 1 << 20, 1 << 30
PTX = b".version 8.0\n.target sm_90\n"


def capped(mebibytes, cpu_seconds=10):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds,) * 2)

    return {"preexec_fn": limit}


def cpu_seconds_to_hash(content):
    start = time.process_time()
    digest_of(content)
    return time.process_time() - start


def entry(payload=b"", unpacked_size=0):
    """Of a kind that is hashed as stored, so any payload will do."""
    packing = (len(payload), ZSTD_FLAG) if unpacked_size else (0, 0)
    header = struct.pack("<HHIQI20xQ8xQ", 8, 0x101, 64, len(payload), *packing, unpacked_size)
    return Entry(header, payload)


def cubin_with_name(size):
    elf = Elf((FIXTURES / "sm_90.cubin").read_bytes())
    strings = elf.section(elf.of_type(2)[0].link)
    old = elf.data(strings)
    strings.offset, strings.size = len(elf.content), len(old) + size + 1
    next(s for s in elf.symbols(elf.of_type(2)[0]) if s.other == 0x10).name = len(old)
    return bytes(elf.content) + old + b"k" * size + b"\0"


def cubin_with_sections(count):
    """As ELF has it, a count that does not fit the header stands in the first section's size."""
    elf = Elf((FIXTURES / "sm_90.cubin").read_bytes())
    elf.section(0).size = count
    table = elf.content[elf.header.shoff :][: 64 * elf.header.shnum]
    elf.header.shoff, elf.header.shnum = len(elf.content), 0
    return bytes(elf.content + table).ljust(elf.header.shoff + 64 * count, b"\0")


def packed_zeros(size):
    return entry(zstandard.compress(bytes(MIB)), size)


MODULES = {
    "module": (lambda: make_fatbin([])[:8] + struct.pack("<Q", GIB), "limit of 1024 MiB", 64),
    "unpacked module": (lambda: make_fatbin([packed_zeros(GIB)] * 5), "limit of 4096 MiB", 64),
    "image": (lambda: make_fatbin([packed_zeros(GIB + 1)]), "limit of 1024 MiB", 64),
    "images": (lambda: make_fatbin([entry()] * 65_537), "limit of 65536 images", 64),
    "kernels": (lambda: PTX + b".entry k{}\n" * (MIB + 1), "limit of 1048576 kernels", 256),
    "sections": (lambda: cubin_with_sections(65_536), "header is not that of", 64),
    "kernel name": (lambda: cubin_with_name(65_537), "symbol is malformed", 64),
    "blocks": (lambda: PTX + b"{}\n" * (2 * MIB + 1), "limit of 2097152 blocks", 256),
    "debug labels": (
        lambda: (
            PTX + b".section .debug_str {\n" + b"".join(b"a%d:\n" % i for i in range(2_200_000))
        ),
        "limit of 2097152 blocks and debug labels",
        256,
    ),
    "look-alikes": (
        lambda: b"host" + make_fatbin([Entry(bytes(64), b"")]) * 501,
        "stopped after 500 damaged modules",
        64,
    ),
}


@pytest.mark.parametrize("name", MODULES)
def test_modules(cuwarden, name):
    make, words, memory = MODULES[name]
    file = cuwarden.write("module", make())
    if name == "module":
        os.truncate(file, 16 + GIB)
    result = cuwarden("inspect", file, **capped(memory))
    assert result.status == 2 and words in result.err, result.err


def test_a_long_name_is_shown_but_not_demangled(cuwarden):
    names = [f"_Z{size}{'k' * size}v" for size in (4089, 4090)]
    file = cuwarden.write("a.ptx", PTX + "".join(f".entry {n}()\n{{\n}}\n" for n in names).encode())
    shown = cuwarden("inspect", "--json", "--kernels", file, **capped(64)).succeeded().out
    kernels = json.loads(shown)["images"][0]["kernels"]
    assert [kernel["demangled"] for kernel in kernels] == ["k" * 4089 + "()", names[1]]


@pytest.mark.parametrize(("size", "allowed"), [(128, 8191), (16 * MIB, 128)])
def test_one_load_call(real, size, allowed):
    file = real.write("module", make_fatbin([entry(bytes(size - 80))]))
    code = f"module = place(read('{file}')); load(wrapper(module, [module] * {allowed}))"
    # All of it has to be hashed, which takes ten times as long on some processors as on others.
    cpu_seconds = 10 + math.ceil(allowed * cpu_seconds_to_hash(file.read_bytes()))
    result = real.trust(file).run(python(code), **capped(512, cpu_seconds)).succeeded()
    assert result.verdicts == ["known"] * allowed + ["unreadable"]


def header(name, size):
    member = tarfile.TarInfo(name)
    member.size = size
    return member.tobuf(tarfile.GNU_FORMAT)


def sparse_file(warden, name, start, size):
    os.truncate(warden.write(name, start), size)


def streamed_file(warden, start):
    """The noise lets it unpack to 9 GiB without being a bomb."""
    first = header("a", 9 * GIB) + (start + os.urandom(32 * MIB))[: 32 * MIB]
    zeros = zstandard.compress(bytes(8 * MIB))
    warden.write("in/a.tar.zst", zstandard.compress(first) + zeros * (9 * 128 - 4))


def large_program(warden):
    elf = Elf(Path("/bin/true").read_bytes())
    elf.header.shoff = 9 * GIB
    streamed_file(warden, bytes(elf.content))


def large_7z(warden):
    streamed_file(warden, b"7z\xbc\xaf\x27\x1c\0\4")


def bomb(warden):
    zeros = zstandard.compress(bytes(16 * MIB))
    warden.write("in/a.tar.zst", zstandard.compress(header("zeros", 64 * GIB)) + zeros * 4096)


def deep_archives(warden):
    content = GOOD.read_bytes()
    for _ in range(7):
        content = tar({"a.tar": content}, "gz")
    warden.write("in/a.tgz", content)


def gzip_bomb(warden):
    zeros = gzip.compress(bytes(16 * MIB))
    warden.write("in/a.tgz", gzip.compress(header("zeros", 64 * GIB)) + zeros * 4096)


def repeating_bomb(warden):
    text = zstandard.compress(b"text" * 4 * MIB)
    warden.write("in/a.tar.zst", zstandard.compress(header("text", 64 * GIB)) + text * 4096)


def overlapping_zip_members(warden):
    """Each member's data is the next one's header, and so on up to the same packed bytes."""
    packer = zlib.compressobj(wbits=-15)
    content = b"text" * 4 * MIB
    data, entries = packer.compress(content) + packer.flush(), []
    for number in range(2000):
        fields = struct.pack(
            "<3I2H", zlib.crc32(content) if number < 20 else 0, len(data), len(content), 4, 0
        )
        local = b"PK\3\4\24\0\0\0\10\0\0\0\0\0" + fields + b"%04d" % number
        entries.append((local, len(local) + len(data)))
        data = struct.pack("<B2H", 0, len(local), len(local) ^ 0xFFFF) + local + data
        content = local + content
    data = data[5:]
    directory = b"".join(
        b"PK\1\2\24\0" + local[4:30] + struct.pack("<10xI", len(data) - size) + local[30:]
        for local, size in entries
    )
    end = struct.pack("<4s4x2H2I2x", b"PK\5\6", 2000, 2000, len(directory), len(data))
    warden.write("in/a.zip", data + directory + end)


def deep_wrappings(warden):
    content = GOOD.read_bytes()
    for _ in range(33):
        content = b"#!/bin/sh\n" + gzip.compress(content)
    warden.write("in/a.run", content)


def many_parts(warden):
    warden.write("in/a", tar({"a": b"a"}) * 257)


def many_of(warden, member):
    # Without the noise it would be refused earlier, as a bomb.
    noise = zstandard.compress(header("noise", 32 * MIB) + os.urandom(32 * MIB))
    warden.write("in/a.tar.zst", noise + zstandard.compress(member * 10_000) * 500)


def many_empty_members(warden):
    many_of(warden, header("a", 0))


def many_members(warden):
    many_of(warden, header("a", 1) + bytes(512))


def many_layers(warden):
    warden.write_tree("in", oci_layout([{}] * 1025))


def many_manifests(warden):
    listed = [{"digest": digest_of(b"%d" % i)} for i in range(256)]
    warden.write_tree("in", oci_layout([{}]) | {"index.json": json.dumps({"manifests": listed})})


def large_manifest(warden):
    files = oci_layout([{}])
    warden.write_tree("in", files | {"index.json": files["index.json"].ljust(4 * MIB + 1)})


def much_metadata(warden):
    for number in range(9):
        sparse_file(warden, f"in/p{number}-1.dist-info/RECORD", b"", 60 * MIB)


SCANS = {
    large_program: ("limit of 8 GiB", capped(64)),
    large_7z: ("limit of 8 GiB", capped(64)),
    bomb: ("more than 250 times its size", capped(64)),
    gzip_bomb: ("more than 250 times its size", capped(64, cpu_seconds=30)),
    repeating_bomb: ("more than 250 times its size", capped(64)),
    overlapping_zip_members: ("more than 250 times its size", capped(64)),
    deep_wrappings: ("more than the limit of 32 times", capped(64)),
    many_parts: ("limit of 256 programs and archives in a row", capped(64)),
    many_empty_members: ("limit of 1000000 folders, links and empty files", capped(512)),
    deep_archives: ("deeper than the limit of 6", capped(64)),
    many_members: ("limit of 5000000 members", capped(2048, cpu_seconds=120)),
    many_layers: ("limit of 1024 layers", capped(64)),
    many_manifests: ("limit of 256 manifests", capped(64)),
    large_manifest: ("index.json is missing or is not JSON", capped(64)),
    much_metadata: ("limit of 512 MiB of metadata", capped(768)),
}


@pytest.mark.parametrize("make", SCANS)
def test_scans(cuwarden, make):
    words, caps = SCANS[make]
    make(cuwarden)
    result = cuwarden.scan("in", GOOD, "--jobs", "1", **caps)
    assert result.status == 2 and words in result.err, result.err
    assert not cuwarden.baseline.exists()


def endless_xar():
    """libarchive goes round in circles at a file that is marked twice as a link."""
    link = b'<type link="1">hardlink</type>'
    files = b'<file id="1"><name>a</name><type link="original">hardlink</type></file>'
    files += b'<file id="2"><name>b</name>' + link * 2 + b"</file>"
    listing = b'<?xml version="1.0"?><xar><toc>' + files + b"</toc></xar>"
    packed = zlib.compress(listing)
    return struct.pack(">4s2H2QI", b"xar!", 28, 1, len(packed), len(listing), 0) + packed


def test_an_archive_that_libarchive_never_finishes(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    before = cuwarden.baseline.read_bytes()
    endless = cuwarden.write("endless", endless_xar())
    cuwarden.write("in/a.tgz", tar({"endless": endless_xar()}, "gz"))
    cuwarden.write("in/op.so", GOOD.read_bytes())
    link = cuwarden.write("linked/op.so", GOOD.read_bytes()).with_name("link")
    link.symlink_to(endless)
    words, caps = ": it is or holds a damaged archive", capped(256, cpu_seconds=20)
    cuwarden.scan("in", **caps).refused(2, "in/a.tgz" + words)
    # A large member that is stored as it is may be taken over by another thread.
    cuwarden.write("stored.tar", tar({"endless": endless_xar().ljust(8 * MIB, b"\0")}))
    verify = ("verify", "--baseline", cuwarden.baseline)
    cuwarden(*verify, "stored.tar", **caps).refused(2, "endless" + words)
    cuwarden(*verify, "linked", **caps).refused(2, "linked/link" + words)
    cuwarden("inspect", "endless", **caps).refused(2, "endless" + words)
    assert cuwarden.baseline.read_bytes() == before
    cuwarden.verify("in", "--exclude", "in/a.tgz").succeeded()


def test_many_folders_in_a_plain_archive_are_no_bomb(cuwarden):
    folders = header("a/", 0) * 600_000
    archive = cuwarden.write("a.tar", folders + tar({"op.so": GOOD.read_bytes()}))
    cuwarden.scan(archive).succeeded()
    archive.unlink()


def test_a_large_baseline(cuwarden):
    sparse_file(cuwarden, "large", zstandard.compress(b"{}"), GIB + 1)
    cuwarden("baseline", "show", "large", **capped(64)).refused(2, "limit of 1073741824 bytes")


@pytest.mark.parametrize("lines", ["one", "many"])
def test_a_baseline_that_unpacks_without_end(cuwarden, lines):
    count = 300
    first = dict(type="cuwarden-baseline", version=1, workload="w", scheme="code1")
    frames = [zstandard.compress(json.dumps(first | dict(modules=0, revocations=count)).encode())]
    spaces = zstandard.compress(b" " * 16 * MIB)
    for number in range(count):
        record = dict(type="revocation", digest=digest_of(b"%d" % number), by="b", reason="r")
        line = b"\n" + json.dumps(record | dict(code_digests=[])).encode()
        frames += [zstandard.compress(line), spaces] if lines == "many" else [spaces]
    file = cuwarden.write("bomb", b"".join(frames))
    result = cuwarden("baseline", "show", file, **capped(1024, cpu_seconds=30))
    result.refused(2, "unpacks to more than a baseline may hold")
