"""Classes by inverting an integer cdf."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import Shape

_GOLDEN_STEP = 0x9E3779B9


def categorical(key: Array, shape: Shape, probs: Array) -> Array:
    """Draws for `shape`, which ends in the batch shape of the normalised `probs`.

    A float32 cdf cannot see a class under 6e-8 that follows a likely one. So each class gets a
    whole number of 2**31 tickets, rounded up or down at random so that its expectation is exact.
    Integer sums lose nothing, and a masked class gets no ticket.
    """
    *batch, classes = probs.shape
    row_key, draw_key = jax.random.split(key)
    dither, rotation = jax.random.bits(row_key, (2, *batch, 1), jnp.uint32)
    thresholds = dither + jnp.uint32(_GOLDEN_STEP) * jnp.arange(classes, dtype=jnp.uint32)
    shares = probs * 2.0**31
    whole = jnp.floor(shares)
    tickets = whole.astype(jnp.uint32) + (
        shares - whole > thresholds.astype(probs.dtype) * 2.0**-32
    )
    cdf = jnp.cumsum(tickets, -1, jnp.uint32)

    # The remainder favours the first few tickets by a hair. The rotation makes those any tickets.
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
    return lax.fori_loop(0, depth, halve, jnp.zeros(shape, jnp.int32))
