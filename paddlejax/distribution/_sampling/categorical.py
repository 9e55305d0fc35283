"""Categorical variates by inversion of a fixed-point cdf."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import Shape

_GOLDEN_STEP = 0x9E3779B9


def categorical(key: Array, shape: Shape, probs: Array) -> Array:
    """Draws for `shape`, which ends in the batch shape of the normalised `probs`.

    Inversion returns the least class whose cumulative weight exceeds a uniform variate, here by
    binary search. Devroye (1986), "Non-Uniform Random Variate Generation".

    A float32 cdf cannot see a class under 6e-8 that follows a likely one, so the weights are
    integers, whose sums are exact. They come from stochastic rounding, which is unbiased and leaves
    a masked class at 0:

        weight = floor(2³¹ p) + (frac(2³¹ p) > threshold)

    The thresholds are a golden-ratio Weyl sequence with a random start. Each is uniform, and a row
    needs only one random number for all of them.
    """
    *batch, classes = probs.shape
    row_key, draw_key = jax.random.split(key)
    dither, rotation = jax.random.bits(row_key, (2, *batch, 1), jnp.uint32)
    thresholds = dither + jnp.uint32(_GOLDEN_STEP) * jnp.arange(classes, dtype=jnp.uint32)
    shares = probs * 2.0**31
    whole = jnp.floor(shares)
    weights = whole.astype(jnp.uint32) + (
        shares - whole > thresholds.astype(probs.dtype) * 2.0**-32
    )
    cdf = jnp.cumsum(weights, -1, jnp.uint32)

    # The modulo bias favours the lowest values by a hair. A random rotation averages it out.
    total = cdf[..., -1]
    drawn = (
        jax.random.bits(draw_key, shape, jnp.uint32) % total + rotation[..., 0] % total
    ) % total
    table, start = cdf.ravel(), (jnp.arange(math.prod(batch)) * classes).reshape(batch)

    def halve(step: Array, passed: Array) -> Array:
        probe = jnp.minimum(passed + (1 << (depth - 1 - step)), classes)
        value = table.at[start + probe - 1].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        return jnp.where(value <= drawn, probe, passed).astype(jnp.int32)

    depth = (classes - 1).bit_length()
    return lax.fori_loop(0, depth, halve, jnp.zeros_like(drawn, jnp.int32))
