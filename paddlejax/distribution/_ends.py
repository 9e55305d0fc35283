"""The ends of a support, held so far inside that rounding cannot take a draw off it.

Ends are an array `[2, *batch_shape, *event_shape]`, lower first. Each transform maps them and moves
them a few units in the last place inward, so that its inverse lands between the ends before it.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from paddlejax.distribution._arguments import Shape
from paddlejax.distribution._special.exact import finite_or_zero


@functools.partial(jax.jit, static_argnums=(2, 3))
def inner_ends(low: ArrayLike, high: ArrayLike, shape: Shape, dtype: jnp.dtype) -> Array:
    """Those of an interval that is the same for each entry, or broadcasts against them."""
    return inward(jnp.stack([jnp.broadcast_to(end, shape) for end in (low, high)]).astype(dtype))


def unbounded(shape: Shape, dtype: jnp.dtype) -> Array:
    return inner_ends(-jnp.inf, jnp.inf, shape, dtype)


@jax.jit
def inward(images: Array) -> Array:
    """Ends from their images, in either order. An interval with no float to spare has none."""
    info = jnp.finfo(images.dtype)
    images = jnp.clip(lax.stop_gradient(images), info.min, info.max)
    low, high = (
        end + sign * (abs(end) * (2 * info.eps) + 2 * info.tiny)
        for end, sign in [(jnp.minimum(*images), 1), (jnp.maximum(*images), -1)]
    )
    return jnp.stack(
        [jnp.where(low <= high, low, info.min), jnp.where(low <= high, high, info.max)]
    )


@jax.jit
def held_inside(x: Array, ends: Array) -> Array:
    """`x` clipped to the ends, with a straight-through gradient. NaN stays."""
    inside = lax.stop_gradient(jnp.clip(x, *ends.astype(x.dtype)))
    return inside + (finite_or_zero(x) - lax.stop_gradient(finite_or_zero(x)))
