"""How soon the agent kills for a small foreign module, whatever else it has to do."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from loads import fatbin_of_size
from measure import INPUTS, PROGRAM, ROOT, Row, latency, run
from running_agent import RunningAgent, client, inside, own_cgroup

ROUNDS = 5
KILLS_IN_A_ROUND = 50
NEIGHBOURS = 4
# A process that is still alive after so many seconds counts with that time.
GIVE_UP = 30
FOREIGN = ROOT / "demo/modules/miner-style.fatbin"

# Each module ends in an opaque entry, whose last bytes are set to what no cache has seen.
FRESH = """
content = read(sys.argv[1])
module, _ = place(content), cuda()
def load_fresh():
    ctypes.memmove(module + len(content) - 8, os.urandom(8), 8)
    load(module)
"""
NEIGHBOUR = f"""{FRESH}
import select
print(flush=True)
os.read(0, 1)
# Sooner than the agent can read one, so that it always has another waiting.
while not select.select([0], [], [], 1)[0]:
    load_fresh()
"""
OFFENDERS = f"""{FRESH}
import random
start = memoryview(mmap.mmap(-1, 8)).cast("d")
for _ in range({KILLS_IN_A_ROUND}):
    # Uneven, so that the kills meet every phase of the neighbours' work.
    time.sleep(random.uniform(0.05, 0.25))
    if os.fork() == 0:
        start[0] = time.monotonic()
        load_fresh()
        time.sleep({GIVE_UP})
        os._exit(0)
    _, status = os.wait()
    print(time.monotonic() - start[0], os.waitstatus_to_exitcode(status))
"""


@dataclass
class Setting:
    what: str
    neighbours: int = 0
    locks_store: bool = False
    times: list[float] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def row(self) -> Row:
        row = latency(
            f"from {len(self.times)} small foreign loads to death, {self.what}", self.times
        )
        notes = [f"{count} {what}" for what, count in self.counts.items() if count]
        met = row.met and not self.counts["not killed"]
        return replace(row, measured="; ".join([row.measured, *notes]), met=met)


def with_opaque_entry(fatbin: bytes) -> bytes:
    entries = fatbin[16:] + fatbin_of_size(88)[16:]
    return fatbin[:8] + len(entries).to_bytes(8, "little") + entries


def largest_module_of_nccl() -> bytes:
    (library,) = INPUTS.glob("frameworks/lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2")
    modules = map(json.loads, run([PROGRAM, "inspect", "--json", library]).splitlines())
    largest = max(modules, key=lambda module: int(module["size"]))
    with open(library, "rb") as file:
        file.seek(largest["offset"])
        return file.read(largest["size"])


@contextlib.contextmanager
def child_cgroup(parent: Path, name: str) -> Iterator[Path]:
    (parent / name).mkdir()
    try:
        yield parent / name
    finally:
        (parent / name).rmdir()


@contextlib.contextmanager
def neighbour(cgroup: Path, module: Path) -> Iterator[int]:
    """Gives its input. It starts to load at the first byte, and ends when that is closed."""
    command = inside(cgroup, client(NEIGHBOUR, module))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if not process.stdin or not process.stdout or not process.stdout.readline():
            raise RuntimeError("a neighbour did not start")
        yield process.stdin.fileno()
        if process.poll() is not None:
            raise RuntimeError("a neighbour ended early, which would flatter the times")


@contextlib.contextmanager
def open_select(database: Path) -> Iterator[None]:
    with contextlib.closing(sqlite3.connect(database, timeout=GIVE_UP)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM sqlite_master").fetchall()
        yield


def play_round(setting: Setting, cgroup: Path, folder: Path) -> None:
    """With an agent of its own, so that no backlog is left for the next."""
    flags = ["--enforce", "--config", str(folder / "agent.yaml")]
    with contextlib.ExitStack() as stack:
        agent = stack.enter_context(RunningAgent(cgroup, folder / "baselines", *flags))
        if setting.locks_store:
            stack.enter_context(open_select(folder / "state/alerts.db"))
        inputs = []
        for number in range(setting.neighbours):
            own = stack.enter_context(child_cgroup(cgroup, f"neighbour-{number}"))
            inputs.append(stack.enter_context(neighbour(own, folder / "large.fatbin")))
        # Together, or the first would fill the ring, and the last would cost the agent nothing.
        for descriptor in inputs:
            os.write(descriptor, b"\n")
        # Long enough for the neighbours' backlog to build up.
        time.sleep(3 if setting.neighbours else 0)
        own = stack.enter_context(child_cgroup(cgroup, "offenders"))
        lines = run(inside(own, client(OFFENDERS, folder / "small.fatbin"))).splitlines()
    for took, status in map(str.split, lines):
        setting.times.append(float(took))
        setting.counts["not killed"] += int(status) != -signal.SIGKILL
    loads = agent.events("load")
    if any(event["verdict"] != "unknown" for event in loads):
        raise RuntimeError("a module was not read in full, which would flatter the times")
    setting.counts["large modules judged"] += sum(event["workload"] != "bench" for event in loads)
    setting.counts["loads lost"] += sum(event["count"] for event in agent.events("lost"))


def measure(folder: Path) -> Iterator[Row]:
    large = with_opaque_entry(largest_module_of_nccl())
    (folder / "large.fatbin").write_bytes(large)
    (folder / "small.fatbin").write_bytes(with_opaque_entry(FOREIGN.read_bytes()))
    (folder / "baselines").mkdir()
    for name in ("bench", "lenient"):
        flags = ["--workload", name, "-o", str(folder / f"baselines/{name}.baseline")]
        run([PROGRAM, "scan", ROOT / "tests/fixtures/sm_90.fatbin", *flags])
    rules = [{"cgroup": "/*/neighbour-*", "workload": "lenient", "enforce": False}]
    (folder / "agent.yaml").write_text(json.dumps({"rules": rules}))

    beside = f"beside {NEIGHBOURS} cgroups that load {len(large) / 1e6:.0f} MB unlisted"
    settings = [
        Setting("alone"),
        Setting(beside, NEIGHBOURS),
        Setting(f"{beside}, with the store locked", NEIGHBOURS, locks_store=True),
    ]
    # They take turns, so that noise reaches all alike.
    with own_cgroup() as cgroup:
        for setting in settings * ROUNDS:
            play_round(setting, cgroup, folder)
    yield from (setting.row() for setting in settings)
