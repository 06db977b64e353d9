"""Adds a foreign kernel to the running process, as injected code would."""

from ctypes import addressof, byref, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

from card import COMPUTES
from cuda_driver import DriverError, call, first_device

NOT_PERMITTED = 800
MARK = 0x600DF00D


def inject() -> str:
    """Returns "ran" if the GPU executed the kernel, and "refused" if its load was not permitted."""
    context, module, kernel = c_void_p(), c_void_p(), c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(context), first_device())
    call("cuCtxSetCurrent", context)
    try:
        call("cuModuleLoadData", byref(module), Path(__file__).with_suffix(".ptx").read_bytes())
    except DriverError as error:
        if error.status == NOT_PERMITTED:
            return "refused"
        raise
    call("cuModuleGetFunction", byref(kernel), module, b"gpu_check_foreign_kernel")

    place, number, stored = c_uint64(), c_uint32(MARK), c_uint32()
    call("cuMemAlloc_v2", byref(place), c_size_t(4))
    arguments = (c_void_p * 2)(addressof(place), addressof(number))
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    call("cuCtxSynchronize")
    call("cuMemcpyDtoH_v2", byref(stored), place, c_size_t(4))
    if COMPUTES and stored.value != MARK:
        raise RuntimeError(f"the foreign kernel stored {stored.value:#x}")
    return "ran"
