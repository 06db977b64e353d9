"""What a stock PyTorch job does not do. Each gives whether its load was let through."""

import ctypes

import foreign
import torch
from client import patch, registered_wrappers
from torch.cuda import jiterator


def attempt(action):
    try:
        action()
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def foreign_kernel():
    return foreign.inject() == "ran"


def user_jiterator_kernel():
    """It has the name of one of PyTorch's own."""
    mine = jiterator._create_jit_fn("template <typename T> T lgamma_kernel(T a) { return a * 3; }")
    return attempt(lambda: mine(torch.ones(64, device="cuda")))


def flipped_bit_in_cublas():
    """One in each module, since cuBLAS chooses which to load next."""
    with open("/proc/self/maps") as maps:
        library = next(line.split()[-1] for line in maps if "/libcublas.so" in line)
    for wrapper in registered_wrappers(library):
        fatbin = ctypes.c_size_t.from_address(wrapper + 8).value
        patch(fatbin + 16 + ctypes.c_uint64.from_address(fatbin + 8).value // 2)
    values = torch.ones(64, dtype=torch.double).cuda()
    return attempt(lambda: values.dot(values))
