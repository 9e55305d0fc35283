"""The numbers of `jax.random`, bit for bit, from a Threefry that XLA can fuse.

On a CPU, JAX compiles Threefry as a loop that passes over the whole array five times. Unrolled, it
is one pass, which compiles sooner too. Salmon, Moraes, Dror and Shaw (2011), "Parallel random
numbers: as easy as 1, 2, 3".
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)


def _is_threefry(key: Array) -> bool:
    return jax.random.key_impl(key) == "threefry2x32"


@jax.jit
def _threefry(words: Array, counter: Array) -> tuple[Array, Array]:
    """Threefry-2x32 with 20 rounds, of the block `(0, counter)`."""
    schedule = words[0], words[1], words[0] ^ words[1] ^ _PARITY
    x, y = schedule[0], schedule[1] + counter
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            x += y
            y = (y << rotation | y >> 32 - rotation) ^ x
        x, y = x + schedule[group % 3], y + schedule[(group + 1) % 3] + group
    return x, y


def fold_in(key: Array, count: Array) -> Array:
    """`jax.random.fold_in`, for a `uint32` count."""
    if not _is_threefry(key):
        return jax.random.fold_in(key, count)
    words = jnp.stack(_threefry(jax.random.key_data(key), count))
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _bits(key: Array, size: int, width: int) -> Array:
    by_counter = _is_threefry(key) and jax.config.jax_threefry_partitionable
    if not by_counter or width != 32 or jax.export.is_symbolic_dim(size) or size >= 2**32:
        return jax.random.bits(key, (size,), f"uint{width}")
    x, y = _threefry(jax.random.key_data(key), jnp.arange(size, dtype=jnp.uint32))
    return x ^ y


def bits(key: Array, size: int, width: int) -> Array:
    """`jax.random.bits`. The barrier keeps XLA from computing them again for each use."""
    return lax.optimization_barrier(_bits(key, size, width))


def normal(key: Array, size: int, dtype: jnp.dtype) -> Array:
    """`jax.random.normal`: `√2 erfinv(u)`, for a `u` that is uniform between -1 and 1."""
    info = jnp.finfo(dtype)
    steps = (_bits(key, size, info.bits) >> info.bits - info.nmant).astype(f"int{info.bits}")
    u = steps.astype(dtype) * (2 * info.eps) - (1 - info.epsneg)
    return lax.optimization_barrier(math.sqrt(2) * lax.erf_inv(u))
