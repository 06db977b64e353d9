"""Prints, as JSON, the GPU and which of the named packages this Python has."""

import contextlib
import ctypes
import json
import re
import site
import sys
from importlib import metadata, util
from pathlib import Path

from cuda_driver import DriverError, call, first_device

MAJOR_ATTRIBUTE, MINOR_ATTRIBUTE = 75, 76


def number_from(name: str, *arguments: object) -> int:
    number = ctypes.c_int()
    call(name, ctypes.byref(number), *arguments)
    return number.value


def describe_gpu() -> dict[str, object]:
    device = first_device()
    card = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", card, len(card), device)
    major = number_from("cuDeviceGetAttribute", MAJOR_ATTRIBUTE, device)
    minor = number_from("cuDeviceGetAttribute", MINOR_ATTRIBUTE, device)
    cuda = number_from("cuDriverGetVersion")
    library = re.findall(r"/.*/libcuda\.so.*", Path("/proc/self/maps").read_text())[0]
    return {
        "card": card.value.decode(),
        "arch": f"sm_{major}{minor}",
        "driver": driver_version(library),
        "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}",
        "driver_library": library,
    }


def driver_version(library: str) -> str:
    texts = [Path(library).name]
    with contextlib.suppress(OSError):
        texts.append(Path("/proc/driver/nvidia/version").read_text())
    found = re.search(r"\d{3,}\.\d+(\.\d+)?", " ".join(texts))
    return found[0] if found else "of unknown version"


def version_of(package: str) -> str:
    # CuPy's distribution has another name for each CUDA release.
    names = [package, *(f"{package}-cuda{major}x" for major in range(11, 16))]
    for name in names:
        with contextlib.suppress(metadata.PackageNotFoundError):
            return metadata.version(name)
    return "of unknown version"


def describe_python(packages: list[str]) -> dict[str, object]:
    folders = site.getsitepackages()
    versions = {}
    for package in packages:
        spec = util.find_spec(package)
        if spec and spec.origin:
            versions[package] = version_of(package)
            folders.append(str(Path(spec.origin).parents[1]))
    present = {str(Path(folder).resolve()) for folder in folders if Path(folder).is_dir()}
    return {"packages": versions, "package_folders": sorted(present)}


if __name__ == "__main__":
    try:
        print(json.dumps(describe_gpu() | describe_python(sys.argv[1:])))
    except (OSError, DriverError) as error:
        sys.exit(str(error))
