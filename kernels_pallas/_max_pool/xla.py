"""XLA's own max pooling."""

import jax
import jax.numpy as jnp
import numpy as np

from kernels_pallas._windows import Windows


def max_pool(x: jax.Array, windows: Windows) -> jax.Array:
    return windows.reduce(x, lowest(x.dtype), jax.lax.max)


def lowest(dtype: np.dtype) -> np.ndarray:
    """The identity of `max`."""
    return np.array(-np.inf if jnp.issubdtype(dtype, jnp.floating) else jnp.iinfo(dtype).min, dtype)
