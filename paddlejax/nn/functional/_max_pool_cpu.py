"""Max pooling with a dense gradient. On a CPU, XLA's own scatters one value at a time."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax.nn.functional._windows import Windows

_MAX_TAPS = 25  # The program grows with the window.


def serves(windows: Windows, dtype: np.dtype) -> bool:
    return math.prod(windows.kernel) <= _MAX_TAPS and jnp.issubdtype(dtype, jnp.floating)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def max_pool(x: jax.Array, windows: Windows) -> jax.Array:
    return functools.reduce(jnp.maximum, windows.taps(x, -jnp.inf))


@max_pool.defjvp
def _max_pool_jvp(
    windows: Windows, primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    y = max_pool(primals[0], windows)
    winner = jnp.zeros_like(y, jnp.int8)
    for position, tap in reversed(list(enumerate(windows.taps(primals[0], jnp.nan)))):
        winner = jnp.where(tap == y, position, winner)
    picks = [
        jnp.where(winner == position, tap, 0)
        for position, tap in enumerate(windows.taps(tangents[0], 0))
    ]
    return y, functools.reduce(jnp.add, picks)
