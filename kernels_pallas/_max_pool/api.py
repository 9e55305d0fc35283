"""The operation, and the choice of back end."""

import jax

from kernels_pallas._max_pool import cpu, plain
from kernels_pallas._runtime import dispatch
from kernels_pallas._windows import Windows


def max_pool(x: jax.Array, windows: Windows) -> jax.Array:
    """The maxima of the windows of `x [batch, *image, channels]`: `[batch, *output, channels]`.

    Of equal maxima, the first in row-major order gets the gradient.
    """
    if x.dtype == bool or not dispatch.on_cpu(x):
        return plain.max_pool(x, windows=windows)
    if windows.rank == 3:
        return cpu.max_pool_of_volumes(x, windows).astype(x.dtype)
    return cpu.max_pool(x, windows=windows).astype(x.dtype)
