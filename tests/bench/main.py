"""Runs the named benchmarks, and prints a table. Exits with 1 if a target is missed."""

import sys
import tempfile
from pathlib import Path

import agent
import baselines
import explanations
import fleets
import job
import kills
import loads
import pods
import scans
import traits
import undeclared

BENCHMARKS = {
    "job": job.measure,
    "loads": loads.measure,
    "agent": agent.measure,
    "kill": kills.measure,
    "baselines": baselines.measure,
    "undeclared": undeclared.measure,
    "scans": scans.measure,
    "traits": traits.measure,
    "explain": explanations.measure,
    "pods": pods.measure,
    "fleet": fleets.measure,
}


def main(names: list[str]) -> int:
    missed = False
    print("| What | Measured | Target | |\n|---|---|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for row in BENCHMARKS[name](Path(folder)):
                print(row, flush=True)
                missed = missed or row.met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
