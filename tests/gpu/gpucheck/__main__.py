"""Exits with 0 if all that ran passed, 1 if a check failed, and 2 if it could not do as asked."""

import json
import os
import shutil
import signal
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from . import environment, report
from .bundle import Workload
from .commands import Commands
from .machine import Machine, probe
from .options import Options, parse
from .results import CheckError, Result
from .schedule import run_checks
from .trial import Trial

SHOWN_PER_WORKLOAD = 8
# Archives, because few files are easier to fetch from a borrowed machine.
KEPT_FOLDERS = ("logs", "samples")


def blank_result(workload: Workload, machine: Machine) -> Result:
    if workload.variable and not os.getenv(workload.variable):
        return Result(workload.name, f"{workload.variable} is not set")
    missing = [name for name in workload.packages if name not in machine.packages]
    return Result(workload.name, f"{missing[0]} is not installed" if missing else None)


def check(options: Options, machine: Machine, results: list[Result], scratch: Path) -> list[str]:
    commands = Commands(options.time_limit)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: commands.interrupt())
    trials = [
        Trial(workload, result, options.python, commands, scratch)
        for workload, result in zip(options.workloads, results, strict=True)
        if not result.skipped
    ]
    notes = run_checks(trials, options, machine) if trials else []
    if options.skipped_checks:
        notes.append("left out: " + ", ".join(options.skipped_checks))
    return [*notes, f"environment: {environment.describe()}"]


def main() -> int:
    options = parse()
    machine = probe(options)
    options.out.mkdir(parents=True, exist_ok=True)
    results = [blank_result(workload, machine) for workload in options.workloads]
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        for folder in KEPT_FOLDERS:
            Path(scratch, folder).mkdir()
        notes = check(options, machine, results, Path(scratch))
        print(report.render(machine, results, notes, SHOWN_PER_WORKLOAD), end="", flush=True)
        (options.out / "report.txt").write_text(report.render(machine, results, notes))
        rows = [asdict(result) | {"outcome": result.outcome} for result in results]
        whole = {"machine": asdict(machine), "notes": notes, "results": rows}
        (options.out / "report.json").write_text(json.dumps(whole, indent=1) + "\n")
        for folder in KEPT_FOLDERS:
            shutil.make_archive(str(options.out.absolute() / folder), "gztar", scratch, folder)
    print(f"The report, logs and events are in {options.out}")

    if any(result.failures for result in results):
        return 1
    skipped = [result.workload for result in results if result.skipped]
    if len(skipped) == len(results) or (skipped and options.all_required):
        raise CheckError(f"could not check {', '.join(skipped)}; see --python")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (CheckError, OSError) as error:
        print(f"gpu-check: {error}", file=sys.stderr)
        sys.exit(2)
