"""Real compilers' output: harmless changes are trusted, and no others."""

import importlib.util
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from formats import fatbin_entries, make_fatbin
from harness import FIXTURES, FOREIGN, GOOD, HERE, loading, need
from nvrtc import compile_source

SOURCE = (FIXTURES / "sample.cu").read_text()
# Without a public symbol, nvcc puts its own pid in anonymous names.
ALL_ANONYMOUS = "namespace { __global__ void k(int* p) { *p = 1; } void* volatile use = (void*)k; }"
CHANGES = {
    "instruction": "-DFACTOR=5",
    "constant": "-DTABLE_VALUE=5",
    "initialiser": "-DINITIAL_VALUE=8",
    "shared size": "-DSHARED_SIZE=128",
    "relocation": "-DPOINTEE=second",
    "launch attribute": "-DMAX_THREADS=256",
}
each_arch = pytest.mark.parametrize("arch", ["sm_90", "sm_100"])


def verdicts(warden, trusted, modules):
    """Judges named modules against one."""
    result = warden.trust(trusted).run(loading(*modules.values())).succeeded()
    return dict(zip(modules, result.verdicts, strict=True))


@pytest.fixture
def nvcc(real, cuda_home, arch):
    def build(name, kind, flags="", source=SOURCE):
        path = real.write(f"{name}/sample.cu", source)
        output = path.with_suffix(f".{kind}")
        command = [cuda_home / "bin/nvcc", f"-{kind}", f"-arch={arch}", *flags.split()]
        subprocess.run([*command, path, "-o", output], check=True, capture_output=True)
        return output

    def build_all(kind, variants):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            built = pool.map(lambda name: build(name, kind, *variants[name]), variants)
            return dict(zip(variants, built, strict=True))

    build.all = build_all
    return build


@each_arch
@pytest.mark.parametrize("kind", ["cubin", "fatbin"])
def test_nvcc(real, nvcc, kind):
    harmless = {
        "another folder": [],
        "verbose": ["-Xptxas -v"],
        "line info": ["-lineinfo"],
        "line info and a comment": ["-lineinfo", "// new\n" + SOURCE],
    }
    if kind == "fatbin":
        for mode in ("none", "speed", "size"):
            harmless[f"compress {mode}"] = [f"--compress-mode={mode} -Xfatbin -compress-all"]
    modules = nvcc.all(kind, harmless | {name: [flag] for name, flag in CHANGES.items()})
    assert verdicts(real, nvcc("trusted", kind), modules) == (
        dict.fromkeys(harmless, "equivalent") | dict.fromkeys(CHANGES, "modified")
    )


@each_arch
@pytest.mark.parametrize("kind", ["cubin", "fatbin", "ptx"])
def test_nvcc_debug_builds(real, nvcc, kind):
    modules = nvcc.all(kind, {"moved": ["-G", "// new\n" + SOURCE], "changed": ["-G -DFACTOR=5"]})
    assert verdicts(real, nvcc("trusted", kind, "-G"), modules) == {
        "moved": "equivalent",
        "changed": "modified",
    }


@each_arch
def test_nvcc_merely_run_again(real, nvcc):
    first = shutil.copy(nvcc("same", "fatbin", "-lineinfo", ALL_ANONYMOUS), real.folder / "first")
    again = nvcc("same", "fatbin", "-lineinfo", ALL_ANONYMOUS)
    assert verdicts(real, first, {"touched": again}) == {"touched": "equivalent"}


@each_arch
def test_the_path_in_an_assert_is_data(real, nvcc):
    source = "#include <cassert>\n__global__ void k(int* p) { assert(*p); }"
    real.trust(nvcc("one", "cubin", "", source))
    (event,) = real.run(loading(nvcc("a-much-longer-name", "cubin", "", source))).events
    assert event["verdict"] == "modified"
    assert event["reason"].startswith("only data differs")


@each_arch
@pytest.mark.parametrize("kind", ["cubin", "ptx"])
def test_nvrtc(real, cuda_library, arch, kind):
    def build(name, *flags, source=SOURCE):
        options = [f"-arch={arch}", *flags]
        module = compile_source(cuda_library("nvrtc"), source, f"/{name}/k.cu", kind, options)
        return real.write(f"{name}.{kind}", module)

    harmless = {
        "moved": build("moved", "-lineinfo"),
        "comment": build("comment", "-lineinfo", source="// new\n" + SOURCE),
        "verbose": build("verbose", "-lineinfo", "-Xptxas=-v"),
    }
    changed = {name: build(name, "-lineinfo", flag) for name, flag in CHANGES.items()}
    assert verdicts(real, build("trusted", "-lineinfo"), harmless | changed) == (
        dict.fromkeys(harmless, "equivalent") | dict.fromkeys(changed, "modified")
    )
    # For sm_100, NVRTC with -G lays several variables out in a different order from run to run.
    plain = "__device__ int n = 1; __global__ void k(int* p) { *p = n; }"
    debug = {"moved": build("moved-debug", "-G", source=plain)}
    assert verdicts(real, build("debug", "-G", source=plain), debug) == {"moved": "equivalent"}


@each_arch
def test_triton(real, arch):
    need(getattr(importlib.util.find_spec("triton"), "origin", None), "Triton")
    source = (HERE / "triton_kernel.py").read_text()

    def build(name, text):
        script = real.write(f"{name}/kernel.py", text)
        real.env["TRITON_CACHE_DIR"] = str(script.parent / "cache")
        real.plain([sys.executable, script, arch.removeprefix("sm_")]).succeeded()
        return script

    trusted = build("trusted", source)
    scripts = {
        "moved": build("moved", source),
        "comment": build("comment", "# new\n\n" + source),
        "constant": build("constant", source.replace("2.0", "3.0")),
    }
    for suffix in (".cubin", ".ptx"):
        modules = {name: script.with_suffix(suffix) for name, script in scripts.items()}
        assert verdicts(real, trusted.with_suffix(suffix), modules) == {
            "moved": "equivalent",
            "comment": "equivalent",
            "constant": "modified",
        }


def test_a_known_fatbin_with_one_foreign_image(real):
    entries = fatbin_entries(GOOD.read_bytes()) + fatbin_entries(FOREIGN.read_bytes())[:1]
    result = real.trust(GOOD).run(loading(real.write("more.fatbin", make_fatbin(entries))))
    assert result.verdicts == ["modified"]
    assert "new      search_nonce(" in result.err
