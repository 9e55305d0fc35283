"""XLA's own average pooling."""

import functools

import jax
import numpy as np

from kernels_pallas._dtypes import widened
from kernels_pallas._windows import Windows

# For each axis, a factor for each window along it, or one for all. A divisor is their product.
Divisors = tuple[tuple[float, ...], ...]


def average_pool(x: jax.Array, *, windows: Windows, divisors: Divisors) -> jax.Array:
    total = windows.reduce(widened(x), 0.0, jax.lax.add)
    products = functools.reduce(np.multiply.outer, map(np.array, divisors))
    return total / products[..., None].astype(total.dtype)
