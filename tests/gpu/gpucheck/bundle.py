"""What the bundle holds, wherever it has been moved."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CUWARDEN = ROOT / "cuwarden"
WITNESS = ROOT / "witness.so"
WORKLOAD_FOLDER = ROOT / "workloads"


@dataclass(frozen=True)
class Workload:
    name: str
    script: Path
    packages: tuple[str, ...] = ()


# The slowest comes first, so that it starts first.
WORKLOADS = (
    Workload("compile", WORKLOAD_FOLDER / "torch_compiled.py", ("torch", "triton")),
    Workload("torch", WORKLOAD_FOLDER / "torch_training.py", ("torch",)),
    Workload("jax", WORKLOAD_FOLDER / "jax_training.py", ("jax",)),
    Workload("triton", WORKLOAD_FOLDER / "triton_kernels.py", ("torch", "triton")),
    Workload("cupy", WORKLOAD_FOLDER / "cupy_arrays.py", ("cupy",)),
)
