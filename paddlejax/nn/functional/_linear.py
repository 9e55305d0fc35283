"""The dense layer."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_shape, widen


def linear(
    x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, name: str | None = None
) -> jax.Array:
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
    return add_bias(x @ weight, bias)


def add_bias(y: jax.Array, bias: ArrayLike | None) -> jax.Array:
    """`y + bias` along the last axis. The bias's gradient is summed in at least float32."""
    if bias is None:
        return y
    bias = check_shape("bias", bias, y.shape[-1:])
    dtype = jnp.result_type(y, bias)
    is_narrow = dtype in (jnp.bfloat16, jnp.float16)
    return (y + widen(bias)).astype(dtype) if is_narrow else y + bias
