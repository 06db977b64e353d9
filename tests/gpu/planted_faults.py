"""A workload for testing the GPU check itself. The name of its file chooses a fault to plant."""

import ctypes
import os
import subprocess
import time
from pathlib import Path

import foreign
from cuda_driver import call, first_device

FAULT = Path(__file__).stem
MODULES = Path(os.environ["PLANTED_MODULES"])


def past_the_sensor():
    """cuModuleLoadData at its real address, which the file's own symbol table gives."""
    mapping = next(line for line in open("/proc/self/maps") if "/libcuda.so" in line)  # noqa: SIM115
    symbols = subprocess.check_output(["nm", "-D", mapping.split()[-1]], text=True).splitlines()
    offset = next(line.split()[0] for line in symbols if line.endswith(" cuModuleLoadData"))
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p)
    return signature(int(mapping.partition("-")[0], 16) + int(offset, 16))


def load(content, function=None):
    module = ctypes.c_void_p()
    function = function or ctypes.CDLL("libcuda.so.1").cuModuleLoadData
    assert function(ctypes.byref(module), content) == (0 if FAULT != "silent" else 201)


def run():
    context, device = ctypes.c_void_p(), first_device()
    if FAULT == "crashing":
        raise RuntimeError("planted crash")
    if FAULT == "hanging":
        time.sleep(600)
    # Without a context the driver takes no module, so CUPTI announces none.
    if FAULT != "silent":
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        call("cuCtxSetCurrent", context)
    ptx = (MODULES / "jit.ptx").read_bytes()
    load((MODULES / "shipped/common.cubin").read_bytes())
    load(ptx)
    if FAULT == "leaky":
        for name in ("hidden.cubin", "common-twin.cubin", "jit-twin.cubin"):
            load((MODULES / name).read_bytes(), past_the_sensor())
    if FAULT == "infected":
        foreign.inject()
    if FAULT == "unstable":
        # Like a compiler that puts its cache folder into the code.
        cache = os.environ["TRITON_CACHE_DIR"].encode()
        load(ptx.replace(b"jit_kernel", b"moody_" + cache.hex().encode()))


def run_unlearned():
    load((MODULES / "shipped/rare.cubin").read_bytes())
