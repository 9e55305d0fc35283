"""Activations that shrink values, or cut small ones to zero."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, check_number, widen


def hardshrink(x: ArrayLike, threshold: float = 0.5, name: str | None = None) -> jax.Array:
    """`x`, or 0 within `threshold` of zero.

    >>> hardshrink(jnp.array([0.25, -2.0])).tolist()
    [0.0, -2.0]
    """
    x = as_floating(x)
    return jnp.where(abs(x) <= threshold, 0, x)


def softshrink(x: ArrayLike, threshold: float = 0.5, name: str | None = None) -> jax.Array:
    """`x` moved toward zero by `threshold`, but not past it.

    >>> softshrink(jnp.array([0.25, -2.0])).tolist()
    [0.0, -1.5]
    """
    x, threshold = as_floating(x), check_number("threshold", threshold, 0)
    return jnp.where(abs(x) <= threshold, 0, x - jnp.sign(x) * threshold)


def tanhshrink(x: ArrayLike, name: str | None = None) -> jax.Array:
    """`x - tanh(x)`.

    >>> tanhshrink(jnp.array([0.0, 20.0])).tolist()
    [0.0, 19.0]
    """
    x = as_floating(x)
    return (widen(x) - jnp.tanh(widen(x))).astype(x.dtype)


def softsign(x: ArrayLike, name: str | None = None) -> jax.Array:
    """`x / (1 + |x|)`.

    >>> softsign(jnp.array([-1.0, 3.0])).tolist()
    [-0.5, 0.75]
    """
    return jax.nn.soft_sign(as_floating(x))


def thresholded_relu(
    x: ArrayLike, threshold: float = 1.0, value: float = 0.0, name: str | None = None
) -> jax.Array:
    """`x` where it is above a threshold.

    Args:
        x: Any shape.
        threshold: Up to this, the result is `value`.
        value: What small values become.

    Returns:
        An array shaped like `x`.

    >>> thresholded_relu(jnp.array([0.5, 3.0])).tolist()
    [0.0, 3.0]
    """
    x = as_floating(x)
    return jnp.where(x <= threshold, value, x)
