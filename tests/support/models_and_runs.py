"""Models and training runs that take no program, or one, to make."""

import zlib

import jax
import jax.numpy as jnp
from flax import nnx

from tests.support import helpers


def filled(build, seed=0):
    """The model that `build()` makes, with normal values from NumPy in place of its own."""

    def values(path, leaf):
        if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return jax.random.key(seed)
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return jnp.zeros_like(leaf)
        own = zlib.crc32(jax.tree_util.keystr(path).encode())
        return jax.device_put(helpers.normal(*leaf.shape, seed=[seed, own]).astype(leaf.dtype))

    graph, state = nnx.split(nnx.eval_shape(build))
    return nnx.merge(graph, jax.tree.map_with_path(values, state))


def trajectory(tx, params, grads):
    """`helpers.trajectory` as one program, with its results on the host."""
    return jax.device_get(jax.jit(helpers.trajectory, static_argnums=0)(tx, params, grads))
