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
    # What its recipe adds to a scan: learned code, or else the compilers that the scan names.
    learns: bool = True
    compiler: str | None = None
    variable: str | None = None  # It must be set, and names a folder that the scan reads too.


# The slowest comes first, so that it starts first.
WORKLOADS = (
    Workload("vllm", WORKLOAD_FOLDER / "vllm_start.py", ("vllm",), False, "Triton"),
    Workload(
        "compile", WORKLOAD_FOLDER / "torch_compiled.py", ("torch", "triton"), False, "Triton"
    ),
    Workload("stock", WORKLOAD_FOLDER / "torch_stock.py", ("torch", "transformers"), False),
    Workload("torch", WORKLOAD_FOLDER / "torch_training.py", ("torch",)),
    Workload("jax", WORKLOAD_FOLDER / "jax_training.py", ("jax",), False, "XLA"),
    Workload("triton", WORKLOAD_FOLDER / "user_triton.py", ("torch", "triton"), False, "Triton"),
    Workload("cupy", WORKLOAD_FOLDER / "cupy_arrays.py", ("cupy",)),
    Workload(
        "cuda11", WORKLOAD_FOLDER / "cuda11_libraries.py", (), False, None, "CUDA11_LIBRARIES"
    ),
)
