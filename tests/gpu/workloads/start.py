"""Runs one workload: a Python file with a function run()."""

import argparse
import faulthandler
import importlib
import sys
from pathlib import Path

import foreign


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path)
    parser.add_argument("--foreign", type=Path, help="add a foreign kernel; note its fate here")
    parser.add_argument("--unlearned", action="store_true", help="also call run_unlearned()")
    options = parser.parse_args()
    faulthandler.enable()

    sys.path.insert(0, str(options.workload.parent))
    workload = importlib.import_module(options.workload.stem)
    workload.run()
    if options.unlearned and hasattr(workload, "run_unlearned"):
        workload.run_unlearned()
    if options.foreign:
        options.foreign.write_text(foreign.inject())


if __name__ == "__main__":
    main()
