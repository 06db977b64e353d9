"""What cannot be opened or checked is named, and is never clean."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import FOREIGN, GOOD, digest_of
from wrappers import READABLE, wrap

PROGRAM_WITH_PAYLOAD = (
    """printf '%s\\n' 'asm(".data; .incbin \\"root/payload\\"; .fill 99999; .text");'"""
    " 'int main(void) { return 0; }' | cc -x c - -o program"
)
BULK = "head -c 200k /dev/urandom > root/bulk"
PYINSTALLER = f"touch a.py && {sys.executable} -m PyInstaller -F --add-data root/payload:. a.py"
UNOPENED = {
    "upx": (f"{PROGRAM_WITH_PAYLOAD} && upx-ucl -q -o out program", "UPX"),
    "pyinstaller": (f"{PYINSTALLER} && mv dist/a out", "PyInstaller"),
    "nuitka": (
        f"touch a.py && PATH=$PATH:{Path(sys.executable).parent} {sys.executable} -m nuitka"
        " --onefile --lto=no --quiet --include-data-files=root/payload=payload a.py"
        " && mv a.bin out",
        "Nuitka",
    ),
    "makeself in base64": ("makeself -q --base64 root out ops true", "base64"),
    "deflate64": ("7z a -bd -mm=Deflate64 a.zip root && mv a.zip out", "cannot unpack"),
    "openssl in base64": ("openssl enc -a -aes128 -pbkdf2 -k a < root/payload > out", "encrypted"),
    "gpg for a recipient": (
        "gpg -q --batch --passphrase '' --quick-gen-key ops future-default"
        " && gpg -q -r ops -e < root/payload > out; gpgconf --kill gpg-agent",
        "encrypted",
    ),
    "lzop": ("lzop -c < root/payload > out", "lzop"),
    "lrzip": ("lrzip -q -p 1 -w 1 -o out root/payload", "lrzip"),
    "makeself with lzop": ("makeself -q --lzo root out ops true", "lzop"),
    "zip with a password": ("zip -q -P secret - root/payload > out", "encrypted"),
    "zip with AES": ("7z a -bd -mem=AES256 -psecret a.zip root && mv a.zip out", "encrypted"),
    "7z with a password": ("7z a -bd -psecret a.7z root && mv a.7z out", "encrypted"),
    "7z with hidden names": ("7z a -bd -psecret -mhe a.7z root && mv a.7z out", "encrypted"),
    "openssl": ("openssl enc -aes-256-cbc -pbkdf2 -k secret < root/payload > out", "encrypted"),
    "gpg": (
        "gpg -q --no-autostart --batch --no-symkey-cache --s2k-count 65536 --passphrase secret"
        " -c < root/payload > out",
        "encrypted",
    ),
    "first part of a zip": (f"{BULK} && zip -qr -s 64k a.zip root && mv a.z01 out", "split"),
    "last part of a zip": (f"{BULK} && zip -qr -s 64k a.zip root && mv a.zip out", "split"),
    "first part of a 7z": (f"{BULK} && 7z a -bd -v64k a.7z root && mv a.7z.001 out", "split"),
    "erofs": ("mkfs.erofs --quiet -zlz4 out root", "EROFS"),
    "ext4": ("gzip root/payload && mkfs.ext4 -q -d root out 2M", "ext4"),
    "script and scrambled data": (
        "echo '#!/bin/sh' > out && gzip < root/payload | tr '\\0-\\377' '\\1-\\377\\0' >> out",
        "unknown kind",
    ),
    "program and scrambled data": (
        "cp /bin/true out && gzip < root/payload | tail -c +3 >> out",
        "unknown kind",
    ),
}


@pytest.mark.parametrize("name", UNOPENED)
def test_it_fails_verify_until_it_is_excluded_and_a_scan_goes_on(cuwarden, name):
    command, words = UNOPENED[name]
    shipped = wrap(command, FOREIGN, cuwarden.folder / "in/shipped")
    wrap(READABLE["zip"], shipped, cuwarden.folder / "nested/outer")
    cuwarden.write("in/good.so", GOOD.read_bytes())

    scanned = cuwarden.scan("in").succeeded()
    assert "did not open in/shipped" in scanned.err and words in scanned.err
    assert "not opened" in scanned.summary
    assert list(cuwarden.sources()) == [digest_of(GOOD)]

    for path in ("in", "in/shipped", "nested"):
        result = cuwarden.verify(path)
        assert result.status == 2 and words in result.gaps[0]["reason"], result.err
        assert result.gaps[0]["path"].startswith(path)
    cuwarden.verify("in", "--exclude", "shipped").succeeded()
    cuwarden.verify("nested", "--exclude", "payload").succeeded()
    approved = cuwarden("baseline", "approve", cuwarden.baseline, shipped, "--reason", "r")
    approved.refused(2, words)


def test_what_is_named_can_be_excluded_as_it_is_shown(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    installer = UNOPENED["pyinstaller"][0].replace("mv dist/a out", "echo '#!/bin/sh' > out")
    wrap(f"{installer} && cat dist/a >> out && tar c root >> out", GOOD, cuwarden.folder / "in/a/x")
    shutil.copytree(cuwarden.folder / "in/a", cuwarden.folder / "in/b")
    paths = [gap["path"] for gap in cuwarden.verify("in").gaps]
    assert paths == ["in/a/x!/part-2", "in/b/x!/part-2"]
    for pattern in (paths[0], "a/x!/part-2", "a/", "./a"):
        result = cuwarden.verify("in", "--exclude", pattern)
        assert [gap["path"] for gap in result.gaps] == paths[1:]
    assert cuwarden.verify("in", "--exclude", "part-2").succeeded().verdicts == ["known"] * 2


def test_no_program_is_run_to_unpack_a_file(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    for name in ("lzop", "lrzip"):
        wrap(UNOPENED[name][0], FOREIGN, cuwarden.folder / "in" / name)
        cuwarden.write(f"bin/{name}", "#!/bin/sh\n: > was-run\n").chmod(0o755)
    cuwarden.env["PATH"] = str(cuwarden.folder / "bin")
    assert len(cuwarden.verify("in").gaps) == 2
    assert not (cuwarden.folder / "was-run").exists()


CUT = [
    "gzip",
    "lzma",
    "xz",
    "zstd",
    "lz4",
    "bzip2",
    "tar gnu",
    "zip",
    "cpio newc",
    "7z",
    "xar",
    "cab",
]
CUT += ["squashfs gzip", "apptainer", "deb xz", "rpm gz", "makeself", "podman oci-archive"]


@pytest.mark.parametrize("name", CUT)
def test_a_download_that_was_cut_short_is_never_clean(cuwarden, name):
    cuwarden.scan(GOOD).succeeded()
    command = "head -c 99k /dev/urandom | cat - root/payload > a && mv a root/payload && "
    content = wrap(command + READABLE[name], FOREIGN, cuwarden.folder / "whole").read_bytes()
    for size in (len(content) // 2, len(content) * 3 // 4):
        cuwarden.write("in/cut", content[:size])
        result = cuwarden.verify("in")
        assert result.status == 2 and result.gaps[0]["path"].startswith("in/cut"), result.err
        assert "no GPU code was found;" not in result.summary


def test_code_for_other_gpus_is_named_and_changes_no_status(cuwarden):
    cuwarden.write("k.cl", "kernel void k(global int* p) { *p = 1; }")
    target = ["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib"]
    cuwarden.plain(["clang", *target, "-c", "k.cl", "-o", "k.hsaco"]).succeeded()
    amd = (cuwarden.folder / "k.hsaco").read_bytes()
    # ROCm 6 compresses what it puts in this section.
    cuwarden.write("bundle", b"CCOB\2\0\1\0")
    section = ["--add-section", ".hip_fatbin=bundle", "/bin/true", "hip.so"]
    cuwarden.plain(["objcopy", *section]).succeeded()
    cuwarden.write_tree("in", {"both.so": b"host" + amd + GOOD.read_bytes()})
    remark = "it holds code for AMD GPUs, which cuwarden does not check"

    assert f"not checked: in/both.so: {remark}" in cuwarden.scan("in").succeeded().err
    assert remark in cuwarden("inspect", "in/both.so").succeeded().err
    assert cuwarden.verify("in").succeeded().verdicts == ["known"]
    for name in ("k.hsaco", "hip.so", "bundle"):
        result = cuwarden.verify(name, "--sarif", "report.sarif").succeeded()
        assert f"not checked: {name}: {remark}" in result.err
        assert "no CUDA code was found; 1 file with other vendors' GPU code" in result.summary
        assert remark in (cuwarden.folder / "report.sarif").read_text()
        cuwarden("inspect", name).refused(2, remark)


def test_inspect_does_not_call_an_archive_empty(cuwarden):
    wrap(READABLE["zip"], GOOD, cuwarden.folder / "a.whl")
    cuwarden("inspect", "a.whl").refused(2, "`scan` and `verify`")
    wrap(UNOPENED["upx"][0], GOOD, cuwarden.folder / "packed")
    cuwarden("inspect", "packed").refused(2, "UPX")
