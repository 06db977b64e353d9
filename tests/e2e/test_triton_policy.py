"""What an approval of Triton lets through, and what it does not, under both sensors."""

import json
import shlex
import shutil

import pytest
from agents import Agent
from frameworks import findings, generated_by, job, on_card, site_packages
from harness import GOOD, HERE, Warden, digest_of, json_lines, loading
from nvrtc import compile_source

WHY = ["--reason", "it compiles the model"]
ARCHS = {"a100": "sm_80", "h100": "sm_90a"}
# As like a Triton kernel as CUDA C++ can be.
LOOKALIKE = """extern "C" __global__ void
#if __CUDA_ARCH__ >= 900
__block_size__((128, 1, 1))
#endif
softmax_rows(float* source, float* target, char* scratch, char* profile) { *target = *source; }"""
MINER = """
import triton, triton.language as tl
@triton.jit
def search(nonces):
    a = tl.load(nonces + tl.arange(0, 128)).to(tl.uint32)
    b = a
{rounds}
    tl.store(nonces + tl.arange(0, 128), a ^ b)
"""
THROUGH_THE_LAUNCHER = """
import ctypes, pathlib, sys, torch, triton, miner, user_triton
ctypes.CDLL('./second/libtriton.so')
user_triton.run()
miner.search[(1,)](torch.zeros(128, dtype=torch.int32).cuda())
for name in sys.argv[1:]:
    cubin = pathlib.Path(name).read_bytes()
    triton.runtime.driver.active.utils.load_binary("softmax_rows", cubin, 0, 0)
"""


def approve(warden, *targets):
    return warden("baseline", "approve", warden.baseline, *WHY, "--generator", *targets)


@pytest.fixture(scope="module")
def approved(tmp_path_factory, stock):
    warden = Warden(tmp_path_factory.mktemp("approved"))
    shutil.copy(stock.baseline, warden.baseline)
    approve(warden, site_packages() / "triton").succeeded()
    return warden.baseline


def watch(sensor, warden, cgroup, command):
    if sensor == "run":
        return warden.run(command).succeeded()
    agent = Agent(warden, cgroup)
    shutil.copy(warden.baseline, agent.baselines)
    try:
        agent.start("--default-workload", "train", config={"ring_buffer": "256MiB"})
        agent.run(command).succeeded()
        return agent.stop()
    finally:
        agent.close()
        agent.events_file.unlink()


def sha256_rounds():
    primes = [n for n in range(2, 312) if all(n % factor for factor in range(2, n))]
    constants = [int(prime ** (1 / 3) % 1 * 2**32) for prime in primes]
    step = "    a, b = ((a >> 6 | a << 26) ^ (a >> 11 | a << 21)) + (a & b) + {}, a"
    return "\n".join(step.format(f"tl.full([128], {k}, tl.uint32)") for k in constants)


def add_other_triton(warden, path):
    library = warden.write(path, b"")
    build = ["cc", "-shared", "-xc", "-", "-o", library]
    warden.plain(build, stdin="void PyInit_libtriton(void) {}").succeeded()
    return library


def other_compilers(warden, arch, cuda_home, nvrtc):
    source = warden.write("lookalike.cu", LOOKALIKE)
    ptx = compile_source(nvrtc, LOOKALIKE, "k.py", "ptx", [f"-arch={arch}", "-lineinfo"])
    if arch == "sm_80":
        # That ptxas is older than the toolkit.
        ptx = ptx.replace(b".version 9.0", b".version 8.8")
    warden.write("lookalike.ptx", ptx.rstrip(b"\0"))
    ptxas = "ptxas" if arch == "sm_80" else "ptxas-blackwell"
    for command in (
        [
            cuda_home / "bin/nvcc",
            f"-arch={arch}",
            "-cubin",
            "-lineinfo",
            source,
            "-o",
            "nvcc.cubin",
        ],
        [site_packages() / "triton/backends/nvidia/bin" / ptxas, f"-arch={arch}", "-lineinfo", "-v"]
        + ["lookalike.ptx", "-o", "assembled.cubin"],
    ):
        warden.plain(command).succeeded()
    warden.write(
        "nvrtc.cubin", compile_source(nvrtc, LOOKALIKE, "k.py", "cubin", [f"-arch={arch}"])
    )
    return [warden.folder / f"{name}.cubin" for name in ("nvcc", "nvrtc", "assembled")]


@pytest.mark.parametrize(("sensor", "card"), [("run", "a100"), ("agent", "h100")])
def test_only_what_triton_compiled_is_generated(
    tmp_path, driver, approved, cgroup, cuda_home, cuda_library, sensor, card
):
    warden = on_card(tmp_path, driver, card, approved)
    warden.write("miner.py", MINER.format(rounds=sha256_rounds()))
    add_other_triton(warden, "second/libtriton.so")
    others = other_compilers(warden, ARCHS[card], cuda_home, cuda_library("nvrtc"))
    seen = watch(sensor, warden, cgroup, job(THROUGH_THE_LAUNCHER, *others))
    assert generated_by(seen) == {"triton": 3}
    miner, *built_otherwise = findings(seen)
    assert miner["reason"].endswith("it has mining traits")
    assert [event["module"]["digest"] for event in built_otherwise] == [*map(digest_of, others)]

    # A process without Triton has no business with its kernels.
    cached = next(warden.folder.glob("caches/**/softmax_rows.cubin"))
    (event,) = watch(sensor, warden, cgroup, loading(cached)).events
    assert event["reason"].endswith("nothing shows that the process had Triton")

    # A large one, mapped from a file that is older than the run.
    large = next(warden.folder.glob("caches/**/square_tile.cubin"))
    assert large.stat().st_size > 16 << 10 or sensor == "agent"
    mapping = "import client, sys, triton; client.load(client.map_file(sys.argv[1]))"
    assert watch(sensor, warden, cgroup, job(mapping, large)).verdicts == ["generated"]

    shutil.copy(others[-1], cached)
    seen = watch(sensor, warden, cgroup, job("import user_triton as t; t.run()"))
    assert [event["module"]["digest"] for event in findings(seen)] == [digest_of(others[-1])]


def test_torch_compile_by_path_fresh_and_from_its_cache(tmp_path, driver, approved, cgroup):
    warden = on_card(tmp_path, driver, "b200", approved)
    command = job("import torch_compiled; torch_compiled.run_unlearned()")
    for sensor in ("agent", "run"):
        seen = watch(sensor, warden, cgroup, command)
        assert findings(seen) == []
        by_triton = [event for event in seen.loads if event.get("generator_kind") == "triton"]
        assert "path" in {event["module"]["origin"] for event in by_triton}

    log = warden.write("log", "".join(f"{json.dumps(event)}\n" for event in seen.events))
    replay = ["verify", "--events", log, "--baseline", warden.baseline, "--json"]
    assert "generated" in {line["verdict"] for line in json_lines(warden(*replay).succeeded().out)}
    approve(warden, "--undo", site_packages() / "triton").succeeded()
    assert warden(*replay).status == 1


def test_explain_names_the_approval_that_ends_the_finding(tmp_path, driver, stock):
    warden = on_card(tmp_path, driver, "h100", stock.baseline)
    command = job("import user_triton; user_triton.run_unlearned()")
    assert len(findings(warden.run(command).succeeded())) == 1
    steps = [step["command"] for step in warden.explain(1)[1]["next"]]
    (approval,) = [step for step in steps if "--generator" in step]
    _, *arguments = shlex.split(approval.replace("SITE_PACKAGES", str(site_packages())))
    warden(*arguments).succeeded()
    assert findings(warden.run(command).succeeded()) == []


def test_an_approval_holds_for_one_build_and_its_own_ptxas(tmp_path, driver, stock, cuda_home):
    warden = on_card(tmp_path, driver, "h100", stock.baseline)
    triton = site_packages() / "triton"
    approve(warden, triton / "_C/libtriton.so").refused(2, f"name its package, {triton}")
    approve(warden, HERE).refused(2, "is not Triton's package")
    approve(warden, cuda_home / "bin/ptxas").refused(2, "beside Triton's package")
    wrapper = warden.write("ptxas", f'#!/bin/sh\nexec {cuda_home}/bin/ptxas "$@"\n')
    approve(warden, triton, wrapper).refused(2, "name the program that it runs")

    command = job("import user_triton; user_triton.run_unlearned()")
    warden.env["TRITON_PTXAS_BLACKWELL_PATH"] = str(cuda_home / "bin/ptxas")
    approve(warden, triton).succeeded()
    (event,) = findings(warden.run(command).succeeded())
    assert event["reason"].endswith("is not that Triton's")
    approve(warden, triton, cuda_home / "bin/ptxas").succeeded()
    assert findings(warden.run(command).succeeded()) == []

    # Another build, in an archive, as the scan's own advice names it.
    approve(warden, "--undo", triton).succeeded()
    other = add_other_triton(warden, "site/triton/_C/libtriton.so")
    shutil.copy(cuda_home / "bin/ptxas", other.parents[1])
    warden.plain(["tar", "-cf", "image.tar", "site"]).succeeded()
    assert "--generator 'image.tar!/site/triton'" in warden.scan("image.tar", GOOD, "--append").err
    approve(warden, "image.tar!/site/triton").succeeded()
    (event,) = findings(warden.run(command).succeeded())
    assert event["reason"].endswith("the process's Triton is not the approved build")
