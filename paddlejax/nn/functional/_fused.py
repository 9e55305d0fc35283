"""The fused operations of `paddle.incubate`, for any shape on any device."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas import Implementation, causal_softmax, masked_softmax
from paddlejax._core.checks import as_floating, check_shape


def softmax_mask_fuse(
    x: ArrayLike,
    mask: ArrayLike,
    *,
    implementation: Implementation | None = None,
    interpret: bool = False,
) -> jax.Array:
    """`softmax(x + mask)` over the last axis, by `kernels_pallas.masked_softmax`.

    Args:
        x: Scores, `[..., keys]`.
        mask: Broadcasts to `x`. A float mask is added, and has a gradient. In a boolean or integer
            one, True or nonzero means attend.
        implementation, interpret: The back end, as for `masked_softmax`.

    Returns:
        Probabilities shaped like `x`. A fully masked row gives zeros.

    >>> softmax_mask_fuse(jnp.zeros((1, 3)), jnp.array([0.0, -jnp.inf, 0.0])).tolist()
    [[0.5, 0.0, 0.5]]
    """
    return masked_softmax(as_floating(x), mask, implementation=implementation, interpret=interpret)


def softmax_mask_fuse_upper_triangle(
    x: ArrayLike, *, implementation: Implementation | None = None, interpret: bool = False
) -> jax.Array:
    """The softmax of each row up to the diagonal, by `kernels_pallas.causal_softmax`.

    Args:
        x: Scores, `[..., queries, keys]`. The last query lines up with the last key.
        implementation, interpret: The back end, as for `causal_softmax`.

    Returns:
        Probabilities shaped like `x`, with zeros above the diagonal.

    >>> softmax_mask_fuse_upper_triangle(jnp.zeros((2, 2))).tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """
    return causal_softmax(as_floating(x), implementation=implementation, interpret=interpret)


def fused_matmul_bias(
    x: ArrayLike,
    y: ArrayLike,
    bias: ArrayLike | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
) -> jax.Array:
    """`x @ y + bias`, which XLA fuses.

    Args:
        x: `[..., m, k]`, or a vector.
        y: `[..., k, n]`, or a vector. The leading axes of the two broadcast.
        bias: `[n]`, or None.
        transpose_x, transpose_y: Swap that operand's last two axes first.

    Returns:
        `[..., m, n]`, less the axis that a vector lacks.

    >>> fused_matmul_bias(jnp.ones((3, 1)), jnp.ones((3, 2)), jnp.arange(2.0), True).tolist()
    [[3.0, 4.0]]
    """
    x, y = _oriented(x, transpose_x), _oriented(y, transpose_y)
    if 0 in (x.ndim, y.ndim) or x.shape[-1] != y.shape[max(-2, -y.ndim)]:
        raise ValueError(
            "fused_matmul_bias takes x [..., m, k] and y [..., k, n] after any transposes,"
            f" got {x.shape} and {y.shape}."
        )
    if bias is None:
        return x @ y
    return x @ y + check_shape("bias", bias, y.shape[1:][-1:])


def _oriented(array: ArrayLike, transpose: bool) -> jax.Array:
    array = jnp.asarray(array)
    return array.mT if transpose and array.ndim > 1 else array
