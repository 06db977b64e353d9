"""Runs all the checks, side by side where that is harmless. One that fails stops no other."""

import os
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from . import agent, checks
from .bundle import CUWARDEN
from .commands import Commands
from .machine import Machine
from .options import Options
from .results import CheckError
from .trial import DECLARED_NAME, Arguments, Trial

Check = Callable[[Trial], None]

# What `scan` ends with when it wrote a baseline but could not read some file.
SCAN_INCOMPLETE = 2


def attempt(name: str, check: Check, trial: Trial, after: Future[None] | None = None) -> None:
    try:
        if after:
            after.result()
        trial.commands.require_time()
        check(trial)
    except CheckError as error:
        trial.result.failures.append(f"{name}: {error}")
    except Exception:
        trial.result.failures.append(f"{name}: the check itself broke:\n{traceback.format_exc()}")


def scan(paths: list[Path], commands: Commands, scratch: Path, notes: list[str]) -> Path:
    baseline = scratch / "scanned.baseline"
    command: Arguments = [CUWARDEN, "scan", *paths, "--workload", DECLARED_NAME, "-o", baseline]
    finished = commands.run(command, scratch / "logs" / "scan.log")
    if finished.status == SCAN_INCOMPLETE:
        # A few unreadable files among all of a machine's packages do not spoil the check.
        baseline = baseline.with_name(baseline.name + ".incomplete")
    if finished.status != SCAN_INCOMPLETE or not baseline.exists():
        finished.require_success()
    where = ", ".join(map(str, paths))
    notes.append(f"scan of {where}, in {finished.seconds:.0f} s:\n{finished.last_lines(1)}")
    return baseline


def run_checks(trials: list[Trial], options: Options, machine: Machine) -> list[str]:
    """Fills in each trial's result, and returns notes that concern them all."""
    notes: list[str] = []
    skipped = options.skipped_checks
    # The pool starts its tasks in order, so a task may wait for an earlier one.
    with ThreadPoolExecutor(options.jobs) as pool:
        later: dict[str, Check] = {"run": checks.run}
        if "recipe" not in skipped:
            named = [Path(os.environ[name]) for t in trials if (name := t.workload.variable)]
            paths = options.scan_paths or [*machine.library_folders(), *named]
            scanned = pool.submit(scan, paths, trials[0].commands, trials[0].scratch, notes)
            later["recipe"] = lambda trial: checks.recipe(trial, scanned.result())
        if "foreign" not in skipped:
            later |= {"foreign": checks.foreign, "enforce": checks.enforce}

        learning = [pool.submit(attempt, "learn", checks.learn, trial) for trial in trials]
        if "witness" not in skipped:
            cupti = options.cupti or machine.find_cupti()
            notes.append(f"CUPTI: {cupti or 'not found'}")
            witness = partial(checks.witness, driver=Path(machine.driver_library), cupti=cupti)
            for trial in trials:
                pool.submit(attempt, "witness", witness, trial)
        for name, check in later.items():
            for trial, learned in zip(trials, learning, strict=True):
                pool.submit(attempt, name, check, trial, learned)

    if "agent" not in skipped:
        with ThreadPoolExecutor(options.jobs) as pool:
            check = partial(agent.check, driver=machine.driver_library)
            for trial in trials:
                pool.submit(attempt, "agent", check, trial)
    if "overhead" not in skipped:
        for trial in trials:
            attempt("overhead", checks.overhead, trial)
    return notes
