"""Resizing as a gather along each axis in turn."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from kernels_pallas._dtypes import widened
from kernels_pallas._resize.taps import Taps

_MOST_UNROLLED = 4  # XLA fuses a few taps better apart, but the program grows with them.


@functools.partial(jax.jit, static_argnames=("first", "sides"))
def resize(x: jax.Array, *, first: int, sides: tuple[Taps, ...]) -> jax.Array:
    y = widened(x)
    # What shrinks goes first. Of equals the last axis does, since its gather is the slowest.
    for axis, taps in sorted(enumerate(sides, first), key=lambda a: (_growth(a[1]), -a[0])):
        y = _along(y, axis, taps)
    return y.astype(x.dtype)


def _growth(taps: Taps) -> float:
    return taps.new_size / taps.size


def _along(x: jax.Array, axis: int, taps: Taps) -> jax.Array:
    if taps.only_repeats:  # A broadcast, which fuses with whatever reads it.
        return jnp.repeat(x, taps.new_size // taps.size, axis)
    if taps.only_copies:
        return jnp.take(x, taps.pixels, axis, mode="clip")
    pixels, weights = taps.padded()
    weights = np.expand_dims(weights, tuple(range(2, x.ndim - axis + 1))).astype(x.dtype)

    def weighed(pixels: np.ndarray, weights: np.ndarray) -> jax.Array:
        return jnp.where(weights == 0, 0, weights * jnp.take(x, pixels, axis, mode="clip"))

    if len(pixels) > _MOST_UNROLLED:
        return weighed(pixels, weights).sum(axis)
    return functools.reduce(jnp.add, map(weighed, pixels, weights))
