"""What the losses share."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, check_choice, check_shape, working_dtype


def reduced(loss: jax.Array, reduction: str) -> jax.Array:
    check_choice("reduction", reduction, ("mean", "sum", "none"))
    return loss if reduction == "none" else loss.sum() if reduction == "sum" else loss.mean()


def nan_unless(is_valid: ArrayLike, values: jax.Array) -> jax.Array:
    """A product, so that the gradient is NaN too."""
    return values * jnp.where(is_valid, 1, jnp.nan).astype(values.dtype)


def integers(name: str, value: ArrayLike) -> jax.Array:
    """Signed, and wide enough to be compared with any class or length."""
    array = jnp.asarray(value)
    if not jnp.issubdtype(array.dtype, jnp.integer):
        raise TypeError(f"{name} must hold integers, got {array.dtype}.")
    return array.astype(int)


def paired(
    input: ArrayLike, label: ArrayLike, broadcast: bool = False
) -> tuple[jax.Array, jax.Array]:
    """Both in one floating type of at least 32 bits, and of one shape."""
    x, y = as_floating(input), jnp.asarray(label)
    if not broadcast:
        check_shape("label", y, x.shape)
    x, y = jnp.broadcast_arrays(*(a.astype(working_dtype(x, y)) for a in (x, y)))
    return x, y


def scaled(name: str, values: jax.Array, factor: ArrayLike | None) -> jax.Array:
    """`values * factor`, for a factor that is None or broadcasts to their shape."""
    if factor is None:
        return values
    factor = jnp.asarray(factor, values.dtype)
    sides = zip(reversed(factor.shape), reversed(values.shape), strict=False)
    if factor.ndim > values.ndim or any(own not in (1, side) for own, side in sides):
        raise ValueError(f"{name} must broadcast to {values.shape}, got shape {factor.shape}.")
    return values * factor


def times(weight: jax.Array, value: jax.Array) -> jax.Array:
    """Their product, in which a weight of 0 cancels an infinite value."""
    return weight * jnp.where((weight == 0) & jnp.isinf(value), 0, value)


def magnitude(x: jax.Array) -> jax.Array:
    """`abs(x)`, whose slope at 0 is 0 as in Paddle, and not 1 as in JAX."""
    return x * jnp.sign(x)
