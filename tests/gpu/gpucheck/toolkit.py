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
    command = [os.path.realpath(nvcc), "--dryrun", "-E", "-x", "cu", os.devnull]
    plan = subprocess.run(command, capture_output=True, text=True).stderr
    programs = re.search(r"^#\$ _HERE_=(.+)", plan, re.MULTILINE)
    return Path(programs[1]).parent if programs else None


if __name__ == "__main__":
    print(toolkit_of_nvcc() or "")
