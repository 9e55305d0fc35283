"""The product in plain XLA, which makes the dense matrix again."""

import jax
import jax.numpy as jnp

from kernels_pallas._sparse_matmul.packing import unpacked


@jax.jit
def product(x: jax.Array, values: jax.Array, positions: jax.Array) -> jax.Array:
    dtype = jnp.result_type(x, values)
    weight = unpacked(values, positions)[: x.shape[-1]]
    sums = jnp.matmul(x, weight, preferred_element_type=jnp.promote_types(dtype, jnp.float32))
    return sums.astype(dtype)
