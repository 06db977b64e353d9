"""What the agent costs a workload and its machine, and how soon it answers."""

import json
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from loads import fatbin_of_size
from measure import BUILD, DRIVER, INPUTS, PROGRAM, ROOT, Row, latency, run, seconds
from running_agent import RunningAgent, client, inside, own_cgroup
from scans import ENVIRONMENT, scan

SIZES = [4 << 10, 64 << 10, 1 << 20, 10 << 20]
SAMPLES = 200
KILLS = 300
RATE = 10_000


def delays(cgroup: Path, baselines: Path, modules: list[Path]) -> Iterator[Row]:
    script = f'BEGIN {{ printf("ready\\n") }} uprobe:{DRIVER}:cuModuleUnload {{ }}'
    command = inside(cgroup, [BUILD / "tests/load-bench", "--probed", DRIVER, *modules])
    with subprocess.Popen(["bpftrace", "-qe", script], stdout=subprocess.PIPE) as peer:
        try:
            if not peer.stdout or not peer.stdout.readline():
                raise RuntimeError("bpftrace did not start")
            with RunningAgent(cgroup, baselines, events="/dev/null") as agent:
                lines = run(command).splitlines()
        finally:
            peer.terminate()
    if "lost:" in agent.log.read_text():
        raise RuntimeError("loads were lost, which would flatter the times")
    for number, times in enumerate(map(json.loads, lines)):
        first, repeat, probe, sha = (
            times[f"{name}_ns"] / 1000 for name in ("first", "repeat", "probe", "sha256")
        )
        what = f"{modules[number // 2].suffix[1:]} of {times['size'] >> 10} KiB"
        what += ", alone" if times["is_alone"] else ", in a burst"
        for kind, took, extra in [("first", first, sha / 2), ("repeat", repeat, 0)]:
            share = took / (2 * probe + extra)
            target = f"2 × {probe:.1f} µs" + (f" + {sha:.0f} µs / 2" if extra else "")
            measured = f"{took:.1f} µs, {share:.2f} of the target"
            yield Row(f"{kind} load, {what}", measured, target, share <= 1)


def time_to_event(cgroup: Path, baselines: Path, module: Path) -> Row:
    code = f"""module = place(read(sys.argv[1]))
for _ in range({SAMPLES}):
    time.sleep(0.06)
    print(time.monotonic())
    load(module)"""
    with RunningAgent(cgroup, baselines) as agent:
        starts = map(float, run(inside(cgroup, client(code, module))).split())
    pairs = zip(starts, agent.events("load"), strict=True)
    what = f"from a known load of {module.stat().st_size >> 20} MiB to its event"
    return latency(what, [event["arrival"] - start for start, event in pairs])


def throughput(cgroup: Path, baselines: Path, module: Path) -> Row:
    code = f"""module, address = place(read(sys.argv[1])), symbol("cuModuleLoadData")
start = time.monotonic()
for number in range({10 * RATE}):
    if number % 100 == 0:
        time.sleep(max(0, start + number / {RATE} - time.monotonic()))
    call(address, handle(), module)
print(time.monotonic() - start)"""
    with RunningAgent(cgroup, baselines) as agent:
        before = agent.cpu_seconds()
        took = float(run(inside(cgroup, client(code, module))))
        share = (agent.cpu_seconds() - before) / took
    known = sum(event["verdict"] == "known" for event in agent.events("load"))
    text = f"{known} judged in {took:.1f} s, {10 * RATE - known} lost, {share:.0%} of a core"
    return Row(
        f"{RATE} small loads a second", text, "none lost", known == 10 * RATE and took < 10.1
    )


def bystanders(cgroup: Path, baselines: Path) -> Iterator[Row]:
    # Many short runs by dd's own clock, since the machine's noise is far above the target.
    copy = "LC_ALL=C dd if=/dev/zero of=/dev/null bs=1 count=50000 2>&1"
    calls = inside(cgroup, ["sh", "-c", f"for i in $(seq 60); do {copy}; done"])
    starts = inside(cgroup, ["sh", "-c", "for i in $(seq 500); do /bin/true; done"])

    def best() -> list[float]:
        copies = map(float, re.findall(r"copied, (\S+) s", run(calls)))
        return [min(copies), min(seconds(starts) for _ in range(3))]

    rounds = []
    for _ in range(15):
        alone = best()
        with RunningAgent(cgroup, baselines):
            rounds.append(
                [watched / plain - 1 for plain, watched in zip(alone, best(), strict=True)]
            )
    on_calls, on_starts = map(statistics.median, zip(*rounds, strict=True))
    yield Row("added to a loop of system calls", f"{on_calls:+.1%}", "1%", on_calls < 0.01)
    yield Row("added to starting 500 programs", f"{on_starts:+.1%}")


def foreign_modules(folder: Path) -> list[tuple[Path, int]]:
    """Real fatbins of about 1 MB from another CUDA release, each once for every entry it has."""
    turns: list[tuple[Path, int]] = []
    for name in ("cusparse", "cusolver", "cublas", "cublasLt"):
        library = (INPUTS / f"cuda-11.8/lib/lib{name}.so.11").resolve()
        content = library.read_bytes()
        for module in map(json.loads, run([PROGRAM, "inspect", "--json", library]).splitlines()):
            if 700_000 < module["size"] < 1_300_000:
                path = folder / f"foreign-{len(turns)}.fatbin"
                path.write_bytes(content[module["offset"] :][: module["size"]])
                turns += [(path, turn) for turn in range(len(module["images"]))]
    return sorted(turns, key=lambda pair: pair[1])[:KILLS]


def time_to_kill(cgroup: Path, module: Path, turn: int) -> float:
    """Each turn puts the entries in another order, so that no cache has seen the module."""
    code = f"""from formats import fatbin_entries, make_fatbin
entries = fatbin_entries(read(sys.argv[1]))
module, _ = place(make_fatbin(entries[{turn}:] + entries[:{turn}])), cuda()
print(time.monotonic(), flush=True)
load(module)
time.sleep(30)"""
    start = float(run(inside(cgroup, client(code, module)), [-signal.SIGKILL]))
    return time.monotonic() - start


def with_pytorch(cgroup: Path, folder: Path) -> Iterator[Row]:
    baselines = folder / "pytorch"
    baselines.mkdir()
    run(scan(ENVIRONMENT, baselines / "bench.baseline"))
    foreign = foreign_modules(folder)
    workload = "import torch; from client import *; [load_library(path) for path in sys.argv[1:]]"
    names = ("libtorch_cuda.so", "libcublas*.so.13", "libnccl.so.2", "libcudnn_*.so.9")
    libraries = [path for name in names for path in ENVIRONMENT.glob(f"lib/**/{name}")]
    with RunningAgent(cgroup, baselines, "--enforce") as agent:
        command = inside(cgroup, [ENVIRONMENT / "bin/python", "-c", workload, *libraries])
        peak = 0
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:
            while job.poll() is None:
                peak = max(peak, agent.memory())
                time.sleep(0.01)
        kills = [time_to_kill(cgroup, module, turn) for module, turn in foreign]
        peak = max(peak, agent.memory())
        time.sleep(15)
        before = agent.cpu_seconds()
        time.sleep(60)
        idle = (agent.cpu_seconds() - before) / 60
    killed = {e["module"]["digest"] for e in agent.events("load") if e["action"] == "killed"}
    if len(killed) != len(kills):
        raise RuntimeError("a foreign module came twice, which would flatter the times")
    known = sum(event["verdict"] == "known" for event in agent.events("load"))
    lost = sum(event["count"] for event in agent.events("lost"))
    text = f"{known} known, {lost} lost"
    yield Row(
        "all modules of PyTorch's main libraries",
        text,
        "none lost",
        known > 0 and lost == 0 and job.returncode == 0,
    )
    yield latency(f"from {len(kills)} foreign loads of 1 MB to the process's end", kills)
    yield Row("memory with a PyTorch baseline", f"{peak / 1e6:.0f} MB", "300 MB", peak <= 300e6)
    yield Row("idle", f"{idle:.3%} of a core", "0.1%", idle < 0.001)


def measure(folder: Path) -> Iterator[Row]:
    modules = [folder / f"{size}.fatbin" for size in SIZES] + [folder / "large.ptx"]
    for size, module in zip(SIZES, modules, strict=False):
        module.write_bytes(fatbin_of_size(size))
    modules[-1].write_text((ROOT / "tests/fixtures/sm_90.ptx").read_text() + "// pad\n" * 150_000)
    baselines = folder / "baselines"
    baselines.mkdir()
    run([PROGRAM, "scan", *modules, "--workload", "bench", "-o", baselines / "bench.baseline"])
    with own_cgroup() as cgroup:
        yield from delays(cgroup, baselines, modules)
        yield time_to_event(cgroup, baselines, modules[len(SIZES) - 1])
        yield throughput(cgroup, baselines, modules[0])
        yield from bystanders(cgroup, baselines)
        yield from with_pytorch(cgroup, folder)
