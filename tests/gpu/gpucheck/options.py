"""The command line."""

import argparse
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from .bundle import WORKLOADS, Workload

OPTIONAL_CHECKS = ("witness", "foreign", "recipe", "agent", "overhead")


@dataclass(frozen=True)
class Options:
    workloads: list[Workload]
    all_required: bool
    skipped_checks: list[str]
    out: Path
    python: str
    cupti: Path | None
    scan_paths: list[Path]
    jobs: int
    time_limit: int


def existing_path(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return int(text)


def workload_named(text: str) -> Workload:
    if text.endswith(".py"):
        return Workload(Path(text).stem, existing_path(text))
    for workload in WORKLOADS:
        if workload.name == text:
            return workload
    raise argparse.ArgumentTypeError(f"there is no workload {text}")


def parse() -> Options:
    names = ", ".join(workload.name for workload in WORKLOADS)
    # A workload keeps about two cores busy while it compiles.
    jobs = min(8, max(1, len(os.sched_getaffinity(0)) // 2))
    parser = argparse.ArgumentParser("gpu-check", description="Checks cuwarden on a real GPU.")
    add = parser.add_argument
    add("workloads", nargs="*", type=workload_named, metavar="WORKLOAD", help=f"{names} or FILE.py")
    add("--skip", action="append", default=[], choices=OPTIONAL_CHECKS, help="leave a check out")
    add("--out", type=Path, default="gpu-check-out", metavar="DIR", help="for report and logs")
    add("--python", default=sys.executable, help="the interpreter that has the frameworks")
    add("--cupti", type=existing_path, metavar="FILE", help="the libcupti for the witness")
    add("--scan", action="append", type=existing_path, metavar="PATH", help="scan this instead")
    add("--jobs", type=positive, default=jobs, metavar="N", help=f"runs at a time ({jobs})")
    add("--time-limit", type=positive, default=540, metavar="SECONDS", help="for all runs (540)")
    given = parser.parse_intermixed_args()
    if len({workload.name for workload in given.workloads}) != len(given.workloads):
        parser.error("two workloads have the same name")
    return Options(
        workloads=given.workloads or list(WORKLOADS),
        all_required=bool(given.workloads),
        skipped_checks=given.skip,
        out=given.out,
        python=given.python,
        cupti=given.cupti,
        scan_paths=given.scan or [],
        jobs=given.jobs,
        time_limit=given.time_limit,
    )
