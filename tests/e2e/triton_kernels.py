"""Compiles the kernels of a small language model with Triton, into its cache.

triton_kernels.py ARCH [KERNEL...]
"""

import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.language.extra import libdevice

BLOCK = tl.constexpr(128)
TILE = tl.constexpr(32)
# An argument's name gives its type.
TYPES = {"n": "i32", "index": "*i32", "a": "*fp16", "b": "*fp16", "small": "*i8"}
KERNELS = {}


def kernel(function):
    KERNELS[function.__name__] = triton.jit(function)


@triton.jit
def row():
    return tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def tile(stride):
    return tl.arange(0, TILE)[:, None] * stride + tl.arange(0, TILE)[None, :]


@triton.jit(noinline=True)
def decayed(rate, step):
    return rate / tl.sqrt(step + 1.0)


@kernel
def add(x, y, n):
    inside = row() < n
    tl.store(y + row(), tl.load(x + row(), inside) + tl.load(y + row(), inside), inside)


@kernel
def softmax(x, y):
    tl.store(y + row(), tl.softmax(tl.load(x + row())))


@kernel
def layer_norm(x, y):
    centred = tl.load(x + row()) - tl.sum(tl.load(x + row())) / BLOCK
    tl.store(y + row(), centred * tl.rsqrt(tl.sum(centred * centred) / BLOCK + 1e-5))


@kernel
def rms_norm(a, x, n):
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        squares += libdevice.pow(tl.load(a + start + row()).to(tl.float32), 2.0)
    tl.store(x, tl.rsqrt(tl.sum(squares) / n + 1e-6))


@kernel
def gelu(x):
    value = tl.load(x + row())
    tl.store(x + row(), 0.5 * value * (1 + tl.erf(value * 0.70710678)))


@kernel
def swiglu(a, b):
    gate = tl.load(a + row()).to(tl.float32)
    tl.store(a + row(), gate * tl.sigmoid(gate) * tl.load(b + row()))


@kernel
def dropout(x, n):
    tl.store(x + row(), tl.where(tl.rand(n, row()) > 0.1, tl.load(x + row()) / 0.9, 0.0))


@kernel
def noise(x, n):
    tl.store(x + row(), tl.randn(n, row()))


@kernel
def matmul(a, b, x, n):
    total = tl.zeros([TILE, TILE], tl.float32)
    for k in range(0, n, TILE):
        total = tl.dot(tl.load(a + k + tile(n)), tl.load(b + k * n + tile(n)), total)
    tl.store(x + tile(n), total)


@kernel
def attention(a, b, x, n):
    scores = tl.dot(tl.load(a + tile(n)), tl.trans(tl.load(b + tile(n))))
    weights = tl.exp2(scores - tl.max(scores, 1)[:, None])
    mixed = tl.dot(weights.to(tl.float16), tl.load(b + TILE + tile(n)))
    tl.store(x + tile(n), mixed / tl.sum(weights, 1)[:, None])


@kernel
def rotary(x, y):
    angle, even, odd = tl.load(y + row()), tl.load(x + 2 * row()), tl.load(x + 2 * row() + 1)
    tl.store(x + 2 * row(), even * tl.cos(angle) - odd * tl.sin(angle))


@kernel
def embedding(index, x, y):
    tl.store(y + row(), tl.load(x + tl.load(index + row() // 16) * 16 + row() % 16))


@kernel
def scatter_add(index, x, y):
    tl.atomic_add(y + tl.load(index + row()), tl.load(x + row()))


@kernel
def cross_entropy(index, x, y):
    logits = tl.load(x + row())
    tl.store(y, tl.log(tl.sum(tl.exp(logits))) - tl.load(x + tl.load(index)))


@kernel
def argmax(index, x):
    tl.store(index, tl.argmax(tl.load(x + row()), 0))


@kernel
def cumulative_sum(x):
    tl.store(x + row(), tl.cumsum(tl.load(x + row()), 0))


@kernel
def sort(x):
    tl.store(x + tl.arange(0, TILE), tl.sort(tl.load(x + tl.arange(0, TILE))))


@kernel
def quantise(x, small):
    value = tl.load(x + row())
    tl.store(small + row(), libdevice.rint(127 * value / tl.max(tl.abs(value))).to(tl.int8))


@kernel
def count_tokens(index):
    tl.store(index + tl.arange(0, TILE), tl.histogram(tl.load(index + row()), TILE))


@kernel
def momentum_step(x, y, n):
    velocity = 0.9 * tl.load(y + row())
    tl.store(x + row(), tl.load(x + row()) - decayed(tl.load(y), n) * velocity)


if __name__ == "__main__":
    for name in sys.argv[2:] or KERNELS:
        signature = {each: TYPES.get(each, "*fp32") for each in KERNELS[name].arg_names}
        source = triton.compiler.ASTSource(KERNELS[name], signature)
        triton.compile(source, target=GPUTarget("cuda", int(sys.argv[1]), 32))
