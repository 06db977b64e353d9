"""A workload for the stand-in driver. The name of its file chooses a fault to plant."""

import ctypes
import os
import time
from pathlib import Path

import foreign
from cuda_driver import call

FAULT = Path(__file__).stem
MODULES = Path(os.environ["STANDIN_MODULES"])


def hand_over(module: bytes) -> None:
    call("cuModuleLoadData", ctypes.byref(ctypes.c_void_p()), module)


def announce(name: str) -> None:
    cubin = (MODULES / name).read_bytes()
    if FAULT != "silent":
        ctypes.CDLL("libcuda.so.1").standinAnnounce(cubin, ctypes.c_size_t(len(cubin)))


def load(name: str) -> None:
    hand_over((MODULES / name).read_bytes())
    announce(name)


def run() -> None:
    call("cuInit", 0)
    if FAULT == "crashing":
        raise RuntimeError("planted crash")
    if FAULT == "hanging":
        time.sleep(600)
    announce("internal.cubin")
    load("shipped/common.cubin")
    ptx = (MODULES / "jit.ptx").read_bytes()
    hand_over(ptx)
    announce("jit.cubin")
    if FAULT == "leaky":
        for name in ("hidden.cubin", "common-twin.cubin", "jit-twin.cubin"):
            announce(name)
    if FAULT == "rewritten":
        for name in ("mercury", "patched"):
            hand_over((MODULES / f"{name}.cubin").read_bytes())
        for name in ("mercury-older", "mercury-twin", "patched-twin"):
            announce(f"{name}.cubin")
    if FAULT == "infected":
        foreign.inject()
    if FAULT == "unstable":
        # Like a compiler that puts its cache folder into the code.
        cache = os.environ["TRITON_CACHE_DIR"].encode()
        hand_over(ptx.replace(b"jit_kernel", b"moody_" + cache.hex().encode()))


def run_unlearned() -> None:
    load("shipped/rare.cubin")
