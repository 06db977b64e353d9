"""scripts/gpu-check: its bundle, real frameworks on simulated cards, and planted faults."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from frameworks import ENVIRONMENT, PYTHON
from harness import BUILD, INPUTS, NO_DEVICE_NODES, need, need_root

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "tests" / "gpu"
SCRIPT = ROOT / "scripts" / "gpu-check"
ONLY_RUN = [f"--skip={name}" for name in ("witness", "foreign", "recipe", "agent", "overhead")]
ONLY_WITNESS = ONLY_RUN[1:]

# Each has an architecture, an offset in an instruction, and a datum. "x-..." has x's kernel name.
CUBINS = {
    "shipped/common": (90, 1, 1),
    "common-twin": (90, 2, 1),
    "shipped/rare": (90, 3, 1),
    "jit": (90, 4, 1),
    "jit-twin": (90, 5, 1),
    "hidden": (90, 6, 1),
    "internal": (90, 7, 1),
    "patched": (90, 8, 1),
    "patched-twin": (90, 8, 2),
    "mercury": (100, 9, 1),
    "mercury-twin": (100, 10, 1),
    "mercury-older": (90, 9, 1),
}

CUPTI_LAYOUT = """
#include <cupti.h>
#include "cupti_subset.h"
#define SAME(a, b) _Static_assert((long)(a) == (long)(b), #a)
#define FIELD(ours, field, theirs, their_field) \\
  SAME(offsetof(struct ours, field), offsetof(theirs, their_field)); \\
  SAME(sizeof(((struct ours*)0)->field), sizeof(((theirs*)0)->their_field))
SAME(kCuptiSuccess, CUPTI_SUCCESS);
SAME(kResourceDomain, CUPTI_CB_DOMAIN_RESOURCE);
SAME(kModuleLoaded, CUPTI_CBID_RESOURCE_MODULE_LOADED);
FIELD(ResourceNotice, details, CUpti_ResourceData, resourceDescriptor);
FIELD(ModuleNotice, size, CUpti_ModuleResourceData, cubinSize);
FIELD(ModuleNotice, cubin, CUpti_ModuleResourceData, pCubin);
CUpti_CallbackFunc callback = (Callback*)0;
CUptiResult (*subscribe)(CUpti_SubscriberHandle*, Callback*, void*) = cuptiSubscribe;
CUptiResult (*enable)(uint32_t, CUpti_SubscriberHandle, uint32_t, uint32_t) = cuptiEnableCallback;
"""


def execute(*command, timeout=120, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [*NO_DEVICE_NODES, *command]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout)


def succeed(*command, **variables):
    done = execute(*command, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """Unpacked far from where it was made, which is then deleted."""
    made, moved = tmp_path_factory.mktemp("made"), tmp_path_factory.mktemp("moved") / "a b"
    binary = BUILD / "cuwarden"
    succeed(SCRIPT, "--bundle", CUWARDEN_BUILD=made, CUWARDEN_BINARY=binary)
    moved.mkdir()
    shutil.move(made / "gpu-check.tar.gz", moved)
    shutil.rmtree(made)
    succeed("tar", "-C", moved, "-xzf", moved / "gpu-check.tar.gz")
    return moved / "gpu-check"


@pytest.fixture(scope="module")
def modules(tmp_path_factory, cuda_home):
    """A folder with the modules of the workload that has planted faults."""
    folder = tmp_path_factory.mktemp("modules")
    (folder / "shipped").mkdir()
    template = (SOURCES / "workloads" / "foreign.ptx").read_text()
    for name, (arch, offset, datum) in CUBINS.items():
        kernel = Path(name).name.partition("-")[0] + "_kernel"
        source = template.replace("gpu_check_foreign_kernel", kernel)
        source = source.replace("[%address]", f"[%address+{4 * offset}]")
        source = source.replace(".version 7.0", ".version 8.7")
        ptx = folder / f"{name}.ptx"
        ptx.write_text(f"{source}.visible .global .u32 datum = {datum};\n")
        succeed(cuda_home / "bin/ptxas", f"-arch=sm_{arch}", ptx, "-o", ptx.with_suffix(".cubin"))
    return folder


@pytest.fixture
def check(modules, driver, cuda_home, tmp_path):
    """Runs the check on workloads named after their faults; gives the process and the results."""
    cupti = next(cuda_home.glob("**/libcupti.so.13"))

    def run(faults, *options, card="h100", **variables):
        workloads = [tmp_path / f"{fault}.py" for fault in faults]
        for workload in workloads:
            shutil.copy(SOURCES / "planted_faults.py", workload)
        done = execute(
            *(SCRIPT, "--simulated", card, *workloads, "--out", tmp_path / "out", "--jobs=2"),
            *("--cupti", cupti, "--python", sys.executable, *options),
            **{"PLANTED_MODULES": modules, "CUWARDEN_BINARY": BUILD / "cuwarden"} | variables,
            timeout=900,
        )
        report = json.loads((tmp_path / "out" / "report.json").read_text())
        return done, {result["workload"]: result for result in report["results"]}

    return run


def test_bundle_is_small_and_asks_little_of_the_distribution(bundle):
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 40_000_000
    assert "INTERP" not in succeed("readelf", "-l", bundle / "cuwarden")
    versions = re.findall(r"GLIBC_2\.(\d+)", succeed("readelf", "-V", bundle / "witness.so"))
    assert max(map(int, versions)) <= 17


def test_a_dynamic_cuwarden_is_not_bundled(tmp_path):
    done = execute(SCRIPT, "--bundle", CUWARDEN_BUILD=tmp_path, CUWARDEN_BINARY="/bin/ls")
    assert done.returncode == 2
    assert "is not static" in done.stderr


def test_carried_tarball_is_used_and_refuses_without_a_gpu(bundle, driver, tmp_path):
    shutil.copy(bundle.with_suffix(".tar.gz"), tmp_path)
    no_gpu = {"LD_LIBRARY_PATH": driver.parent, "CUDA_VISIBLE_DEVICES": ""}
    done = execute(SCRIPT, CUWARDEN_BUILD=tmp_path, CUWARDEN_BINARY="", **no_gpu)
    assert (done.returncode, done.stdout) == (2, "")
    assert "no usable NVIDIA GPU, so nothing was checked: cuInit" in done.stderr


def test_cupti_declarations_match_the_real_headers(cuda_home, tmp_path):
    (tmp_path / "layout.c").write_text(CUPTI_LAYOUT)
    folders = [cuda_home / "include", cuda_home / "extras/CUPTI/include", SOURCES / "witness"]
    includes = [f"-isystem{folder}" for folder in folders]
    succeed("cc", "-fsyntax-only", "-Werror", *includes, tmp_path / "layout.c")


def test_real_driver_starts_the_witness_under_cuwarden(bundle, driver, tmp_path):
    execute(
        *(bundle / "cuwarden", "learn", "--workload", "w", "-o", tmp_path / "baseline", "--"),
        *(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{driver}').cuInit(0)"),
        CUDA_INJECTION64_PATH=bundle / "witness.so",
        WITNESS_FOLDER=tmp_path,
        WITNESS_CUPTI=tmp_path / "absent.so",
    )
    assert re.fullmatch(r"entered .*\nerror 0 .*absent\.so.*\n", (tmp_path / "log").read_text())


def test_sound_workload_passes_every_check(check, modules, tmp_path):
    done, results = check(["sound"], "--scan", modules / "shipped")
    assert done.returncode == 0, done.stdout
    assert "Simulated H100 (sm_90)" in done.stdout and "This is no GPU" in done.stdout
    assert re.search(r"sound +passed +2 +0 +0 +\d+ +0 +flagged +denied +(2|-) +[+-]\d", done.stdout)
    notes = "\n".join(results["sound"]["notes"])
    assert "compiled: jit_kernel" in notes
    with tarfile.open(tmp_path / "out" / "logs.tar.gz") as logs:
        assert b'"action":"denied"' in logs.extractfile("logs/sound-enforce.jsonl").read()


def test_the_agent_is_checked_where_it_can_run(check):
    need_root()
    skips = [flag for flag in ONLY_RUN if flag != "--skip=agent"]
    done, results = check(["sound", "unstable"], *skips)
    assert (results["sound"]["outcome"], results["sound"]["agent_modules"]) == ("passed", 2)
    assert re.search(r"agent: false alarm: unknown.*moody_", done.stdout)


def test_planted_misses_are_named_even_behind_a_seen_name(check, tmp_path):
    done, results = check(["leaky"], *ONLY_WITNESS)
    assert (done.returncode, results["leaky"]["misses"]) == (1, 3)
    for kernel in ("hidden_kernel", "common_kernel", "jit_kernel"):
        assert f"missed {kernel} (sm_90" in done.stdout
    with tarfile.open(tmp_path / "out" / "samples.tar.gz") as samples:
        assert sum(name.endswith(".cubin") for name in samples.getnames()) == 3


def test_what_a_driver_may_rewrite_is_matched(bundle, modules, monkeypatch):
    monkeypatch.syspath_prepend(bundle)
    from gpucheck.images import images_in_file
    from gpucheck.matching import match

    def images(*names):
        return [images_in_file(modules / f"{name}.cubin")[0] for name in names]

    cubins = images("mercury-older", "mercury-twin", "patched-twin", "internal")
    matches = match(cubins, images("mercury", "patched"), images("internal"))
    kinds = [matches[cubin].name for cubin in cubins]
    assert kinds == ["MISSED", "FINALISED", "INSTRUCTIONS", "INTERNAL"]


def test_witness_that_saw_nothing_is_a_failure(check):
    done, results = check(["silent"], *ONLY_WITNESS)
    assert (done.returncode, results["silent"]["misses"]) == (1, None)
    assert "the witness saw no cubin" in done.stdout


def test_witness_that_cannot_subscribe_says_why(check, bundle):
    done, results = check(["sound"], *ONLY_WITNESS, "--cupti", bundle / "witness.so")
    assert (done.returncode, results["sound"]["misses"]) == (1, None)
    assert "lacks its functions" in done.stdout


def test_false_alarms_and_crashes_fail_only_their_own_workload(check):
    done, results = check(["crashing", "unstable", "sound"], *ONLY_RUN)
    assert done.returncode == 1
    assert [result["outcome"] for result in results.values()] == ["FAILED", "FAILED", "passed"]
    assert [result["false_alarms"] for result in results.values()] == [None, 1, 0]
    assert "planted crash" in done.stdout
    assert re.search(r"false alarm: unknown.*moody_", done.stdout)


def test_foreign_kernel_that_goes_unflagged_is_a_failure(check):
    done, results = check(["infected"], "--skip=witness", "--skip=recipe", "--skip=overhead")
    assert done.returncode == 1
    assert (results["infected"]["foreign"], results["infected"]["enforced"]) == (None, None)
    assert "enforce: the foreign kernel should be unknown and denied" in done.stdout


def test_recipe_fails_when_the_scan_lacks_a_module(check, modules):
    skips = ["--skip=witness", "--skip=foreign", "--skip=overhead"]
    done, results = check(["sound"], *skips, "--scan", modules / "shipped" / "common.cubin")
    assert (done.returncode, results["sound"]["recipe_false_alarms"]) == (1, 1)
    assert re.search(r"recipe: false alarm: .*rare_kernel", done.stdout)


def test_time_limit_ends_a_hang_and_still_reports(check):
    done, results = check(["hanging"], *ONLY_RUN, "--time-limit=1")
    assert (done.returncode, results["hanging"]["outcome"]) == (1, "FAILED")
    assert "learn: the time limit was reached" in done.stdout


def test_missing_framework_is_skipped_and_never_passed(check, tmp_path):
    succeed(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    only_driver = tmp_path / "inputs"
    only_driver.mkdir()
    (only_driver / "driver-590").symlink_to(INPUTS / "driver-590")
    done, results = check(
        [],
        "--python",
        tmp_path / "bare" / "bin" / "python",
        PYTHONPATH="",
        CUWARDEN_INPUTS=only_driver,
    )
    assert done.returncode == 2
    assert [result["outcome"] for result in results.values()] == ["skipped"] * 8
    assert "cupy was skipped: cupy is not installed" in done.stdout


# Each program runs on one card here, and PyTorch on all. `gpu-check --simulated` has the rest.
@pytest.mark.parametrize(
    ("card", "workloads"),
    [("a100", ["compile", "cuda11"]), ("h100", ["torch", "cupy"]), ("b200", ["jax", "triton"])],
)
def test_frameworks_with_cupti_as_the_witness(check, card, workloads):
    need_root()
    need(ENVIRONMENT, "the frameworks")
    cupti = next(ENVIRONMENT.glob("lib/*/site-packages/nvidia/cu13/lib/libcupti.so.13"))
    options = [*workloads, "--python", PYTHON, "--cupti", cupti]
    skips = ["--skip=foreign", "--skip=recipe", "--skip=overhead"]
    done, results = check([], *options, *skips, card=card, TORCHINDUCTOR_COMPILE_THREADS=1)
    assert done.returncode == 0, done.stdout
    for result in results.values():
        assert (result["false_alarms"], result["misses"]) == (0, 0)
        assert result["witnessed"] > 0 and result["agent_modules"] > 0


@pytest.mark.gpu
def test_frameworks_on_a_real_gpu(bundle, tmp_path):
    done = execute(bundle / "gpu-check", "--out", tmp_path, timeout=900)
    if "no usable NVIDIA GPU" in done.stderr or "could not check" in done.stderr:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stdout + done.stderr
