"""CuPy: kernels that NVRTC builds on first use, a raw kernel, a precompiled sort, and cuBLAS."""

import cupy
import numpy
from card import expect
from numpy.testing import assert_allclose

TRIPLE = """
extern "C" __global__ void triple(float* values) {
  values[blockIdx.x * blockDim.x + threadIdx.x] *= 3.0f;
}
"""


def run():
    host = numpy.random.default_rng(0).random((256, 256), dtype=numpy.float32)
    values = cupy.asarray(host)
    expect(assert_allclose, (cupy.tanh(values) + values).get(), numpy.tanh(host) + host, rtol=1e-4)
    expect(assert_allclose, values.sum(axis=0).get(), host.sum(axis=0), rtol=1e-3)
    expect(assert_allclose, (values @ values).get(), host @ host, rtol=1e-2)
    expect(assert_allclose, cupy.sort(values.ravel()).get(), numpy.sort(host.ravel()))

    cupy.RawKernel(TRIPLE, "triple")((256,), (256,), (values,))
    expect(assert_allclose, values.get(), host * 3, rtol=1e-5)
