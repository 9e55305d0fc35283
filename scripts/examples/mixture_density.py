"""A mixture density network learns a function that has up to three values at each input.

The data are Bishop's (1994): `x = y + 0.3 sin(2π y) + noise`, and the task is to tell `y` from `x`.
One normal must cover all the branches. A mixture of three gives each its own.
"""

import argparse
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from paddlejax.distribution import Categorical, MixtureSameFamily, Normal

Layers = list[tuple[Array, Array]]
HIDDEN = 32


def data(seed: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    y = random.uniform(0, 1, count)
    return y + 0.3 * np.sin(2 * np.pi * y) + random.normal(0, 0.03, count), y


def predict(layers: Layers, x: Array) -> MixtureSameFamily:
    """The distribution of `y`, with a member for each `x`."""
    (w1, b1), (w2, b2) = layers
    hidden = jnp.tanh((4 * x[..., None] - 2) @ w1 + b1)
    logits, loc, log_scale = jnp.split(hidden @ w2 + b2, 3, -1)
    return MixtureSameFamily(Categorical(logits), Normal(0.5 + loc, jnp.exp(log_scale - 2)))


@jax.jit
def loss(layers: Layers, x: Array, y: Array) -> Array:
    return -predict(layers, x).log_prob(y).mean()


def train(components: int, steps: int) -> Layers:
    random, tx = np.random.default_rng(0), optax.adam(optax.cosine_decay_schedule(0.01, steps))
    layers = [
        (random.normal(0, 1, (1, HIDDEN)), random.normal(0, 1, HIDDEN)),
        (random.normal(0, 0.02, (HIDDEN, 3 * components)), np.zeros(3 * components)),
    ]

    @jax.jit
    def step(layers: Layers, state: optax.OptState, x: Array, y: Array) -> tuple:
        updates, state = tx.update(jax.grad(loss)(layers, x, y), state)
        return optax.apply_updates(layers, updates), state

    state = tx.init(layers)
    for number in range(steps):
        layers, state = step(layers, state, *data(number + 1, 256))
    return layers


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--components", type=int, default=3)
    options = parser.parse_args(argv)

    layers, (x, y) = train(options.components, options.steps), data(0, 4000)
    print(f"held-out log likelihood: {-loss(layers, x, y):.3f}")
    middle = jax.jit(predict)(layers, 0.5)
    print("means at x = 0.5:", np.sort(middle.component_distribution.loc).round(2))


if __name__ == "__main__":
    main()
