"""Compiles a kernel as Inductor writes them: triton_asserts.py OUTPUT_FOLDER COUNTER ARCH..."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def add(left, right):
    return left + right


def lookup(table, indexes, target, count):
    offsets = tl.program_id(0) * 128 + tl.arange(0, 128)
    first = tl.load(indexes + offsets)
    tl.device_assert(first < count, "index out of bounds: first < count, which is a long message")
    second = tl.load(indexes + first)
    tl.device_assert(second < 20, "second < 20")
    tl.store(target + offsets, tl.reduce(tl.load(table + second), 0, add) * 2.0)


folder, counter, *archs = sys.argv[1:]
lookup.__name__ = lookup.__qualname__ = f"triton_poi_fused_index_{counter}"
kernel = triton.jit(lookup, repr=lambda _: lookup.__name__)
signature = {"table": "*fp32", "indexes": "*i32", "target": "*fp32", "count": "i32"}
for arch in archs:
    compiled = triton.compile(
        triton.compiler.ASTSource(kernel, signature),
        target=GPUTarget("cuda", int(arch.removeprefix("sm_")), 32),
        options={"debug": True, "sanitize_overflow": False},
    )
    Path(folder, f"{arch}.cubin").write_bytes(compiled.asm["cubin"])
    Path(folder, f"{arch}.ptx").write_text(compiled.asm["ptx"])
