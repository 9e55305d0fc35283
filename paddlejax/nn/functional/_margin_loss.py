"""Losses that ask one score or distance to beat another by a margin."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, check_number, check_shape, widen
from paddlejax.nn.functional._distance import pairwise_distance
from paddlejax.nn.functional._reduction import integers, nan_unless, paired, reduced

_SQUARED_LENGTH_OFFSET = 1e-11  # Paddle's.


def margin_ranking_loss(
    input: ArrayLike,
    other: ArrayLike,
    label: ArrayLike,
    margin: float = 0.0,
    reduction: str = "mean",
    name: str | None = None,
) -> jax.Array:
    """`max(0, margin - label * (input - other))`, in at least float32.

    Args:
        input, other: Scores, which broadcast together and with `label`.
        label: 1 where `input` should be the higher, and -1 where `other` should.
        margin: By how much.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Returns:
        A scalar, or with `reduction="none"` each element's loss.

    >>> margin_ranking_loss([3.0, 3.0], [1.0, 1.0], [1, -1], reduction="none").tolist()
    [0.0, 2.0]
    """
    lead, y = paired(jnp.subtract(*paired(input, other, broadcast=True)), label, broadcast=True)
    return reduced(jax.nn.relu(check_number("margin", margin) - y * lead), reduction)


def hinge_embedding_loss(
    input: ArrayLike,
    label: ArrayLike,
    margin: float = 1.0,
    reduction: str = "mean",
    name: str | None = None,
) -> jax.Array:
    """`input` for a like pair and `max(0, margin - input)` for an unlike one, in at least float32.

    Args:
        input: The distances within pairs.
        label: 1 for like and -1 for unlike, broadcast with `input`. Anything else gives NaN.
        margin: How far apart unlike things should be.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Returns:
        A scalar, or with `reduction="none"` each element's loss.

    >>> hinge_embedding_loss([0.25, 0.25], [1, -1], reduction="none").tolist()
    [0.25, 0.75]
    """
    x, y = paired(input, label, broadcast=True)
    return reduced(_by_sign(y, x, jax.nn.relu(check_number("margin", margin) - x)), reduction)


def cosine_embedding_loss(
    input1: ArrayLike,
    input2: ArrayLike,
    label: ArrayLike,
    margin: float = 0,
    reduction: str = "mean",
    name: str | None = None,
) -> jax.Array:
    """`1 - cos` for a like pair and `max(0, cos - margin)` for an unlike one, in at least float32.

    Args:
        input1, input2: Vectors, both `[batch, width]` or both `[width]`.
        label: `[batch]` or `[1]`: 1 for like and -1 for unlike. Anything else gives NaN.
        margin: The highest cosine that unlike vectors should have.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Returns:
        A scalar, or with `reduction="none"` each pair's loss.

    >>> float(cosine_embedding_loss([[1.0, 0.0]], [[0.0, 1.0]], [1]))
    1.0
    """
    a, label = widen(as_floating(input1)), jnp.asarray(label)
    b = widen(as_floating(check_shape("input2", input2, a.shape)))
    if a.ndim not in (1, 2) or label.shape not in ((1,), a.shape[:-1]):
        raise ValueError(
            "cosine_embedding_loss takes vectors [batch, width] and a label [batch], got"
            f" {a.shape} and {label.shape}."
        )
    first, second = (jnp.sqrt(jnp.square(v).sum(-1) + _SQUARED_LENGTH_OFFSET) for v in (a, b))
    cosine = (a * b).sum(-1) / (first * second)
    excess = _clipped(cosine - check_number("margin", margin))
    return reduced(_by_sign(label, 1 - cosine, excess), reduction)


def multi_margin_loss(
    input: ArrayLike,
    label: ArrayLike,
    p: int = 1,
    margin: float = 1.0,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> jax.Array:
    """The hinge loss of Weston and Watkins (1999), in at least float32. For scores `x`, label `y`:

        loss = weight[y] * sum over j != y of max(0, margin - x[y] + x[j]) ** p / classes

    Args:
        input: Scores, `[batch, classes]`.
        label: Class indices, `[batch]` or `[batch, 1]`. One out of range gives NaN.
        p: The power, at least 1.
        margin: By how much the label's score should lead.
        weight: `[classes]`. The mean still divides by the number of rows.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Returns:
        A scalar, or with `reduction="none"` each row's loss.

    >>> float(multi_margin_loss([[0.0, 2.0]], [0]))
    1.5
    """
    x, label = widen(as_floating(input)), integers("label", label)
    if x.ndim != 2 or label.shape not in (x.shape[:1], (x.shape[0], 1)):
        raise ValueError(
            "multi_margin_loss takes scores [batch, classes] and a label [batch], got"
            f" {x.shape} and {label.shape}."
        )
    is_label = jnp.arange(x.shape[1]) == label.reshape(-1, 1)
    own = jnp.where(is_label, x, 0).sum(1, keepdims=True)
    shortfall = _clipped(check_number("margin", margin) - own + x)
    loss = jnp.where(is_label, 0, shortfall ** check_number("p", p, 1)).mean(1)
    if weight is not None:
        weight = check_shape("weight", weight, x.shape[1:]).astype(x.dtype)
        loss *= jnp.where(is_label, weight, 0).sum(1)
    return reduced(nan_unless(is_label.any(1), loss), reduction)


def triplet_margin_with_distance_loss(
    input: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    distance_function: Callable[[jax.Array, jax.Array], jax.Array] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> jax.Array:
    """`max(0, margin + d(input, positive) - d(input, negative))`, in at least float32.

    Args:
        input, positive, negative: An anchor, something like it and something unlike, in one shape.
        distance_function: `d`, which gets arrays of at least float32. Default: `pairwise_distance`.
        margin: How much farther the unlike one should be. It is at least 0.
        swap: Take `d(positive, negative)` where that is the smaller, as in Balntas et al. (2016),
            "Learning local feature descriptors with triplets and shallow convolutional neural
            networks".
        reduction: `"mean"`, `"sum"` or `"none"`.

    Returns:
        A scalar, or with `reduction="none"` each triplet's loss.

    >>> float(triplet_margin_with_distance_loss([0.0], [3.0], [1.0], lambda a, b: abs(a - b)))
    3.0
    """
    anchor = widen(as_floating(input))
    like = widen(as_floating(check_shape("positive", positive, anchor.shape)))
    unlike = widen(as_floating(check_shape("negative", negative, anchor.shape)))
    distance = pairwise_distance if distance_function is None else distance_function
    far = distance(anchor, unlike)
    if swap:
        far = jnp.minimum(far, distance(like, unlike))
    shortfall = distance(anchor, like) - far + check_number("margin", margin, 0)
    return reduced(_clipped(shortfall), reduction)


def triplet_margin_loss(
    input: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> jax.Array:
    """`triplet_margin_with_distance_loss` with `pairwise_distance`.

    Args:
        input, positive, negative: Vectors along the last axis, in one shape.
        margin, swap, reduction: As for `triplet_margin_with_distance_loss`.
        p, epsilon: As for `pairwise_distance`.

    Returns:
        A scalar, or with `reduction="none"` each triplet's loss.

    >>> float(triplet_margin_loss([[0.0]], [[3.0]], [[1.0]], epsilon=0.0))
    3.0
    """
    distance = functools.partial(pairwise_distance, p=p, epsilon=epsilon)
    triplet = input, positive, negative
    return triplet_margin_with_distance_loss(*triplet, distance, margin, swap, reduction)


def _clipped(x: jax.Array) -> jax.Array:
    """`relu`, but with a slope of 1 at 0, as these losses have in Paddle."""
    return jnp.where(x < 0, 0, x)


def _by_sign(label: jax.Array, like: jax.Array, unlike: jax.Array) -> jax.Array:
    return nan_unless(abs(label) == 1, jnp.where(label == 1, like, unlike))
