"""JAX: a small network, trained by a step that XLA compiles."""

import jax
import jax.numpy as jnp
from card import expect, falls

PLATFORM = "gpu"


def loss_of(weights, inputs):
    hidden = jax.nn.gelu(inputs @ weights[0])
    return jnp.mean(jnp.square(hidden @ weights[1] - inputs))


@jax.jit
def step(weights, inputs):
    loss, gradients = jax.value_and_grad(loss_of)(weights, inputs)
    return jax.tree.map(lambda weight, slope: weight - 0.1 * slope, weights, gradients), loss


def run(rows=128):
    assert jax.default_backend() == PLATFORM, "this JAX has no CUDA plugin"
    keys = jax.random.split(jax.random.key(0), 3)
    weights = [0.05 * jax.random.normal(keys[i], (256, 256)) for i in range(2)]
    inputs = jax.random.normal(keys[2], (rows, 256))
    losses = []
    for _ in range(30):
        weights, loss = step(weights, inputs)
        losses.append(float(loss))
    expect(falls, losses)


def run_unlearned():
    run(rows=77)
