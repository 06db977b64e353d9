"""Triton kernels written by a user: a row softmax, and a product on the tensor cores."""

import torch
import triton
import triton.language as tl
from card import expect

DEVICE = "cuda"


@triton.jit
def softmax_rows(source, target, width: tl.constexpr):
    places = tl.program_id(0) * width + tl.arange(0, width)
    row = tl.load(source + places)
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(target + places, powers / tl.sum(powers, axis=0))


@triton.jit
def square_tile(source, target, side: tl.constexpr):
    places = tl.arange(0, side)[:, None] * side + tl.arange(0, side)[None, :]
    tile = tl.load(source + places)
    tl.store(target + places, tl.dot(tile, tile))


def run():
    torch.manual_seed(0)
    for width in (128, 1024):
        rows = torch.randn(64, width)
        result = torch.empty(64, width, device=DEVICE)
        softmax_rows[(64,)](rows.to(DEVICE), result, width)
        expect(torch.testing.assert_close, result.cpu(), rows.softmax(1), atol=1e-4, rtol=1e-3)

    tile = torch.randn(64, 64).half()
    result = torch.empty(64, 64, device=DEVICE)
    square_tile[(1,)](tile.to(DEVICE), result, 64)
    expect(
        torch.testing.assert_close, result.cpu(), tile.float() @ tile.float(), atol=1e-2, rtol=1e-2
    )


def run_unlearned():
    rows = torch.randn(8, 256).to(DEVICE)
    softmax_rows[(8,)](rows, rows, 256)
