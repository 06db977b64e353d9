"""Training under torch.compile: Inductor's worker processes build Triton kernels."""

import torch
from card import expect, falls
from torch import nn

DEVICE = "cuda"


def train(rows, width):
    torch.manual_seed(0)
    layers = [nn.Linear(256, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout(0.1)]
    model = nn.Sequential(*layers, nn.Linear(width, 16)).to(DEVICE)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
    inputs, labels = torch.randn(rows, 256).to(DEVICE), torch.randint(16, (rows,)).to(DEVICE)

    # Indexing by label gets a bounds assertion, which holds the path of the cache.
    @torch.compile(fullgraph=True)
    def loss_of(batch):
        return nn.functional.cross_entropy(model(batch), labels)

    losses = []
    for _ in range(30):
        optimiser.zero_grad()
        loss = loss_of(inputs)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    expect(falls, losses)


def run():
    train(128, 512)


def run_unlearned():
    torch.compiler.reset()
    train(77, 320)
