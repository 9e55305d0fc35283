"""Cache blocking over the batch: a few images at a time, so that temporaries stay in the cache."""

from collections.abc import Callable

import jax
import jax.numpy as jnp


def joined(function: Callable[[jax.Array], jax.Array], most: int, x: jax.Array) -> jax.Array:
    """`function(x)`, where it treats each image by itself."""
    size = _size(len(x), most)
    if size == len(x):
        return function(x)
    return jax.lax.collapse(jax.lax.map(function, x.reshape(-1, size, *x.shape[1:])), 0, 2)


def summed(
    function: Callable[[jax.Array, jax.Array], jax.Array], most: int, x: jax.Array, y: jax.Array
) -> jax.Array:
    """`function(x, y)`, where it is a sum over the images."""
    size = _size(len(x), most)
    if size == len(x):
        return function(x, y)
    xs, ys = (a.reshape(-1, size, *a.shape[1:]) for a in (x, y))
    zeros = jnp.zeros_like(jax.eval_shape(function, xs[0], ys[0]))
    return jax.lax.scan(lambda total, pair: (total + function(*pair), None), zeros, (xs, ys))[0]


def _size(images: int, most: int) -> int:
    """A divisor of `images` near `most`. A prime number of small images is taken whole."""
    divisors = [size for size in range(1, images + 1) if images % size == 0]
    below = max((size for size in divisors if size <= most), default=1)
    return (
        below if 8 * below >= most else min(size for size in divisors if size >= min(most, images))
    )
