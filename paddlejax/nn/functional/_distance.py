"""Norms of vectors, and the distances and angles between them."""

import math
import numbers

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, check_number, widen
from paddlejax.nn.functional._reduction import magnitude, paired


def normalize(
    x: ArrayLike,
    p: float = 2,
    axis: int = 1,
    epsilon: float = 1e-12,
    out: None = None,
    name: str | None = None,
) -> jax.Array:
    """`x / max(norm(x), epsilon)`, computed in at least float32.

    Args:
        x: Vectors along `axis`.
        p: The norm's order, as for `pairwise_distance`.
        axis: The axis of the vectors.
        epsilon: The least divisor.
        out: Must be None, since JAX's arrays are not written to.

    Returns:
        An array like `x`.

    >>> normalize([[1.0, 3.0]], p=1).tolist()
    [[0.25, 0.75]]
    """
    if out is not None:
        raise ValueError("JAX's arrays cannot be written to. Use the result in place of out=.")
    x, epsilon = as_floating(x), check_number("epsilon", epsilon, 0)
    wide = widen(x)
    return (wide / jnp.maximum(_norm(wide, p, axis), epsilon)).astype(x.dtype)


def cosine_similarity(x1: ArrayLike, x2: ArrayLike, axis: int = 1, eps: float = 1e-8) -> jax.Array:
    """`sum(x1 * x2) / max(norm(x1) * norm(x2), eps)`, computed in at least float32.

    Args:
        x1, x2: Vectors along `axis`, which broadcast together.
        axis: The axis of the vectors, once broadcast.
        eps: The least divisor.

    Returns:
        The cosines, without `axis`, in the inputs' dtype.

    >>> cosine_similarity([[2.0, 0.0]], [[-3.0, 0.0], [0.0, 1.0]]).tolist()
    [-1.0, 0.0]
    """
    a, b = paired(x1, x2, broadcast=True)
    lengths = (_norm(a, 2, axis) * _norm(b, 2, axis)).squeeze(axis)
    cosine = (a * b).sum(axis) / jnp.maximum(lengths, check_number("eps", eps, 0))
    return cosine.astype(jnp.result_type(as_floating(x1), as_floating(x2)))


def pairwise_distance(
    x: ArrayLike,
    y: ArrayLike,
    p: float = 2.0,
    epsilon: float = 1e-6,
    keepdim: bool = False,
    name: str | None = None,
) -> jax.Array:
    """`norm(x - y + epsilon)`, computed in at least float32. At 0 its gradient is 0.

    Args:
        x, y: Vectors along the last axis, which broadcast together.
        p: The order of the norm `sum(abs(v) ** p) ** (1 / p)`. It may be `inf` for the largest
            magnitude, `-inf` for the smallest, or 0 for the number of entries that are not 0.
        epsilon: Added to each difference.
        keepdim: Keep the last axis, at size 1.

    Returns:
        The distances, in the inputs' dtype.

    >>> pairwise_distance([[3.0, 4.0]], [[0.0, 0.0]], epsilon=0.0).tolist()
    [5.0]
    """
    a, b = paired(x, y, broadcast=True)
    distance = _norm(a - b + check_number("epsilon", epsilon), p, -1)
    distance = distance.astype(jnp.result_type(as_floating(x), as_floating(y)))
    return distance if keepdim else distance.squeeze(-1)


def _norm(x: jax.Array, p: float, axis: int) -> jax.Array:
    """It keeps `axis`. Zeros have a slope of 0, where `jnp.linalg.norm` gives them NaN."""
    if not isinstance(p, numbers.Real) or math.isnan(p):
        raise TypeError(f"p must be a Python number, got {p!r}.")

    def power(base: jax.Array, exponent: float) -> jax.Array:
        return jnp.where(base == 0, 0, jnp.where(base == 0, 1, base) ** exponent)

    if p == 2:
        return power(jnp.square(x).sum(axis, keepdims=True), 0.5)
    sizes = jnp.abs(jnp.sign(x)) if p == 0 else magnitude(x)
    if p in (0, 1):
        return sizes.sum(axis, keepdims=True)
    extreme = (jnp.max if p > 0 else jnp.min)(sizes, axis, keepdims=True)
    if math.isinf(p):
        return extreme
    # In units of the term that dominates, no power overflows.
    unit = jax.lax.stop_gradient(extreme)
    terms = power(sizes / jnp.where((unit == 0) | jnp.isinf(unit), 1, unit), p)
    return unit * power(terms.sum(axis, keepdims=True), 1 / p)
