"""Stock PyTorch: one call into each of its libraries, a transformer and a convolutional network.

No value is checked.
"""

import random

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig

DEVICE = "cuda"
FLOATS = (torch.float32, torch.float16, torch.bfloat16)


def noise(*shape, **options):
    return torch.randn(*shape, device=DEVICE, **options)


def products(size):
    for dtype in FLOATS:
        width = 8 * size(16, 512)
        nn.Linear(width, 1024, device=DEVICE, dtype=dtype)(noise(size(1, 999), width, dtype=dtype))
        noise(8, size(2, 99), 64, dtype=dtype) @ noise(8, 64, 8 * size(1, 9), dtype=dtype)


def attention(size):
    for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION):
        with sdpa_kernel(backend):
            query = noise(2, 8, 64 * size(1, 6), 64, dtype=torch.half, requires_grad=True)
            mixed = functional.scaled_dot_product_attention(query, query, query, is_causal=True)
            mixed.sum().backward()


def other_libraries(size):
    nn.LSTM(64, 64).to(DEVICE)(noise(size(2, 9), 4, 64))[0].sum().backward()
    torch.fft.rfft(noise(4, 1024))
    torch.fft.fft2(noise(3, size(40, 99), 77))
    torch.linalg.qr(noise(64, 64))
    torch.eye(64).to_sparse_csr().to(DEVICE) @ noise(64, size(2, 99))
    noise(size(5000, 9000)).sort()
    values, graph = noise(64, 64), torch.cuda.CUDAGraph()
    values @ values
    with torch.cuda.graph(graph):
        (values @ values).tanh()
    graph.replay()


def operators_built_at_run_time(size):
    values = noise(size(2, 9), 64)
    torch.special.i1(values)
    values.prod(1)
    values.t().half().exp2()
    torch.complex(values, values).sin()
    torch.special.zeta(values, 2)
    # An outer product is written in Triton.
    values[:, :, None] @ values[:, None, :]


def transformer(size):
    for dtype, family in zip(FLOATS, (GPT2Config, GPT2Config, LlamaConfig), strict=True):
        heads = size(2, 6)
        config = family(
            vocab_size=size(500, 999),
            hidden_size=64 * heads,
            num_attention_heads=heads,
            num_hidden_layers=1,
            **{"bos_token_id": 0, "eos_token_id": 0},
            **({"intermediate_size": 512} if family is LlamaConfig else {}),
        )
        model = AutoModelForCausalLM.from_config(config).to(DEVICE, dtype)
        tokens = torch.zeros(size(1, 9), size(9, 99), dtype=torch.long).to(DEVICE)
        model(tokens, labels=tokens).loss.backward()
        torch.optim.AdamW(model.parameters()).step()
        # By hand, as `generate` decides when to stop by computed values.
        with torch.no_grad():
            step = model.eval()(tokens)
            for _ in range(3):
                step = model(step.logits[:, -1:].argmax(-1), cache=step.cache)


def convolutional_network(size):
    for dtype, layout in zip(
        FLOATS, (torch.contiguous_format, *[torch.channels_last] * 2), strict=True
    ):
        width, side = 32 * size(1, 3), size(16, 48)
        model = nn.Sequential(
            *(nn.Conv2d(32, width, 3), nn.BatchNorm2d(width), nn.ReLU()),
            *(nn.Conv2d(width, width, 3, groups=width), nn.MaxPool2d(2)),
        ).to(DEVICE, dtype, memory_format=layout)
        images = noise(size(2, 16), 32, side, side, dtype=dtype).contiguous(memory_format=layout)
        model(images).sum().backward()


def run(seed=0):
    size = random.Random(seed).randint
    for part in (
        products,
        attention,
        other_libraries,
        operators_built_at_run_time,
        transformer,
        convolutional_network,
    ):
        part(size)
        torch.cuda.synchronize()


def run_unlearned():
    run(seed=1)
