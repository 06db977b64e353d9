"""What cuwarden costs a real job: PyTorch on a simulated H100, loading all of its modules."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from measure import DRIVER, INPUTS, PROGRAM, ROOT, Command, Row, run, seconds
from running_agent import RunningAgent, inside, own_cgroup

ROUNDS = 8
FRAMEWORKS = INPUTS / "frameworks"
ON_CARD: Command = [
    *("unshare", "--net", ROOT / "tests/simulated-gpu/run", "--card", "h100"),
    *("--driver", DRIVER.parent, "--", "env", "CUDA_MODULE_LOADING=EAGER"),
]
# The product in bf16 is built at run time, so a generator's digest is needed too.
CODE = "import torch; x = torch.ones(64, 64).cuda(); x @ x; y = x.bfloat16(); (y @ y).sum().item()"
JOB: Command = [FRAMEWORKS / "bin/python", "-c", CODE]


def row(what: str, times: list[float], alone: list[float], target: float) -> Row:
    ratios = sorted(time / plain for time, plain in zip(times, alone, strict=True))
    ratio = statistics.median(ratios)
    spread = f"{ratios[len(ratios) // 4]:.2f} to {ratios[-1 - len(ratios) // 4]:.2f}"
    measured = f"{ratio:.3f} × {statistics.median(alone):.1f} s; quartiles {spread}"
    return Row(f"the job {what}", measured, f"{target:.2f} ×", ratio <= target)


def measure(folder: Path) -> Iterator[Row]:
    baseline = folder / "baselines/bench.baseline"
    baseline.parent.mkdir()
    run([PROGRAM, "scan", FRAMEWORKS, "--workload", "bench", "-o", baseline])
    watch: Command = [
        *(*ON_CARD, PROGRAM, "run", "--baseline", baseline),
        *("--state", folder / "alerts", "--error-exitcode", "9"),
    ]
    ways: dict[str, Command] = {
        "alone": [*ON_CARD, *JOB],
        "run": [*watch, "--", *JOB],
        "enforce": [*watch, "--enforce", "--", *JOB],
    }
    names = [*ways, "agent"]
    times: dict[str, list[float]] = {name: [] for name in names}
    run(ways["run"])
    with own_cgroup() as cgroup:
        for turn in range(ROUNDS):
            # A run leaves the machine's memory in another state, so none is always first.
            for name in names[turn % 4 :] + names[: turn % 4]:
                if name in ways:
                    times[name].append(seconds(ways[name]))
                    continue
                # A new agent each time, which has hashed nothing yet.
                with RunningAgent(cgroup, baseline.parent, "--enforce") as agent:
                    times[name].append(seconds(inside(cgroup, ways["alone"])))
    loads = agent.events("load")
    size = sum(event["module"]["size"] for event in loads)
    unchecked = len(agent.events("lost") + agent.events("uncovered"))
    yield Row(
        "its loads", f"{len(loads)}, of {size / 1e6:.0f} MB", "none unchecked", unchecked == 0
    )
    yield row("under `run`", times["run"], times["alone"], 1.05)
    yield row("under `run --enforce`", times["enforce"], times["alone"], 1.10)
    yield row("under the agent", times["agent"], times["alone"], 1.02)
