"""Compiles a Triton kernel for the architecture given, and writes it beside this file."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def scaled_softmax(source, target, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    tl.store(
        target + offsets, tl.softmax(tl.load(source + offsets, mask=inside)) * 2.0, mask=inside
    )


signature = {"source": "*fp32", "target": "*fp32", "count": "i32", "BLOCK": "constexpr"}
kernel = triton.compile(
    triton.compiler.ASTSource(scaled_softmax, signature, {"BLOCK": 128}),
    target=GPUTarget("cuda", int(sys.argv[1]), 32),
)
Path(__file__).with_suffix(".cubin").write_bytes(kernel.asm["cubin"])
Path(__file__).with_suffix(".ptx").write_text(kernel.asm["ptx"])
