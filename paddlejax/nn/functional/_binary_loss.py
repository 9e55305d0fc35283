"""Losses in which each element is a yes or a no."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_number
from paddlejax.nn.functional._reduction import nan_unless, paired, reduced, scaled, times

_LOWEST_LOG, _LEAST_VARIANCE = -100.0, 1e-12
_IGNORED = -100


def binary_cross_entropy(
    input: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> jax.Array:
    """`-weight * (label * log(input) + (1 - label) * log(1 - input))`, in at least float32.

    As in Paddle, a logarithm is at least -100, and the `input * (1 - input)` that divides the
    gradient is at least 1e-12. So a saturated sigmoid leaves both finite.

    Args:
        input: Probabilities. One outside `[0, 1]` gives NaN.
        label: Probabilities of the same shape, usually 0 or 1.
        weight: Broadcast to that shape. The mean still divides by the number of elements.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Returns:
        A scalar, or with `reduction="none"` each element's loss.

    >>> print(f"{binary_cross_entropy([0.5], [1.0]):.4f}")  # ln 2
    0.6931
    """
    p, y = paired(input, label)
    loss = nan_unless((p >= 0) & (p <= 1), _of_probabilities(p, y))
    return reduced(scaled("weight", loss, weight), reduction)


def binary_cross_entropy_with_logits(
    logit: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
    name: str | None = None,
) -> jax.Array:
    """`binary_cross_entropy` of `sigmoid(logit)`, which is right for logits of any size.

        loss = weight * (pos_weight * label * softplus(-logit) + (1 - label) * softplus(logit))

    Args:
        logit: Log-odds.
        label: Probabilities of the same shape, usually 0 or 1. As in Paddle, -100 gives no loss.
        weight: Broadcast to that shape. The mean still divides by the number of elements.
        reduction: `"mean"`, `"sum"` or `"none"`.
        pos_weight: The weight of a yes, broadcast likewise: usually one a class, on the last axis.

    Returns:
        A scalar, or with `reduction="none"` each element's loss, in at least float32.

    >>> float(binary_cross_entropy_with_logits([-200.0], [1.0]))
    200.0
    """
    loss = _of_logits(*paired(logit, label), pos_weight)
    return reduced(scaled("weight", loss, weight), reduction)


def sigmoid_focal_loss(
    logit: ArrayLike,
    label: ArrayLike,
    normalizer: ArrayLike | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> jax.Array:
    """Binary cross-entropy that counts easy elements for less. With `p = sigmoid(logit)`:

        missed = label * (1 - p) + (1 - label) * p
        balance = label * alpha + (1 - label) * (1 - alpha)
        loss = balance * missed ** gamma * binary_cross_entropy(p, label) / normalizer

    See Lin et al. (2017), "Focal Loss for Dense Object Detection".

    Args:
        logit: Log-odds.
        label: Probabilities of the same shape, usually 0 or 1.
        normalizer: One number, such as the count of positive labels.
        alpha: The weight of a yes, between 0 and 1.
        gamma: How much less easy elements count. At 0 they count in full.
        reduction: `"sum"`, `"mean"` or `"none"`.

    Returns:
        A scalar, or with `reduction="none"` each element's loss, in at least float32.

    >>> float(sigmoid_focal_loss([-200.0], [1.0]))
    50.0
    """
    x, y = paired(logit, label)
    alpha, gamma = check_number("alpha", alpha, 0, 1), check_number("gamma", gamma, 0)
    tail = _tail(x)
    missed = jnp.where(x > 0, y * tail + (1 - y), y + (1 - y) * tail) / (1 + tail)
    # A power below 1 has no finite slope at 0, where the loss itself is flat.
    base = jnp.where(missed == 0, 1, missed)
    focus = jnp.where(missed == 0, gamma == 0, base**gamma)
    loss = (y * alpha + (1 - y) * (1 - alpha)) * focus * _of_logits(x, y, None)
    if normalizer is not None:
        normalizer = jnp.asarray(normalizer, loss.dtype)
        if normalizer.size != 1:
            raise ValueError(f"normalizer must be one number, got shape {normalizer.shape}.")
        loss /= normalizer.reshape(())
    return reduced(loss, reduction)


def log_loss(
    input: ArrayLike, label: ArrayLike, epsilon: float = 1e-4, name: str | None = None
) -> jax.Array:
    """`-label * log(input + epsilon) - (1 - label) * log(1 - input + epsilon)`.

    Args:
        input: Probabilities.
        label: Probabilities of the same shape, usually 0 or 1.
        epsilon: Keeps the logarithms finite.

    Returns:
        Each element's loss, in at least float32.

    >>> print(f"{log_loss([[0.0]], [[1.0]])[0, 0]:.2f}")
    9.21
    """
    (p, y), epsilon = paired(input, label), check_number("epsilon", epsilon, 0)
    return -y * jnp.log(p + epsilon) - (1 - y) * jnp.log(1 - p + epsilon)


def soft_margin_loss(
    input: ArrayLike, label: ArrayLike, reduction: str = "mean", name: str | None = None
) -> jax.Array:
    """The logistic loss, `log(1 + exp(-label * input))`, in at least float32.

    Args:
        input: Log-odds.
        label: 1 or -1, in the same shape.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Returns:
        A scalar, or with `reduction="none"` each element's loss.

    >>> float(soft_margin_loss([100.0], [-1]))
    100.0
    """
    x, y = paired(input, label)
    return reduced(jax.nn.softplus(-y * x), reduction)


def multi_label_soft_margin_loss(
    input: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> jax.Array:
    """For each row, the mean of `binary_cross_entropy_with_logits` over its classes.

    Args:
        input: Log-odds, `[..., classes]`.
        label: 1 for each class that a row has and 0 for the others, in the same shape.
        weight: Broadcast to that shape: usually one a class.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Returns:
        A scalar, or with `reduction="none"` each row's loss, in at least float32.

    >>> float(multi_label_soft_margin_loss([[-200.0, -200.0]], [[1, 0]]))
    100.0
    """
    losses = binary_cross_entropy_with_logits(input, label, weight, "none")
    return reduced(losses.mean(-1), reduction)


def _tail(x: jax.Array) -> jax.Array:
    """`exp(-abs(x))`, with the slopes at 0 of the side that `x > 0` leaves 0 on."""
    return jnp.exp(jnp.where(x > 0, -x, x))


def _of_logits(x: jax.Array, y: jax.Array, pos_weight: ArrayLike | None) -> jax.Array:
    """Both softpluses are `log1p(exp(-abs(x)))`, and one of them has `abs(x)` added."""
    yes, no = (jnp.where(y == _IGNORED, 0, w) for w in (scaled("pos_weight", y, pos_weight), 1 - y))
    return (yes + no) * jnp.log1p(_tail(x)) + times(jnp.where(x > 0, no, -yes), x)


def _logs(p: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jnp.maximum(jnp.log(p), _LOWEST_LOG), jnp.maximum(jnp.log1p(-p), _LOWEST_LOG)


@jax.custom_jvp
def _of_probabilities(p: jax.Array, y: jax.Array) -> jax.Array:
    of_yes, of_no = _logs(p)
    return (y - 1) * of_no - y * of_yes


_of_probabilities.defjvps(
    lambda tangent, _, p, y: (p - y) / jnp.maximum(p * (1 - p), _LEAST_VARIANCE) * tangent,
    lambda tangent, _, p, y: -jnp.subtract(*_logs(p)) * tangent,
)
