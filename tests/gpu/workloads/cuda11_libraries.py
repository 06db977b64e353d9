"""A CUDA 11 runtime, which loads through the driver's private table: cuRAND and cuBLAS."""

import os
from ctypes import CDLL, byref, c_float, c_size_t, c_void_p

from card import COMPUTES

COUNT = 4096
PSEUDO_RANDOM = 100


def succeed(status):
    assert status == 0, status


def run():
    folder = os.environ["CUDA11_LIBRARIES"]
    runtime, random, blas = (
        CDLL(f"{folder}/lib{name}") for name in ("cudart.so.11.0", "curand.so.10", "cublas.so.11")
    )
    values, generator, handle, total = c_void_p(), c_void_p(), c_void_p(), c_float()
    succeed(runtime.cudaMalloc(byref(values), c_size_t(4 * COUNT)))
    succeed(random.curandCreateGenerator(byref(generator), PSEUDO_RANDOM))
    succeed(random.curandGenerateUniform(generator, values, c_size_t(COUNT)))
    succeed(blas.cublasCreate_v2(byref(handle)))
    succeed(blas.cublasSasum_v2(handle, COUNT, values, 1, byref(total)))
    assert not COMPUTES or 0.4 < total.value / COUNT < 0.6, total
