"""The operation, and the choice of back end."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._layer_norm import cpu, xla
from kernels_pallas._runtime import dispatch

_SHORTEST_ROW = 32  # A shorter one spends its time summing across lanes.


def layer_norm(x: jax.Array, weight: jax.Array, bias: jax.Array, epsilon: ArrayLike) -> jax.Array:
    """Standardise each row of `x [..., length]`, then scale and shift it."""
    operands = x, weight, bias, jnp.asarray(epsilon, jnp.promote_types(x.dtype, jnp.float32))
    pays = dispatch.on_cpu(*operands) and x.shape[-1] >= _SHORTEST_ROW
    return (cpu if pays else xla).layer_norm(*operands).astype(x.dtype)
