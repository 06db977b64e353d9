"""Small archives, packages and images, as the first inputs of the targets that unpack them."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import struct
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

PTX = b".version 8.0\n.target sm_90\n.visible .entry k()\n{\nret;\n}\n"
RECORD = {"a/k.ptx": PTX, "ops-1.dist-info/RECORD": b"a/k.ptx,sha256=abc,1\n"}


def tar(files):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        return output.getvalue() + bytes(1024)


def zip_of(files, compression):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return output.getvalue()


def squashfs(options, content=PTX * 99):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name, "root")
        (root / "a").mkdir(parents=True)
        (root / "a/k.ptx").write_bytes(content)
        (root / "hole").write_bytes(bytes(8192))
        (root / "link").symlink_to("a")
        command = f"mksquashfs root out -quiet -no-progress -nopad -b 4096 {options}"
        subprocess.run(command.split(), cwd=name, check=True)
        return Path(name, "out").read_bytes()


def sif(partition):
    header = struct.pack(
        "<32s10s46xQQ24x", b"#!/usr/bin/env run-singularity\n", b"SIF_MAGIC", 1, 128
    )
    descriptor = struct.pack("<IB12xQQ168xII376x", 0x4004, 1, 128 + 585, len(partition), 1, 2)
    return header + descriptor + partition


def rpm():
    def header(tags, values):
        entries = b"".join(struct.pack(">4I", tag, 6, at, 1) for tag, at in tags.items())
        return struct.pack(">4s4x2I", b"\x8e\xad\xe8\1", len(tags), len(values)) + entries + values

    def member(name, content):
        fields = (1, 0o100644, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
        start = b"070701" + b"".join(b"%08x" % field for field in fields) + name + b"\0"
        return start + bytes(-len(start) % 4) + content + bytes(-len(content) % 4)

    lead = b"\xed\xab\xee\xdb\3".ljust(96, b"\0")
    names = header({1000: 0, 1001: 4, 1002: 6}, b"ops\0001\0003\0")
    payload = member(b"k.ptx", PTX) + member(b"TRAILER!!!", b"")
    return lead + header({62: 0}, bytes(8)) + names + payload


def deb():
    members = {
        b"debian-binary": b"2.0\n",
        b"control.tar": tar({"control": b"Package: ops\nVersion: 1\n"}),
        b"data.tar": tar({"k.ptx": PTX}),
    }
    return b"!<arch>\n" + b"".join(
        b"%-16s%-12d%-6d%-6d%-8d%-10d`\n" % (name, 0, 0, 0, 644, len(content)) + content
        for name, content in members.items()
    )


def container_image():
    files = {"oci-layout": b"{}"}

    def blob(content):
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"digest": f"sha256:{digest}", "size": len(content)}

    layers = [blob(tar({"a/k.ptx": PTX})), blob(tar({"a/.wh..wh..opq": b""}))]
    manifest = {"config": blob(b'{"rootfs":{"diff_ids":["a"]}}'), "layers": layers}
    index = {"manifests": [blob(json.dumps(manifest).encode())]}
    saved = [{"Config": list(files)[3], "Layers": list(files)[1:3]}]
    files["index.json"] = json.dumps(index).encode()
    return [tar(files), tar(files | {"manifest.json": json.dumps(saved).encode()})]


def program():
    header = struct.pack(
        "<7s9xHHI8xQQ4x6H", b"\x7fELF\2\1\1", 3, 62, 1, 64, 120, 64, 56, 1, 64, 1, 0
    )
    return header + struct.pack("<I4xQ16xQ16x", 1, 0, 120) + bytes(64)


def package_headers():
    cookie = b"MEI\14\13\12\13\16" + struct.pack(">3I", 99, 1, 9)
    split = zip_of(RECORD, zipfile.ZIP_STORED).replace(b"PK\5\6\0", b"PK\5\6\1")
    return [sif(PTX), rpm(), program() + cookie, b"#!/bin/sh\nexit\n" + split]


def wrapped_files():
    plain = tar(RECORD)
    return [
        *package_headers(),
        *container_image(),
        *(pack(plain) for pack in (gzip.compress, bz2.compress, lzma.compress)),
        lzma.compress(plain, lzma.FORMAT_ALONE, preset=0),
        *(squashfs(options) for options in ("-comp gzip", "-comp lzo", "-noI -noD -noF -noX")),
        sif(squashfs("-noI -noD -noF -noX", PTX)),
        deb(),
        b"#!/bin/sh\nexit\n" + program() + gzip.compress(plain),
        program() + zip_of(RECORD, zipfile.ZIP_DEFLATED),
        zip_of({"a.tar": plain}, zipfile.ZIP_STORED) + plain,
    ]


def lzo_blocks():
    """An image's first block lies after its superblock, and ends with LZO's end mark."""
    source = Path(__file__).read_bytes()
    images = [squashfs("-comp lzo", content[:4096]) for content in (PTX * 99, source)]
    return [image[96 : image.index(b"\x11\0\0", 96) + 3] for image in images]
