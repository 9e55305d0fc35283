"""Plain variates. They are drawn flat, which compiles and runs faster than a shape of many axes."""

import math

import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import Shape
from paddlejax.distribution._sampling import threefry
from paddlejax.distribution._special.split import Split


def uniform(key: Array, shape: Shape, dtype: jnp.dtype) -> Split:
    """A uniform variate and its complement, neither of them 0.

    One random bit says which is the lesser. The others are an integer `i`, and the lesser is
    `(i + 1/2) / 2^bits`, so in float32 both come as near to 0 as `2**-33`. The steps of
    `jax.random.uniform` are `2**-23`, and it returns 0 itself, so an event of probability 1e-20
    would occur once in eight million draws.
    """
    width = jnp.finfo(dtype).bits
    bits = threefry.bits(key, math.prod(shape), width).reshape(shape)
    lesser = ((bits >> 1).astype(f"int{width}").astype(dtype) + 0.5) * 2.0**-width
    return Split.of(lesser).flipped(bits & 1 == 1)


def normal(key: Array, shape: Shape, dtype: jnp.dtype) -> Array:
    return threefry.normal(key, math.prod(shape), dtype).reshape(shape)


def exponential(key: Array, shape: Shape, dtype: jnp.dtype) -> Array:
    """`-ln U`, by inversion."""
    return -uniform(key, shape, dtype).log_p
