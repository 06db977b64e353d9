"""What 400 baselines of PyTorch's size cost the agent, against one."""

import contextlib
import hashlib
import json
import shutil
import signal
import statistics
import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import zstandard
from kills import FOREIGN, OFFENDERS, child_cgroup, with_opaque_entry
from measure import INPUTS, PROGRAM, Row, run
from running_agent import RunningAgent, client, inside, own_cgroup

MANY = 400
IN_USE = 10
# Each lies at other paths, and lacks another fiftieth of the modules.
VARIANTS = 20
ROUNDS = 3
FRAMEWORKS = INPUTS / "frameworks"
# All of a library, and then one of its modules with a flipped bit.
JOB = """
import formats
load_mapped(sys.argv[1])
content = read(sys.argv[2])
load(formats.flip_bit(content, next(n for n in elf_sections(content) if n.startswith(".text."))))
"""


def write_baselines(scanned: Path, folder: Path, key: Path) -> None:
    text = zstandard.ZstdDecompressor().decompressobj().decompress(scanned.read_bytes())
    first, *lines = text.splitlines(keepends=True)
    header = json.loads(first)
    count = header["modules"]
    settings = zstandard.ZstdCompressionParameters.from_level(3, window_log=24, enable_ldm=True)
    pack = zstandard.ZstdCompressor(compression_params=settings).compress
    for variant in range(VARIANTS):
        kept = [i for i in range(count) if i % 50 != variant]
        body = b"".join([lines[i] for i in kept] + [lines[count + i] for i in kept])
        frame = pack(body.replace(bytes(FRAMEWORKS), b"docker://team%d!/opt/venv" % variant))
        for number in range(variant, MANY, VARIANTS):
            own = {**header, "workload": f"team{number}", "modules": len(kept)}
            content = pack(json.dumps(own).encode() + b"\n") + frame
            seal = struct.pack("<II", 0x184D2A50, 32) + hashlib.sha256(content).digest()
            path = folder / f"team{number}.baseline"
            path.write_bytes(content + seal)
            run([PROGRAM, "baseline", "sign", path, "--key", key])


@dataclass
class Node:
    baselines: Path
    teams: list[str]  # The workloads in use, besides that of the offenders.
    ready: list[float] = field(default_factory=list)
    memory: list[int] = field(default_factory=list)
    first_kills: list[float] = field(default_factory=list)
    kills: list[float] = field(default_factory=list)

    def play_round(self, cgroup: Path, folder: Path) -> None:
        # With no state, it has to copy every baseline too.
        shutil.rmtree(self.baselines.parent / "state", ignore_errors=True)
        rules = [{"cgroup": f"/*/{team}", "workload": team} for team in self.teams]
        rules.append({"cgroup": "/*/offenders", "workload": "team99"})
        (folder / "agent.yaml").write_text(json.dumps({"rules": rules, "enforce": ["team99"]}))
        flags = ["--config", str(folder / "agent.yaml"), "--trust", str(folder / "key.pub")]
        (torch,) = FRAMEWORKS.glob("lib/*/site-packages/torch/lib/libtorch_cuda.so")
        start = time.monotonic()
        with RunningAgent(cgroup, self.baselines, *flags) as agent, contextlib.ExitStack() as stack:
            self.ready.append(time.monotonic() - start)
            agent.wait_until_idle()
            for team in self.teams:
                own = stack.enter_context(child_cgroup(cgroup, team))
                run(inside(own, client(JOB, torch, folder / "listed.cubin")))
                agent.wait_until_idle()
            own = stack.enter_context(child_cgroup(cgroup, "offenders"))
            lines = run(inside(own, client(OFFENDERS, folder / "small.fatbin"))).splitlines()
            agent.wait_until_idle()
            self.memory.append(agent.memory())
        flagged = {e["workload"] for e in agent.events("load") if e["verdict"] == "modified"}
        if flagged != set(self.teams) or any(int(x.split()[1]) != -signal.SIGKILL for x in lines):
            raise RuntimeError("a job had no finding, or an offender was not killed")
        first, *later = (float(line.split()[0]) for line in lines)
        self.first_kills.append(first)
        self.kills += later


def kill_row(what: str, many: list[float], one: list[float]) -> Row:
    ours, theirs = 1000 * statistics.median(many), 1000 * statistics.median(one)
    measured = f"{ours:.1f} ms, {ours / theirs:.2f} × that with one baseline ({theirs:.1f} ms)"
    # Within the spread of the reference.
    return Row(what, measured, "no slower", ours <= 1000 * statistics.quantiles(one, n=4)[2])


def measure(folder: Path) -> Iterator[Row]:
    listed = shutil.copy(FOREIGN.parents[2] / "tests/fixtures/sm_90.cubin", folder / "listed.cubin")
    (folder / "small.fatbin").write_bytes(with_opaque_entry(FOREIGN.read_bytes()))
    run([PROGRAM, "baseline", "keygen", folder / "key.pem"])
    run([PROGRAM, "scan", FRAMEWORKS, listed, "--workload", "bench", "-o", folder / "scanned"])
    many = Node(folder / "many/baselines", [f"team{number}" for number in range(80, 80 + IN_USE)])
    one = Node(folder / "one/baselines", [])
    for node in (many, one):
        node.baselines.mkdir(parents=True)
    write_baselines(folder / "scanned", many.baselines, folder / "key.pem")
    for file in many.baselines.glob("team99.*"):
        shutil.copy(file, one.baselines)
    with own_cgroup() as cgroup:
        for node in [many, one] * ROUNDS:
            node.play_round(cgroup, folder)

    size = sum(file.stat().st_size for file in many.baselines.iterdir())
    ready, memory = statistics.median(many.ready), max(many.memory) / 1e6
    yield Row(
        f"ready with {MANY} signed baselines of {size / 1e9:.1f} GB in all",
        f"{ready:.1f} s, against {statistics.median(one.ready):.1f} s with one",
        "10 s",
        ready <= 10,
    )
    yield Row(
        f"memory with {IN_USE + 1} in use, and findings in each",
        f"{memory:.0f} MB, against {max(one.memory) / 1e6:.0f} MB with one",
        "400 MB",
        memory <= 400,
    )
    yield kill_row("a kill", many.kills, one.kills)
    yield kill_row("a workload's first kill", many.first_kills, one.first_kills)
