"""A variational autoencoder gives each handwritten digit a code of six choices among eight.

A discrete draw has no gradient, so training passes Gumbel-softmax draws to the decoder, at a
falling temperature (Jang, Gu and Poole, 2017). The held-out bound is that of the true, one-hot
code. The digits are the UCI set by E. Alpaydin and C. Kaynak, from scikit-learn.
"""

import argparse
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from sklearn.datasets import load_digits

from paddlejax.distribution import (
    Bernoulli,
    OneHotCategorical,
    RelaxedOneHotCategorical,
    kl_divergence,
)

Params = dict[str, Array]
PIXELS, CHOICES, CLASSES = 64, 6, 8
TX = optax.adam(0.02)


def bound(params: Params, images: Array, key: Array, temperature: Array | None = None) -> Array:
    """The mean evidence lower bound, of relaxed codes if there is a temperature."""
    logits = jnp.einsum("bp,pcn->bcn", images - 0.5, params["encoder"]) + params["code_bias"]
    posterior = OneHotCategorical(logits=logits)
    if temperature is None:
        codes = posterior.sample(key)
    else:
        codes = RelaxedOneHotCategorical(temperature, logits=logits).rsample(key)
    pixels = jnp.einsum("bcn,cnp->bp", codes, params["decoder"]) + params["pixel_bias"]
    cost = kl_divergence(posterior, OneHotCategorical(logits=np.zeros(CLASSES)))
    return (Bernoulli(logits=pixels).log_prob(images).sum(-1) - cost.sum(-1)).mean()


@jax.jit
def step(params: Params, state: optax.OptState, images: Array, number: int, heat: float) -> tuple:
    gradient = jax.grad(lambda params: -bound(params, images, jax.random.key(number), heat))
    updates, state = TX.update(gradient(params), state)
    return optax.apply_updates(params, updates), state


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    steps = parser.parse_args(argv).steps

    random = np.random.default_rng(0)
    images = random.permutation(load_digits().data > 8).astype(np.float32)
    train, held_out = images[:1500], images[1500:]
    rates = (train.sum(0) + 1) / (len(train) + 2)
    params = {
        "encoder": random.normal(0, 0.1, (PIXELS, CHOICES, CLASSES)),
        "code_bias": np.zeros((CHOICES, CLASSES)),
        "decoder": random.normal(0, 0.1, (CHOICES, CLASSES, PIXELS)),
        "pixel_bias": np.log(rates / (1 - rates)),
    }
    state = TX.init(params)
    for number, heat in enumerate(np.geomspace(1, 0.2, steps).tolist()):
        params, state = step(params, state, random.choice(train, 128), number, heat)

    alone = Bernoulli(rates).log_prob(held_out).sum(-1).mean()
    print(f"nats an image, with independent pixels: {-alone:.2f}")
    print(
        f"nats an image, with the code: {-jax.jit(bound)(params, held_out, jax.random.key(0)):.2f}"
    )


if __name__ == "__main__":
    main()
