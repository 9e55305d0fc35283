"""A grouped convolution as a sum of shifted slices, which XLA fuses into one pass on a CPU."""

import math

import jax
import jax.numpy as jnp

from kernels_pallas._dtypes import widened
from kernels_pallas._windows import Windows

_MAX_TERMS = 49  # The program grows with them.


def pays(weight_shape: tuple[int, ...]) -> bool:
    return weight_shape[1] <= 4 and math.prod(weight_shape[1:]) <= _MAX_TERMS


def output(x: jax.Array, weight: jax.Array, windows: Windows, groups: int) -> jax.Array:
    outputs, inputs = weight.shape[:2]
    filters = widened(weight).reshape(outputs, inputs, -1).transpose(1, 2, 0)
    terms: list[jax.Array] = []
    for channel in range(inputs):
        own = jnp.repeat(widened(x)[..., channel::inputs], outputs // groups, -1)
        terms += map(jnp.multiply, windows.taps(own, 0), filters[channel])
    return sum(terms[1:], terms[0]).astype(x.dtype)
