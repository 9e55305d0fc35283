"""Summing rows as long as a vocabulary."""

import jax
from jax import lax

from kernels_pallas._runtime import sharding

_LONGEST_PLAIN_CPU_ROW = 2**15
_WINDOW = 4096


def row_sums(x: jax.Array) -> jax.Array:
    """`x.sum(-1)`. On a CPU, XLA sums a longer row of exponentials up to nine times slower."""
    length = x.shape[-1]
    is_long = not jax.export.is_symbolic_dim(x.size) and length > _LONGEST_PLAIN_CPU_ROW
    if not (is_long and sharding.on_one_device(x)):
        return x.sum(-1)

    def by_windows(x: jax.Array) -> jax.Array:
        window = (1,) * (x.ndim - 1) + (_WINDOW,)
        padding = [(0, 0)] * (x.ndim - 1) + [(0, -length % _WINDOW)]
        parts = lax.reduce_window(x, 0.0, lax.add, window, window, padding)
        return lax.optimization_barrier(parts).sum(-1)  # Fused, the two are as slow again.

    return lax.platform_dependent(x, cpu=by_windows, default=lambda x: x.sum(-1))
