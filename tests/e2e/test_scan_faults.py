"""Bad and hostile input gets a clear message, and the old baseline stays whole."""

import io
import os
import resource
import shutil
import signal
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import pytest
import zstandard
from containers import Link, tar, zip_of
from harness import FOREIGN, GOOD, NOBODY, PROGRAM, TIMEOUT, Warden, digest_of, need_root

MODULE = GOOD.read_bytes()


def bomb(size):
    member = tarfile.TarInfo("zeros")
    member.size = size
    packer = zstandard.ZstdCompressor().compressobj()
    frame = zstandard.compress(bytes(64 << 20))
    return packer.compress(member.tobuf()) + packer.flush() + frame * (size >> 26)


def nested(depth):
    return tar({"inner.tar": nested(depth - 1)}) if depth else MODULE


def wheel_with_mode(mode):
    member = zipfile.ZipInfo("op.so")
    member.external_attr = mode << 16
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as wheel:
        wheel.writestr(member, MODULE)
    return output.getvalue()


BAD_FILES = {
    "folder.whl": (lambda: wheel_with_mode(0o040755), "marked as no regular file"),
    "device.whl": (lambda: wheel_with_mode(0o020644), "marked as no regular file"),
    "link.whl": (lambda: wheel_with_mode(0o120777), "marked as no regular file"),
    "text.whl": (lambda: b"not a wheel", "damaged"),
    "dangling.tar": (lambda: tar({"a.so": Link("b.so", tarfile.LNKTYPE)}), "hard link"),
    "bomb.tar.zst": (lambda: bomb(64 << 30), "archive bomb"),
    "deep.tar": (lambda: nested(9), "nested deeper than the limit of 6"),
    "escape.tar": (lambda: tar({"a/../../evil.so": MODULE}), "leads out of the archive"),
    "escape.whl": (lambda: zip_of({"../evil.so": MODULE}), "leads out of the archive"),
    "cut.tgz": (lambda: tar({"a.so": os.urandom(99999)}, "gz")[:50000], "damaged"),
    "cut.whl": (lambda: zip_of({"a.so": os.urandom(99999)})[:50000], "damaged"),
    "cut.fatbin": (lambda: MODULE[:999], "truncated"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_listed_and_replaces_nothing(cuwarden, name):
    make, words = BAD_FILES[name]
    cuwarden.scan(FOREIGN).succeeded()
    before = cuwarden.baseline.read_bytes()
    cuwarden.write_tree("in", {name: make(), "good.fatbin": MODULE})

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (1536 << 20, 1536 << 20))

    result = cuwarden.scan("in", preexec_fn=limit_memory)
    assert result.status == 2
    assert f"cannot read in/{name}" in result.err and words in result.err
    assert cuwarden.baseline.read_bytes() == before
    assert sorted(p.name for p in cuwarden.folder.rglob("*")) == sorted(
        ["in", name, "good.fatbin", "train.baseline", "train.baseline.incomplete"]
    )
    assert cuwarden.records(f"{cuwarden.baseline}.incomplete")[0]["incomplete"]
    cuwarden.scan("in", "--exclude", name).succeeded()
    assert cuwarden.verify("in").status == (1 if name == "cut.fatbin" else 2)


def test_special_files_and_links_are_skipped_by_name(cuwarden):
    folder = cuwarden.write_tree("in", {"good.fatbin": MODULE})
    os.mkfifo(folder / "fifo")
    links = {"a": "b", "b": "a", "up": ".", "python": sys.executable, "inside.so": "good.fatbin"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    special = {
        "zero": Link("", tarfile.CHRTYPE),
        "fifo": Link("", tarfile.FIFOTYPE),
        "l": Link("l"),
    }
    cuwarden.write("in/special.tar", tar(special))

    result = cuwarden.scan("in").succeeded()
    for words in ["fifo: it is a FIFO", "a: it is a loop of links", "up: it is a link that loops"]:
        assert f"skipped in/{words}" in result.err
    assert result.summary.endswith("4 paths skipped")
    assert cuwarden.sources() == {digest_of(MODULE): [{"how": "scan", "path": "in/good.fatbin"}]}
    (folder / "outside.so").symlink_to(FOREIGN)
    unfollowed = cuwarden.verify("in")
    assert (unfollowed.status, unfollowed.gaps[0]["path"]) == (2, "in/outside.so")
    assert cuwarden.verify("in", "--follow-links").verdicts == ["known", "unknown"]

    cuwarden.scan("in/fifo").refused(2, "not a regular file")
    cuwarden.scan("/dev/zero").refused(2, "not a regular file")
    cuwarden.scan("in/a").refused(2, "levels of symbolic links")
    cuwarden.scan("missing").refused(2, "No such file")
    cuwarden.scan("in/special.tar").refused(2, "no GPU code was found")


def test_unreadable_files_and_folders():
    need_root()
    with tempfile.TemporaryDirectory() as name:
        warden = Warden(Path(name))
        warden.write_tree("in", {"good.so": MODULE, "secret.so": MODULE, "closed/a.so": MODULE})
        warden.scan(GOOD).succeeded()
        shutil.copy(PROGRAM, name)
        os.chmod(name, 0o755)
        for path in ("secret.so", "closed"):
            (warden.folder / "in" / path).chmod(0)
        command = ["./cuwarden", "verify", "in", "--baseline", warden.baseline]
        result = warden.plain(command, **NOBODY)
    assert result.status == 2
    for path in ("secret.so", "closed"):
        assert f"uncovered: in/{path}: Permission denied" in result.err


def start_blocked_scan(warden):
    """Has listed the folder "in", and waits for standard input before it opens any file there."""
    command = [
        PROGRAM,
        "scan",
        "-",
        "in",
        "--jobs",
        "1",
        "--workload",
        "train",
        "-o",
        warden.baseline,
    ]
    process = warden.start(command, encoding=None)
    while not Path(f"/proc/{process.pid}/syscall").read_text().startswith("0 0x0 "):
        time.sleep(0.01)
    return process


def test_a_file_that_vanishes(cuwarden):
    folder = cuwarden.write_tree("in", {"a.so": MODULE, "b.so": MODULE})
    process = start_blocked_scan(cuwarden)
    (folder / "b.so").unlink()
    result = cuwarden.finish(process, tar({"c.so": MODULE}))
    assert result.status == 2 and b"cannot read in/b.so: No such file" in result.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_scan(cuwarden, number):
    cuwarden.scan(cuwarden.write_tree("in", {"a.so": MODULE})).succeeded()
    before = cuwarden.baseline.read_bytes()
    process = start_blocked_scan(cuwarden)
    process.send_signal(number)
    assert process.wait(TIMEOUT) == -number
    assert cuwarden.baseline.read_bytes() == before
    assert sorted(os.listdir(cuwarden.folder)) == ["in", "train.baseline"]


def test_a_full_disk(cuwarden):
    need_root()
    (cuwarden.folder / "disk").mkdir()
    script = f"""
        mount -t tmpfs -o size=4k small disk
        {PROGRAM} scan {GOOD} --workload train -o disk/b 2>/dev/null && cp disk/b before
        {PROGRAM} scan {FOREIGN} --workload train -o disk/b
        echo $? $(ls -A disk) && cmp disk/b before
    """
    result = cuwarden.plain(["unshare", "--mount", "sh", "-c", script]).succeeded()
    assert result.out == "2 b\n"
    assert result.summary == "cuwarden: cannot write disk/b: No space left on device"


def test_an_output_that_is_something_else_is_not_replaced(cuwarden):
    cuwarden.baseline = cuwarden.write("op.fatbin", MODULE)
    cuwarden.scan("op.fatbin").refused(2, "not replaced")
    header = b'{"type":"cuwarden-baseline","version":2}'
    cuwarden.baseline = cuwarden.write("newer", zstandard.compress(header))
    cuwarden.scan(GOOD).refused(2, "upgrade cuwarden")
