"""The product in the kernels of `cpu.cc`, which read float32 and bfloat16 values as they are."""

import jax
import jax.numpy as jnp

from kernels_pallas._dtypes import widened
from kernels_pallas._runtime.native import library


def product(x: jax.Array, values: jax.Array, positions: jax.Array, *, interpret: bool) -> jax.Array:
    values = values if values.dtype == jnp.bfloat16 else widened(values)
    shape = len(x), values.shape[2]
    return library.call("sparse_matmul", [shape], widened(x), values, positions)[0]
