"""Online softmax: a row's maximum `m` and its sum `d` of `exp(x - m)`, in one pass over its parts.

    m' = max(m, max(x))        d' = d * exp(m - m') + sum(exp(x - m'))

Milakov and Gimelshein, 2018, "Online normalizer calculation for softmax".
"""

import jax
import jax.numpy as jnp

# Where a running maximum starts. From -inf, its difference with a masked score would be NaN.
LOWEST = float(jnp.finfo(jnp.float32).min)

_Pair = tuple[jax.Array, jax.Array]


def add_block(maximum: jax.Array, sum_exp: jax.Array, x: jax.Array, axis: int = -1) -> _Pair:
    """Extend the two, which have size 1 along `axis`, over more scores."""
    highest = jnp.maximum(maximum, x.max(axis, keepdims=True))
    earlier = sum_exp * jnp.exp(maximum - highest)
    return highest, earlier + jnp.exp(x - highest).sum(axis, keepdims=True)


def add_to_lanes(maximum: jax.Array, sum_exp: jax.Array, x: jax.Array) -> _Pair:
    """Extend a pair for each entry of `x`. That takes one `exp`, and no talk between threads."""
    rise = x - maximum
    shrink = jnp.exp(-jnp.abs(rise))
    return jnp.maximum(maximum, x), jnp.where(rise > 0, sum_exp * shrink + 1, sum_exp + shrink)
