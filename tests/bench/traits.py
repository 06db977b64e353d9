"""How many ordinary kernels have mining traits."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measure import INPUTS, PROGRAM, Row
from scans import ENVIRONMENT, LIBTORCH

LIMIT = 0.0005
# The thresholds were set on these, and on libtorch 2.10.
TUNED_ON = ("libcurand.", "libcublas.", "libcusparse.", "libnccl.")


def libraries(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("lib*.so*") if not file.is_symlink())


def count(library: Path) -> tuple[int, int]:
    """Marked kernels and all kernels. Each counts once in its module, whatever the images."""
    marked = kernels = 0
    command: list[str | Path] = [PROGRAM, "inspect", "--json", "--kernels", library]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        for module in map(json.loads, process.stdout):
            kernels += len({k["name"] for image in module["images"] for k in image["kernels"]})
            marked += len({trait["kernel"] for trait in module.get("mining_traits", [])})
        complaint = process.stderr.read().decode()
    if process.returncode != 0 and "it holds no GPU code" not in complaint:
        raise RuntimeError(complaint)
    return marked, kernels


def share(what: str, files: list[Path]) -> Row:
    counts = {file.name: count(file) for file in files}
    marked, kernels = map(sum, zip(*counts.values(), strict=True))
    where = "".join(f"; {some} in {name}" for name, (some, _) in counts.items() if some)
    measured = f"{marked} of {kernels:,} kernels, {marked / kernels:.3%}{where}"
    return Row(what, measured, f"{LIMIT:.2%}", marked <= LIMIT * kernels)


def measure(_folder: Path) -> Iterator[Row]:
    (packages,) = ENVIRONMENT.glob("lib/*/site-packages")
    nvidia, old = libraries(packages / "nvidia"), libraries(INPUTS / "cuda-11.8/lib")
    tuned = [file for file in nvidia if file.name.startswith(TUNED_ON)]
    tuned += [file for file in old if file.name.startswith("libcurand.")]
    yield share("the rest of CUDA 13 and cuDNN", [file for file in nvidia if file not in tuned])
    yield share("the rest of CUDA 11.8", [file for file in old if file not in tuned])
    yield share("PyTorch 2.11", libraries(packages / "torch"))
    yield share("the libraries that the rules were tuned on", [LIBTORCH, *tuned])
