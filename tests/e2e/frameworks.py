"""Real frameworks on a simulated card, with no network but loopback."""

import shutil
from collections import Counter

from harness import HERE, INPUTS, ROOT, Warden

ENVIRONMENT = INPUTS / "frameworks"
PYTHON = ENVIRONMENT / "bin/python"
WORKLOADS = ROOT / "tests/gpu/workloads"
CARDS = ["a100", "h100", "b200"]
OFFLINE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
CACHES = [
    "CUPY_CACHE_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
]


def site_packages():
    return next(ENVIRONMENT.glob("lib/*/site-packages"))


def on_card(folder, driver, card, baseline=None):
    warden = Warden(folder, driver, card)
    warden.env |= {
        "PYTHONPATH": f"{WORKLOADS}:{HERE}",
        "HF_HUB_OFFLINE": "1",
        "DO_NOT_TRACK": "1",
        "XLA_FLAGS": "--xla_gpu_autotune_level=0",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        # Starting Inductor's pool of workers takes longer than it saves.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    use_caches(warden, "first")
    if baseline:
        shutil.copy(baseline, warden.baseline)
    return warden


def use_caches(warden, name):
    for variable in CACHES:
        cache = warden.folder / "caches" / name / variable.lower()
        cache.mkdir(parents=True, exist_ok=True)
        warden.env[variable] = str(cache)


def job(code, *arguments):
    return [*OFFLINE, PYTHON, "-c", code, *arguments]


def findings(outcome):
    clean = ("known", "equivalent", "generated")
    return [event for event in outcome.events if event.get("verdict") not in clean]


def generated_by(outcome):
    """How many modules each kind of generator made, or else each library."""
    return Counter(
        event.get("generator_kind") or event["caller"].rpartition("/")[2].partition(".")[0]
        for event in outcome.loads
        if event["verdict"] == "generated"
    )
