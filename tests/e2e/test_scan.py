"""`scan` and `verify` on files, folders and packages."""

import gzip
import json
import os
import pty
import subprocess
import tarfile
from collections import Counter

import pytest
import zstandard
from containers import Link, conda_index, conda_package, installed_wheel, oci_layout, tar, zip_of
from formats import elf_sections, flip_bit
from harness import FIXTURES, FOREIGN, GOOD, PROGRAM, digest_of, loading, python

MODULE = GOOD.read_bytes()
PTX = (FIXTURES / "sm_90.ptx").read_bytes()
CUBIN = (FIXTURES / "sm_90.cubin").read_bytes()


def test_one_library_gives_the_same_modules_in_every_wrapping(cuwarden, cuda_library):
    library = cuda_library("cublas")
    expected = {module["digest"] for module in cuwarden.inspect(library)}
    files = {"lib/libcublas.so": library.read_bytes()}
    wrappings = {
        "loose.so": files["lib/libcublas.so"],
        "a.whl": zip_of(installed_wheel("nvidia_cublas", "13.1", files)),
        "a.conda": conda_package("libcublas", "13.1", files),
        "a.tar.zst": zstandard.compress(tar(files)),
        "image.tar": tar(oci_layout([files])),
    }
    for name, content in wrappings.items():
        cuwarden.scan(cuwarden.write(name, content)).succeeded()
        assert set(cuwarden.sources()) == expected, name


def test_every_module_that_the_toolkit_registers_is_known(real, cuda_library):
    libraries = [cuda_library(name) for name in ("cublas", "cublasLt", "cufft", "curand", "nccl")]
    real.scan(*libraries).succeeded()
    result = real.run(python("print(sum(map(load_library, sys.argv[1:])))", *libraries)).succeeded()
    assert set(result.verdicts) == {"known"}
    assert len(result.verdicts) > result.answers[0] > 3000

    found = Counter()
    cask = elf_sections(libraries[1].read_bytes())[".cask_resource"]
    for event in real.verify(*libraries).succeeded().events:
        module = event["module"]
        found[module["path"], module["format"]] += 1
        if module["path"] == str(libraries[1]) and module["format"] == "fatbin":
            found["cask"] += cask.offset <= module["offset"] < cask.offset + cask.size
    assert found[str(libraries[2]), "fatbin"] == 23_984
    assert (found["cask"], found[str(libraries[1]), "cubin"]) == (383, 393)


def test_programs_objects_and_static_archives(cuwarden, cuda_home):
    nvcc = [cuda_home / "bin/nvcc", "-arch=sm_90"]
    cuwarden.plain([*nvcc, "-dc", FIXTURES / "sample.cu", "-o", "sample.o"]).succeeded()
    cuwarden.plain(["ar", "rc", "libsample.a", "sample.o"]).succeeded()
    cuwarden.write("main.c", "int main(void) { return 0; }")
    link = ["-L", cuda_home / "lib", "main.c", "sample.o", "-o", "program"]
    cuwarden.plain([*nvcc, *link]).succeeded()
    cuwarden.scan(".").succeeded()
    (digest,) = [module["digest"] for module in cuwarden.inspect("sample.o")]
    assert [s["path"] for s in cuwarden.sources()[digest]] == ["libsample.a", "program", "sample.o"]


def test_caches_of_jit_compilers(real):
    crlf = PTX.replace(b"scale", b"other").replace(b"\n", b"\r\n")
    cache = {
        "triton/ABC/add.cubin": (FIXTURES / "sm_100.cubin").read_bytes(),
        "triton/ABC/add.json": b"{}",
        "triton/ABC/windows.ptx": crlf,
        "inductor/ab/kernel.py": b'ptx = """\n' + PTX.replace(b"scale", b"quote") + b'"""\n# end',
        "cupy/0123.cubin": b"f" * 40 + CUBIN[:-1],
        "cupy/4567.cubin": b"f" * 40 + PTX,
    }
    real.scan(real.write_tree("cache", cache)).succeeded()
    modules = [FIXTURES / name for name in ("sm_100.cubin", "sm_90.cubin", "sm_90.ptx")]
    modules.append(real.write("crlf.ptx", crlf))
    assert set(real.sources()) == {digest_of(module) for module in modules}
    assert real.run(loading(*modules)).verdicts == ["known"] * 4


CONDA_RECORD = json.dumps({"name": "ops", "version": "1.2", "files": ["lib/op.so"]}).encode()
DPKG_STATUS = b"Package: ops\nStatus: install ok installed\nArchitecture: amd64\nVersion: 1.2\n"
OP = {"lib/op.so": MODULE}
PACKAGED = {
    "virtualenv": (installed_wheel("Ops", "1.2", OP), "lib/op.so"),
    "conda environment": ({**OP, "conda-meta/ops-1.2-0.json": CONDA_RECORD}, "lib/op.so"),
    "root file system": (
        {
            **OP,
            "var/lib/dpkg/status": DPKG_STATUS,
            "var/lib/dpkg/info/ops:amd64.list": b"/.\n/lib/op.so\n",
        },
        "lib/op.so",
    ),
    "wheel": ({"ops.whl": zip_of(installed_wheel("ops", "1.2", OP))}, "ops.whl!/lib/op.so"),
    "conda": (
        {"ops.conda": conda_package("ops", "1.2", OP)},
        "ops.conda!/pkg-ops-1.2-0.tar.zst!/lib/op.so",
    ),
    "older conda": (
        {"ops.tar.bz2": tar({**OP, **conda_index("ops", "1.2")}, "bz2")},
        "ops.tar.bz2!/lib/op.so",
    ),
}


@pytest.mark.parametrize("kind", PACKAGED)
def test_records_keep_their_file_package_and_version(cuwarden, kind):
    files, path = PACKAGED[kind]
    cuwarden.write_tree("in", {**files, "loose.cubin": CUBIN})
    cuwarden.scan("in/").succeeded()
    assert cuwarden.sources() == {
        digest_of(MODULE): [
            {"how": "scan", "path": f"in/{path}", "package": "ops", "version": "1.2"}
        ],
        digest_of(CUBIN): [{"how": "scan", "path": "in/loose.cubin"}],
    }


def test_names_with_spaces_and_other_letters(cuwarden):
    name = "mö dél/核, 1.so"
    files = {name: MODULE}
    wheel = zip_of(installed_wheel("ops", "1", files))
    cuwarden.write_tree("é n", {**files, "a b.whl": wheel, "ä.tar.xz": tar(files, "xz")})
    cuwarden.env["LC_ALL"] = "C"
    cuwarden.scan("é n").succeeded()
    sources = {s["path"]: s.get("package") for s in cuwarden.sources()[digest_of(MODULE)]}
    assert sources == {
        f"é n/{name}": None,
        f"é n/a b.whl!/{name}": "ops",
        f"é n/ä.tar.xz!/{name}": None,
    }


def test_the_same_input_gives_the_same_bytes(cuwarden, cuda_library):
    files = {f"{n}/{file.name}": file.read_bytes() for n in "ab" for file in FIXTURES.glob("sm_*")}
    baselines = set()
    for jobs, order in [(1, 1), (2, -1), (7, 1)]:
        subprocess.run(["rm", "-rf", cuwarden.folder / "in"], check=True)
        cuwarden.write_tree("in", dict(list(files.items())[::order]))
        cuwarden.scan(*["in", cuda_library("cublas")][::order], "--jobs", jobs).succeeded()
        baselines.add(cuwarden.baseline.read_bytes())
    assert len(baselines) == 1


def test_a_compressed_file_and_standard_input(cuwarden):
    cuwarden.scan(cuwarden.write("op.so.gz", gzip.compress(b"host" + MODULE))).succeeded()
    assert list(cuwarden.sources()) == [digest_of(MODULE)]
    piped = cuwarden.start(["cat", cuwarden.write("a.tgz", tar({"k.cubin": CUBIN}, "gz"))])
    command = [PROGRAM, "scan", "-", "--workload", "train", "-o", cuwarden.baseline]
    cuwarden.finish(cuwarden.start(command, stdin=piped.stdout)).succeeded()
    piped.wait()
    assert cuwarden.sources() == {digest_of(CUBIN): [{"how": "scan", "path": "-!/k.cubin"}]}


def test_modules_in_a_member_larger_than_the_window(cuwarden):
    step = 384 << 20
    offsets = [step - 100, 512 * 2**20 - 100, step + 200 * 2**20]
    with open(cuwarden.folder / "weights.bin", "wb") as weights:
        for offset in offsets:
            weights.seek(offset)
            weights.write(MODULE)
    cuwarden.plain(["tar", "cf", "model.tar", "weights.bin"]).succeeded()
    cuwarden.scan(GOOD).succeeded()
    events = cuwarden.verify("model.tar").succeeded().events
    (cuwarden.folder / "model.tar").unlink()
    assert [event["module"]["offset"] for event in events] == offsets


def test_progress_shows_only_on_a_terminal(cuwarden):
    assert "scanning" not in cuwarden.scan(GOOD).succeeded().err
    terminal, inside = pty.openpty()
    cuwarden.scan(GOOD, stderr=inside).succeeded()
    assert b"scanning file" in os.read(terminal, 4096)
    os.close(terminal)
    os.close(inside)


def test_verify_gives_the_verdicts_that_run_gives(real):
    real.scan(FIXTURES / "sm_90.cubin").succeeded()
    files = [
        FIXTURES / "sm_90.cubin",
        FIXTURES / "sm_90-lineinfo.cubin",
        real.write("tampered", flip_bit(CUBIN, ".text.scale")),
        FOREIGN,
        real.write("cut", CUBIN[:999]),
    ]
    loads = real.run(
        python("for name in sys.argv[1:]: load(name.encode(), 'cuModuleLoad')", *files)
    )
    assert loads.verdicts == ["known", "equivalent", "modified", "unknown", "unreadable"]
    for file, load in zip(files, loads.events, strict=True):
        result = real.verify(file)
        (event,) = result.events
        assert result.status == (0 if load["verdict"] in ("known", "equivalent") else 1)
        assert event["type"] == "file" and not {"process", "api", "action"} & event.keys()
        assert (event["module"]["path"], event["module"]["offset"]) == (str(file), 0)
        for field in ("workload", "baseline", "verdict", "reason", "kernels", "nearest"):
            assert event.get(field) == load.get(field)


def test_a_poisoned_dependency_fails_for_people_too(cuwarden):
    cuwarden.scan(
        cuwarden.write_tree("env", installed_wheel("ops", "1", {"op.so": b"host" + CUBIN}))
    )
    cuwarden.write("env/op.so", b"host" + flip_bit(CUBIN, ".text.scale"))
    result = cuwarden("verify", "env", "--baseline", cuwarden.baseline)
    assert (result.status, result.out) == (1, "")
    for line in ["  in       env/op.so, at offset 4\n", "  package  ops 1\n", "  changed  scale\n"]:
        assert line in result.err
    assert result.summary == "cuwarden: train: 1 module checked: 1 modified; 1 finding"


def test_scan_then_learn_covers_code_built_at_run_time(real):
    real.scan(GOOD).succeeded()
    assert real.run(loading(GOOD, FOREIGN)).verdicts == ["known", "unknown"]
    real.learn(loading(FOREIGN), "--append").succeeded()
    assert real.run(loading(GOOD, FOREIGN)).verdicts == ["known", "known"]


BAD = FOREIGN.read_bytes()
HIDING = {
    "prefixed.whl": b"x" + zip_of({"op.so": BAD}),
    "two-wheels.tar": tar({"a.whl": zip_of({"op.so": MODULE}) + zip_of({"op.so": BAD})}),
    "two-tars.tgz": gzip.compress(tar({"a.so": MODULE}) + tar({"b.so": BAD})),
    "no-ending": tar({"op.so": BAD}, "xz"),
    "k.fatbin.gz": gzip.compress(BAD),
    "inner.tar": tar({"k.fatbin.zst": zstandard.compress(BAD)}),
    "apple.tar": tar({"._op.so": BAD, "op.so": MODULE}),
    "linked.tar": tar({"cache/op.so": BAD, "env/op.so": Link("cache/op.so", tarfile.LNKTYPE)}),
}


@pytest.mark.parametrize("name", HIDING)
def test_no_wrapping_hides_code(cuwarden, name):
    cuwarden.scan(GOOD).succeeded()
    cuwarden.write_tree("cache/in", {name: HIDING[name], "page.gz": gzip.compress(b"text")})
    result = cuwarden.verify("cache/in", "--exclude", "cache")
    assert (result.status, result.verdicts.count("unknown")) == (1, 1), result.err


def test_a_sparse_file_is_no_bomb(cuwarden):
    folder = cuwarden.write_tree("root", {"lastlog": b"", "op.so": MODULE})
    os.truncate(folder / "lastlog", 200 << 30)
    cuwarden.plain(["tar", "cSzf", "root.tgz", "root/lastlog", "root/op.so"]).succeeded()
    cuwarden.scan("root.tgz").succeeded()
    assert list(cuwarden.sources()) == [digest_of(MODULE)]
