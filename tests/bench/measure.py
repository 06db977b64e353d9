"""Times commands side by side, and prints each figure beside its target."""

import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CUWARDEN_BUILD", ROOT / "build")).resolve()
INPUTS = Path(os.environ.get("CUWARDEN_INPUTS", Path.home() / ".cache/cuwarden"))
PROGRAM = BUILD / "cuwarden"
DRIVER = INPUTS / "driver-590/cuda-compat/libcuda.so.1"

Command = Sequence[str | Path]


@dataclass
class Row:
    what: str
    measured: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        outcome = {None: "", True: "met", False: "MISSED"}[self.met]
        return f"| {self.what} | {self.measured} | {self.target} | {outcome} |"


def latency(what: str, samples: list[float]) -> Row:
    median, worst = statistics.median(samples), statistics.quantiles(samples, n=100)[98]
    text = f"{1000 * worst:.1f} ms at the 99th percentile, median {1000 * median:.1f} ms"
    text += f", slowest {1000 * max(samples):.0f} ms"
    return Row(what, text, "100 ms", worst <= 0.1)


def run(command: Command, statuses: Sequence[int] = (0,), cwd: Path | None = None) -> str:
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)
    if done.returncode not in statuses:
        raise RuntimeError(f"{command[:3]} exited with {done.returncode}: {done.stderr[-2000:]}")
    return done.stdout


def seconds(command: Command, cwd: Path | None = None) -> float:
    start = time.perf_counter()
    subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=cwd, check=True
    )
    return time.perf_counter() - start


def side_by_side(commands: Sequence[Command], rounds: int) -> list[float]:
    """The median wall time of each command. They take turns, so that noise reaches all alike."""
    samples = [[seconds(command) for command in commands] for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*samples, strict=True)]


def peak_memory(command: Command) -> int:
    """The most bytes in use that are not file cache, sampled every 5 ms."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            used = [
                int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssShmem"))
            ]
            peak = max(peak, sum(used) * 1024)
            time.sleep(0.005)
    if process.returncode != 0:
        raise RuntimeError(f"{command[:3]} exited with {process.returncode}")
    return peak
