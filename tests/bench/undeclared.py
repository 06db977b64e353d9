"""What the examination of undeclared code costs a job, against the same job with a baseline."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from job import FRAMEWORKS, JOB, ON_CARD
from measure import PROGRAM, Command, Row, run, seconds
from running_agent import RunningAgent, inside, own_cgroup

ROUNDS = 4
# The second is not compared. It follows a longer pause, for the first one's examination, and a job
# on a virtual machine is slower after a pause.
STARTS = 3
WAYS: dict[str, Command] = {
    "PyTorch": [*ON_CARD, "CUDA_MODULE_LOADING=LAZY", *JOB],
    "PyTorch that loads all its modules": [*ON_CARD, *JOB],
}


def row(what: str, times: list[float], declared: list[float]) -> Row:
    ratios = sorted(time / plain for time, plain in zip(times, declared, strict=True))
    ratio = statistics.median(ratios)
    measured = (
        f"{ratio:.2f} × {statistics.median(declared):.1f} s; {ratios[0]:.2f} to {ratios[-1]:.2f}"
    )
    return Row(what, measured, "1.00 ×", round(ratio, 2) <= 1)


def measure(folder: Path) -> Iterator[Row]:
    with_baseline, without = folder / "declared/baselines", folder / "undeclared/baselines"
    for baselines in (with_baseline, without):
        baselines.mkdir(parents=True)
    run([PROGRAM, "scan", FRAMEWORKS, "--workload", "bench", "-o", with_baseline / "bench"])
    with own_cgroup() as cgroup:
        for name, job in WAYS.items():
            run(job)
            times: dict[tuple[Path, int], list[float]] = {}
            parsed = unchecked = 0
            for turn in range(ROUNDS):
                for baselines in (with_baseline, without)[:: 1 if turn % 2 else -1]:
                    with RunningAgent(cgroup, baselines) as agent:
                        for start in range(STARTS):
                            took = seconds(inside(cgroup, job))
                            times.setdefault((baselines, start), []).append(took)
                            agent.wait_until_idle()
                        read = agent.metric("cuwarden_modules_read_total")
                    if baselines == without:
                        events, parsed = agent.events("undeclared"), max(parsed, read)
                        unchecked += len(agent.events("lost"))
                        unchecked += sum(not event["examined"] for event in events)
            distinct = len({event["module"]["digest"] for event in events})
            yield Row(
                f"{name}, {STARTS} times",
                f"{len(events)} loads of {distinct} modules, {parsed} read, {unchecked} unchecked",
                "each once",
                parsed <= distinct and unchecked == 0,
            )
            for start, words in [(0, "the first on its node"), (STARTS - 1, "a later one")]:
                yield row(f"{name}, {words}", times[without, start], times[with_baseline, start])
