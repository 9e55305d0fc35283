"""The operation, and the choice of back end."""

import jax

from kernels_pallas._average_pool import cpu, xla
from kernels_pallas._average_pool.xla import Divisors
from kernels_pallas._runtime import dispatch
from kernels_pallas._windows import Windows


def average_pool(x: jax.Array, windows: Windows, divisors: Divisors) -> jax.Array:
    """The sums of the windows of `x [batch, *image, channels]`, each over its divisor."""
    back_end = cpu if dispatch.on_cpu(x) else xla
    return back_end.average_pool(x, windows=windows, divisors=divisors).astype(x.dtype)
