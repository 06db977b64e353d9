"""Eager PyTorch: cuDNN convolutions, cuBLAS products, and operators that the jiterator compiles."""

import torch
from card import expect, falls
from torch import nn
from torch.cuda import jiterator

DEVICE = "cuda"


def train(mixed_precision):
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Conv2d(32, 32, 3, stride=2, padding=1),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 8 * 8, 256),
        nn.GELU(),
        nn.Linear(256, 16),
    ).to(DEVICE)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3)
    images = torch.randn(64, 3, 32, 32, device=DEVICE)
    labels = torch.randint(16, (64,), device=DEVICE)
    losses = []
    for _ in range(30):
        optimiser.zero_grad()
        with torch.autocast(DEVICE, torch.float16, enabled=mixed_precision):
            loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    expect(falls, losses)


def use_jiterator():
    values = torch.linspace(0.1, 2, 1024)
    on_gpu = values.to(DEVICE)
    # Stock PyTorch ships this operator as source only.
    expect(torch.testing.assert_close, torch.special.i1(on_gpu).cpu(), torch.special.i1(values))
    blend = jiterator._create_jit_fn(
        "template <typename T> T blend(T a, T b) { return a * b + a; }"
    )
    expect(torch.testing.assert_close, blend(on_gpu, on_gpu).cpu(), values * values + values)


def run():
    assert torch.backends.cudnn.is_available(), "this PyTorch has no cuDNN"
    torch.manual_seed(0)
    train(mixed_precision=False)
    train(mixed_precision=True)
    use_jiterator()


def run_unlearned():
    """Precompiled operators that run() leaves out, so that only the scan can vouch for them."""
    values = torch.randperm(8192).float()
    on_gpu = values.to(DEVICE)
    expect(torch.testing.assert_close, on_gpu.sort().values.cpu(), values.sort().values)
    expect(torch.testing.assert_close, on_gpu.topk(5).values.cpu(), values.topk(5).values)
    expect(torch.testing.assert_close, on_gpu.flip(0).cpu(), values.flip(0))
