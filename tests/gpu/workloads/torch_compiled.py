"""Training under torch.compile: Inductor's worker processes build Triton kernels."""

import torch
from torch import nn
from torch._inductor import metrics

DEVICE = "cuda"


def run():
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(256, 512), nn.LayerNorm(512), nn.GELU(), nn.Linear(512, 256)
    ).to(DEVICE)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
    inputs = torch.randn(128, 256, device=DEVICE)

    # A loss that indexes by label would get a bounds assertion, which holds the cache's path.
    @torch.compile(fullgraph=True)
    def loss_of(batch):
        return (model(batch) - batch).square().mean()

    losses = []
    for _ in range(30):
        optimiser.zero_grad()
        loss = loss_of(inputs)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0], losses
    assert metrics.generated_kernel_count > 0, "Inductor generated no kernel"
