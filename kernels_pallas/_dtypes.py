"""Computing on 16-bit arrays in float32."""

from typing import Any

import jax
import jax.numpy as jnp


def widened(tree: Any) -> Any:
    """Its floating-point arrays in at least float32."""

    def widen(x: jax.Array) -> jax.Array:
        is_float = jnp.issubdtype(x.dtype, jnp.floating)
        return x.astype(jnp.promote_types(x.dtype, jnp.float32)) if is_float else x

    return jax.tree.map(widen, tree)
