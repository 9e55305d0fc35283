"""The operation, and the choice of back end."""

import jax
import jax.numpy as jnp

from kernels_pallas._resize import cpu, xla
from kernels_pallas._resize.taps import Taps
from kernels_pallas._runtime import dispatch


def resize(x: jax.Array, first: int, sides: tuple[Taps, ...]) -> jax.Array:
    """Resize the one to three sides of `x`, which has its channels before them or after them.

    The sides begin at the axis `first`. `x` may hold integers if the taps only copy.
    """
    if jnp.issubdtype(x.dtype, jnp.floating) and dispatch.on_cpu(x):
        return cpu.resize(x, first, sides)
    return xla.resize(x, first=first, sides=sides)
