"""The GPU, the frameworks and the CUDA libraries that this machine has."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .bundle import WORKLOAD_FOLDER
from .options import Options
from .results import CheckError
from .toolkit import toolkit_of_nvcc


@dataclass(frozen=True)
class Machine:
    card: str
    arch: str
    driver: str
    cuda: str
    driver_library: str
    packages: dict[str, str]
    package_folders: list[str]

    def library_folders(self) -> list[Path]:
        """The Python environment, and the toolkit's libraries, which CuPy may use."""
        folders = {Path(folder) for folder in self.package_folders}
        if toolkit := find_toolkit():
            folders |= {(toolkit / name).resolve() for name in ("lib", "lib64")}
        return sorted(f for f in folders if f.is_dir() and folders.isdisjoint(f.parents))

    def find_cupti(self) -> Path | None:
        """Prefers the copy that the frameworks themselves load."""
        places = [(Path(folder), "nvidia/*/lib") for folder in self.package_folders]
        if toolkit := find_toolkit():
            places += [(toolkit, "lib*"), (toolkit, "extras/CUPTI/lib64")]
        for root, folder in places:
            if found := list(root.glob(f"{folder}/libcupti.so.[0-9][0-9]")):
                return max(found, key=lambda path: path.name)
        return None


def find_toolkit() -> Path | None:
    named = (os.getenv("CUDA_HOME"), os.getenv("CUDA_PATH"))
    for place in (*named, toolkit_of_nvcc(), "/usr/local/cuda"):
        # A distribution's toolkit may lie in /usr, and all of /usr/lib is too much to scan.
        if place and Path(place).is_dir() and Path(place) != Path("/usr"):
            return Path(place)
    return None


def probe(options: Options) -> Machine:
    packages = sorted({name for workload in options.workloads for name in workload.packages})
    command = [options.python, "-B", str(WORKLOAD_FOLDER / "probe.py"), *packages]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CheckError(f"cannot look for a GPU: {error}") from error
    if done.returncode != 0:
        raise CheckError(f"no usable NVIDIA GPU, so nothing was checked: {done.stderr.strip()}")
    return Machine(**json.loads(done.stdout.splitlines()[-1]))
