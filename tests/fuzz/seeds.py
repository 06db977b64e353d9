"""Writes a fuzz target's first inputs, made from the project's own kernels.

seeds.py TARGET FOLDER
"""

import json
import struct
import subprocess
import sys
from pathlib import Path

from archive_seeds import lzo_blocks, package_headers, wrapped_files
from host_seeds import drivers, ring_records, runtime_records, saved_files

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
LZ4_FLAG, ZSTD_FLAG, SCRAMBLED_FLAG = 0x2000, 0x8000, 0x10000

SMALL_CUBIN = (FIXTURES / "sm_35.cubin").read_bytes()
SMALL_PTX = b".version 8.0\n.target sm_90\n.visible .entry k()\n{\nret;\n}\n"
BUSY_PTX = b"""/* a block */ // a line\r
.version 8.0
.target sm_90a, debug
.file 1 "a/*b//c.cu", 1, 2
.global .b8 __nv_static_25__0123abcd_4_a_cu_89abcdef_table[2] = {1, 2};
.func _ZN34_INTERNAL_0123abcd_4_a_cu_89abcdef1fEv() { ret; }
.entry _ZN38_GLOBAL__N__0123abcd_4_a_cu_89abcdef_71kIiEEvPT_(.param .u64 p)
{
.loc 1 2 3
.loc 1 2 3, function_name $L__info0+4, inlined_at 1 5 6
.pragma "nounroll";
{ ret; }
}
.section .debug_str
{
$L__info0:
.b8 95,90,0
.b64 $L__info0+1
}
"""


def zstd(content):
    command = ["zstd", "-c", f"--stream-size={len(content)}", "--no-check"]
    return subprocess.run(command, input=content, capture_output=True, check=True).stdout


def lz4_literals(content):
    full, rest = divmod(len(content) - 15, 255)
    return b"\xf0" + b"\xff" * full + bytes([rest]) + content


def entry(kind, image, flags=0, options=b"-v -O3 \0", name=b"a.cu\0\0\0\0"):
    pack = {LZ4_FLAG: lz4_literals, ZSTD_FLAG: zstd}.get(flags)
    stored = pack(image) if pack else image
    payload = stored + bytes(-len(stored) % 8)
    tail = struct.pack("<II", 72, len(options) - 1) + options + name
    header = struct.pack("<HHIQ", kind, 0x101, 64 + len(tail), len(payload))
    header += struct.pack("<6I", len(stored) if pack else 0, 64, 8, 90, 72 + len(options), 4)
    return header + struct.pack("<3Q", flags | 0x11, 0, len(image) if pack else 0) + tail + payload


def fatbin(*entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, sum(map(len, entries))) + b"".join(entries)


def host_elf(section):
    names = b"\0.nv_fatbin\0.shstrtab\0"
    table = bytes(64) + struct.pack("<II16xQQ24x", 1, 1, 256 + len(names), len(section))
    table += struct.pack("<II16xQQ24x", 12, 3, 256, len(names))
    header = struct.pack("<7s9xHHI16xQ4xH4x3H", b"\x7fELF\2\1\1", 3, 62, 1, 64, 64, 64, 3, 2)
    return header + table + names + section


def fatbins():
    return [
        *(fatbin(entry(1, SMALL_PTX, flags)) for flags in (0, LZ4_FLAG, ZSTD_FLAG)),
        fatbin(entry(8, b"opaque", SCRAMBLED_FLAG), entry(1, BUSY_PTX, 0x100000)),
        fatbin(entry(2, SMALL_CUBIN, ZSTD_FLAG), entry(1, SMALL_PTX, 0x200000)),
        (ROOT / "demo/modules/model-rebuilt.fatbin").read_bytes(),
        (ROOT / "demo/modules/miner-style.fatbin").read_bytes(),
    ]


def cubins():
    return [path.read_bytes() for path in sorted(FIXTURES.rglob("*.cubin"))]


def ptx_texts():
    files = ["sm_90.ptx", "code2/asserts-7.ptx", "code2/local.ptx"]
    return [SMALL_PTX + bytes(3), BUSY_PTX, *((FIXTURES / name).read_bytes() for name in files)]


def hashing_modules():
    miner = (ROOT / "demo/modules/miner-style.fatbin").read_bytes()
    scanner = (ROOT / "demo/modules/scanner-style.ptx").read_bytes()
    return [*cubins(), *ptx_texts(), miner, scanner]


def host_files():
    small = fatbin(entry(1, SMALL_PTX))
    return [
        host_elf(small + bytes(8) + small) + b"text// comment\n" + SMALL_PTX + b"\0",
        host_elf(small) + zstd(SMALL_CUBIN),
        b"!<arch>\n" + SMALL_CUBIN + BUSY_PTX,
        b"\x7fTileIR\0",
        small + SMALL_PTX,
        drivers()[0],
    ]


def baselines():
    first, second = "sha256:" + "1" * 64, "sha256:" + "2" * 64
    code, other, short = "code1:" + "3" * 64, "code1:" + "4" * 64, "5" * 16
    when = "2030-01-31T23:59:59.999Z"
    header = dict(type="cuwarden-baseline", version=1, workload="w", scheme="code1")
    extras = dict(release="r", serial=7, expires=when, drivers=["5"], gpus=["g"], incomplete=["i"])
    extras |= dict(generators=[dict(digest=first, how="approve", by="b", reason="r")])
    images = [
        dict(
            kind="cubin",
            arch="sm_90",
            settings=first,
            code_digest=code,
            code2_digest="code2:" + "7" * 64,
        ),
        dict(kind="ptx", arch="sm_80", code_digest=other, no_code=True),
    ]
    scanned = dict(how="scan", path="a.so", package="p", version="1")
    approved = dict(how="approve", by="b", reason="r", until=when)
    module = dict(type="module", digest=first, format="fatbin", size=9, images=images)
    detail = dict(instructions=short, attributes=short, digests=short * 2, kernels=[0, 1])
    kernels = dict(type="kernels", digest=first, names=["_Z1kv", "k"], images=[detail, detail])
    full = [
        header | extras | dict(modules=2, revocations=1),
        module | dict(packed=[second], sources=[scanned]),
        module | dict(digest=second, images=images[:1], sources=[approved, scanned]),
        dict(type="revocation", digest="sha256:" + "6" * 64, code_digests=[], by="b", reason="r"),
        kernels,
        kernels | dict(digest=second, images=[detail | dict(kernels=[1, 0])]),
    ]
    texts = [
        "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()
        for records in (full, [header | dict(modules=0, revocations=0)])
    ]
    return [*texts, zstd(texts[0])]


def sensor_messages():
    def part(content=b"", size=0, fault=0, is_path=0, is_last=1, has_bytes=0):
        path_size = len(content) if is_path else 0
        fields = (8, size, 0, 0, 0, 0, fault, path_size, fault, 1, is_path, is_last, has_bytes)
        return struct.pack("<6QIIi4B", *fields) + content

    sent = part(SMALL_PTX, len(SMALL_PTX), has_bytes=1)
    return [
        sent + sent,
        part(size=16, is_last=0) + part(fault=3),
        part(b"/a.ptx", is_path=1) + sent,
        part(fatbin(), is_path=1),
        part(SMALL_CUBIN[:4000], is_path=1) + SMALL_CUBIN[4000:],
    ]


SEEDS = {
    "baseline": baselines,
    "canonical_form": cubins,
    "cubin": cubins,
    "driver_entries": drivers,
    "fatbin": fatbins,
    "host_file": host_files,
    "lzo": lzo_blocks,
    "package_headers": package_headers,
    "ptx": ptx_texts,
    "ring_records": ring_records,
    "runtime_records": runtime_records,
    "saved_files": saved_files,
    "sensor_messages": sensor_messages,
    "traits": hashing_modules,
    "wrapped_file": wrapped_files,
}

if __name__ == "__main__":
    target, folder = sys.argv[1:]
    for number, seed in enumerate(SEEDS[target]()):
        Path(folder, f"seed-{number}").write_bytes(seed)
