"""Resampling an axis, as a sparse matrix."""

import dataclasses
import functools
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax._core.checks import widen


@dataclasses.dataclass(frozen=True, eq=False)
class Taps:
    size: int
    pixels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, size: int, pixels: np.ndarray, weights: np.ndarray) -> "Taps":
        return cls(size, pixels, weights)


def resize(x: jax.Array, axes: Mapping[int, Taps]) -> jax.Array:
    dtype = x.dtype
    for axis, taps in axes.items():
        if taps.pixels.shape[1] == 1:
            x = jnp.take(x, taps.pixels[:, 0], axis, mode="clip")
            continue
        x = widen(x)
        shape = (-1,) + (1,) * (x.ndim - 1 - axis)
        terms = (
            jnp.take(x, p, axis, mode="clip") * w.reshape(shape).astype(x.dtype)
            for p, w in zip(taps.pixels.T, taps.weights.T, strict=True)
        )
        x = functools.reduce(jnp.add, terms)
    return x.astype(dtype)
