"""The environment of one run of a workload."""

import os
from pathlib import Path

CACHE_VARIABLES = (
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "VLLM_CACHE_ROOT",
)

# The user's own values win.
DEFAULTS = {
    # Several runs share the card and the cores.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TORCHINDUCTOR_COMPILE_THREADS": "4",
    "OMP_NUM_THREADS": "2",
    # XLA's autotuner picks kernels by timing them, so two runs would really load different code.
    "XLA_FLAGS": "--xla_gpu_autotune_level=0",
    "PYTHONUNBUFFERED": "1",
    # Nothing is fetched, and nothing is reported to anyone.
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_NO_USAGE_STATS": "1",
}


def with_caches_in(folder: Path) -> dict[str, str]:
    environment = DEFAULTS | dict(os.environ)
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    # The findings that the check provokes do not belong among the host's alerts.
    environment["CUWARDEN_STATE"] = str(folder / "alerts")
    for variable in CACHE_VARIABLES:
        cache = folder / variable.lower()
        cache.mkdir(parents=True, exist_ok=True)
        environment[variable] = str(cache)
    return environment


def describe() -> str:
    return " ".join(f"{name}={os.getenv(name, value)}" for name, value in DEFAULTS.items())
