"""Finds the CUDA toolkit of the nvcc on PATH. As a script it prints that folder, if any."""

import os
import re
import shutil
import subprocess
from pathlib import Path


def toolkit_of_nvcc() -> Path | None:
    """Asks nvcc, since the one on PATH may be a script that runs the real one."""
    nvcc = shutil.which("nvcc")
    if not nvcc:
        return None
    program = Path(nvcc).resolve()
    command = [str(program), "--dryrun", "-E", "-x", "cu", os.devnull]
    plan = subprocess.run(command, capture_output=True, text=True).stderr
    named = re.search(r"^#\$ _HERE_=(.+)", plan, re.MULTILINE)
    # Without a host compiler it names no folder, and a distribution may keep the tools apart.
    if named and Path(named[1], "ptxas").exists():
        return Path(named[1]).parent
    return program.parents[1]


if __name__ == "__main__":
    print(toolkit_of_nvcc() or "")
