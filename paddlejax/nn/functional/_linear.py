"""The dense layer."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_shape


def linear(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> jax.Array:
    """`x @ weight + bias`.

    Args:
        x: `[..., in]`.
        weight: `[in, out]`, which is the transpose of torch's.
        bias: `[out]`, or None.

    Returns:
        `[..., out]`.

    >>> linear(jnp.array([1.0, 2.0]), jnp.array([[3.0], [4.0]]), jnp.array([0.5])).tolist()
    [11.5]
    """
    x, weight = jnp.asarray(x), jnp.asarray(weight)
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[:1]:
        raise ValueError(
            f"linear takes x [..., in] and weight [in, out], got {x.shape} and {weight.shape}."
        )
    if bias is None:
        return x @ weight
    return x @ weight + check_shape("bias", bias, weight.shape[1:])
