"""Seeds for what cuwarden reads about a host: the probes' records, runtimes' and the driver."""

import json
import struct
import subprocess
import tempfile
from pathlib import Path

DRIVER_SOURCE = r"""
int cuModuleLoad(void) { return 1; }
int cuLibraryLoadData(void) { return 2; }
int cudbgApiInit(void) { return 3; }
static int slot(void) { return 4; }
static const char id[] = "\x6b\xd5\xfb\x6c\x5b\xf4\xe7\x4a\x89\x87\xd9\x39\x12\xfd\x9d\xf9";
static void* table[] = {(void*)72, slot, 0, 0, 0, 0, slot, 0, slot};
const void* tables[] = {id, table};
"""


def drivers():
    def library(*options):
        with tempfile.TemporaryDirectory() as folder:
            small = "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16"
            command = ["cc", "-shared", "-fPIC", "-nostdlib", "-s", small, *options, "-xc", "-"]
            subprocess.run(command, input=DRIVER_SOURCE.encode(), cwd=folder, check=True)
            return Path(folder, "a.out").read_bytes()

    return [library("-Wl,-soname,libcuda.so.1,--hash-style=gnu"), library("-Wl,--hash-style=sysv")]


def ring_records():
    def framed(record, then=0):
        return bytes([then, len(record)]) + record

    def module(number, repeats=0):
        return framed(struct.pack("<II7Q18x3H", 3, 0, number, 1, 1, 1, 2, 2, repeats, 1, 1, 1))

    def piece(number, state, then=0):
        return framed(struct.pack("<IIQIHH", 4, 4, number, 4, 0, state) + b"code", then)

    start = framed(struct.pack("<IIQH", 1, 7, 1, 0x0101)) + framed(struct.pack("<IIQ", 2, 0, 2))
    stack = framed(struct.pack("<IIQ3Q", 5, 8, 1, 0, 0, 0) + b"returned")
    return [
        start + stack + module(3) + piece(3, 1),
        start + module(3) + piece(3, 0, then=3) + module(4, repeats=3) + piece(3, 1, then=1),
        start + module(3) + piece(3, 0, then=2) + module(5) + piece(5, 2) + piece(9, 1),
    ]


def bolt_database():
    """A branch, a leaf that leads to a bucket's page, and there a bucket that lies inline."""

    def leaf(key, value):
        return struct.pack("<QHHI4I", 0, 2, 1, 0, 0, 16, len(key), len(value)) + key + value

    def meta(transaction):
        fields = struct.pack("<4I5Q", 0xED0CDAED, 2, 128, 0, 2, 0, 0, 5, transaction)
        checksum = 0xCBF29CE484222325
        for byte in fields:
            checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
        return bytes(16) + fields + struct.pack("<Q", checksum)

    branch = struct.pack("<QHHIIIQIIQ", 2, 1, 2, 0, 32, 1, 4, 17, 1, 3) + b"av"
    inner = leaf(b"containers", bytes(16) + leaf(b"image", b"a"))
    pages = [meta(1), meta(2), branch, leaf(b"v1", struct.pack("<QQ", 4, 0)), inner]
    return b"".join(page.ljust(128, b"\0") for page in pages)


def runtime_records():
    uid, container = "01234567-89ab-cdef-0123-456789abcdef", "a" * 64
    slices = f"/kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice"
    notes = {"io.kubernetes.cri.image-name": "a@sha256:1", "io.kubernetes.cri-o.ContainerID": "id"}
    bundle = dict(linux=dict(cgroupsPath=f"{slices[16:]}:cri:{container}"), annotations=notes)
    state = dict(id="id", cgroup_paths={"": "/sys/fs/cgroup/unified/kubepods"})
    state |= dict(config=dict(labels=["io.kubernetes.cri.sandbox-name=p"]), init_process_pid=7)
    owner = dict(controller=True, kind="Job", name="j")
    pod = dict(
        metadata=dict(ownerReferences=[owner], annotations={"workload.cuwarden.io/c": "w"}),
        spec=dict(containers=[dict(name="c", image="i")]),
        status=dict(containerStatuses=[dict(name="c", containerID="a://b", imageID="@sha256:1")]),
    )
    records = {
        f"{slices}/cri-{container}.scope": bundle,
        f"/kubepods/besteffort/pod{uid}/{container}": state,
        "/system.slice/a.service/b": pod,
    }
    return [bolt_database(), *(f"{k}\n{json.dumps(v)}".encode() for k, v in records.items())]


def saved_files():
    file = b"\x08\x01\x32\x0d/libcuda.so.1\x40\x80\x01"
    entries = [b"\x08\x01\x1a" + bytes([len(file)]) + file, b"\x08\x02\x22\x00"]
    body = b"".join(struct.pack("<I", len(entry)) + entry for entry in entries)
    return [struct.pack("<Q", 0x5630313854564319) + body]
