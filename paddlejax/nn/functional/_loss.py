"""Cross-entropy with Paddle's options, and the negative log-likelihood."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from numpy.lib.array_utils import normalize_axis_index

from kernels_pallas import Implementation, softmax_cross_entropy
from paddlejax._core.checks import (
    as_floating,
    check_choice,
    check_number,
    check_shape,
    concrete,
    widen,
    working_dtype,
)
from paddlejax.nn.functional._reduction import integers, nan_unless, reduced


def cross_entropy(
    input: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: ArrayLike = 0.0,
    name: str | None = None,
    *,
    implementation: Implementation | None = None,
    interpret: bool = False,
) -> jax.Array:
    """The cross-entropy of `input` against `label`, in at least float32.

    For a row with `p = softmax(input)` over `K` classes, and a one-hot or soft label `y`:

        q = (1 - label_smoothing) * y + label_smoothing / K
        loss = -sum(q * log(p)) * sum(q * weight)

    Label smoothing is from Szegedy et al. (2016), "Rethinking the Inception Architecture for
    Computer Vision".

    Args:
        input: Logits, with the classes along `axis`.
        label: Class indices, shaped like `input` without `axis` or with it of size 1. An index out
            of range gives NaN. With `soft_label`, probabilities shaped like `input`.
        weight: One weight a class. A row counts by its smoothed label's dot product with it.
        ignore_index: Rows with this label count for nothing.
        reduction: `"sum"`, `"none"`, or `"mean"` over the summed weights of the rows that count,
            which is 0 if none does. `"none"` has the shape of hard labels; with soft or smoothed
            ones it keeps `axis` at size 1, as in Paddle.
        soft_label: Whether `label` holds probabilities.
        axis: The axis of the classes.
        use_softmax: False if `input` holds probabilities already.
        label_smoothing: The share of each label that is spread evenly over all classes.
        implementation, interpret: For `kernels_pallas.softmax_cross_entropy`, which serves class
            indices with `use_softmax`.

    Returns:
        A scalar, or with `reduction="none"` each row's loss.

    >>> round(float(cross_entropy(jnp.zeros((2, 2)), jnp.array([0, -100]))), 4)
    0.6931
    """
    x, label = as_floating(input), jnp.asarray(label)
    check_choice("reduction", reduction, ("mean", "sum", "none"))
    label_smoothing = check_number("label_smoothing", label_smoothing, 0, 1)
    axis = normalize_axis_index(axis, x.ndim, "axis")
    classes, smooth = x.shape[axis], concrete(label_smoothing) != 0
    if weight is not None:
        weight = check_shape("weight", weight, (classes,)).astype(working_dtype(x))

    def smoothed(values: jax.Array, even: ArrayLike) -> jax.Array:
        return values + label_smoothing * (even - values) if smooth else values

    scores = jnp.moveaxis(x, axis, -1)
    # Paddle reads smoothed labels of the input's shape as soft ones, flag or no flag.
    if soft_label or (smooth and label.shape == x.shape and classes > 1):
        target = widen(jnp.moveaxis(check_shape("A soft label", label, x.shape), axis, -1))
        target = smoothed(target, 1 / classes)
        loss = _against_probabilities(scores, target, use_softmax)
        counts = jnp.ones_like(loss) if weight is None else (target * weight).sum(-1)
        keep_axis = True
    else:
        index = _class_indices(label, x.shape, axis)
        ignored = index == ignore_index
        if use_softmax:
            loss = softmax_cross_entropy(
                scores,
                index,
                ignore_index=ignore_index,
                label_smoothing=label_smoothing,
                implementation=implementation,
                interpret=interpret,
            )
        else:
            target = smoothed(jax.nn.one_hot(index, classes, dtype=working_dtype(x)), 1 / classes)
            loss = _against_probabilities(scores, jnp.where(ignored[..., None], 0, target), False)
            loss = nan_unless(ignored | ((index >= 0) & (index < classes)), loss)
        counts = (~ignored).astype(loss.dtype)
        if weight is not None:
            counts *= smoothed(_class_weights(weight, index), weight.mean())
        keep_axis = smooth or label.ndim == x.ndim

    if weight is not None:
        loss *= counts
    if reduction == "none" and keep_axis:
        return jnp.expand_dims(loss, axis)
    return _reduced_by_counts(loss, counts, reduction)


def softmax_with_cross_entropy(
    logits: ArrayLike,
    label: ArrayLike,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """Paddle's older form of `cross_entropy`, which gives each row's loss.

    Args:
        logits, label, soft_label, ignore_index, axis: As for `cross_entropy`.
        numeric_stable_mode: Paddle's choice of method. Both values get the stable one.
        return_softmax: Also return the probabilities.

    Returns:
        The losses, with `axis` at size 1. With `return_softmax`, a pair of that and an array like
        `logits`.

    >>> softmax_with_cross_entropy([[0.0, 200.0]], [[0]]).tolist()
    [[200.0]]
    """
    x = as_floating(logits)
    loss = cross_entropy(x, label, None, ignore_index, "none", soft_label, axis)
    loss = loss if loss.ndim == x.ndim else jnp.expand_dims(loss, axis)
    return (loss, jax.nn.softmax(widen(x), axis).astype(x.dtype)) if return_softmax else loss


def nll_loss(
    input: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> jax.Array:
    """The negative log-likelihood, `-weight[label] * input[label]`, in at least float32.

    Args:
        input: Log-probabilities, `[batch, classes, ...]`.
        label: Class indices, `[batch, ...]` or `[batch, 1, ...]`. One out of range gives NaN.
        weight: `[classes]`, one weight a class.
        ignore_index: Rows with this label count for nothing.
        reduction: `"sum"`, `"none"`, or `"mean"` over the summed weights of the rows that count,
            which is 0 if none does.

    Returns:
        A scalar, or with `reduction="none"` the losses, `[batch, ...]`.

    >>> float(nll_loss([[-1.0, -2.0], [-3.0, -4.0]], [1, -100]))
    2.0
    """
    x, index = as_floating(input), integers("label", label)
    if x.ndim < 2 or index.shape not in ((x.shape[0], *c, *x.shape[2:]) for c in ((), (1,))):
        raise ValueError(
            "nll_loss takes input [batch, classes, ...] and label [batch, ...], got"
            f" {x.shape} and {index.shape}."
        )
    index = _class_indices(index, x.shape, 1)
    ignored = index == ignore_index
    picked = widen(jnp.take_along_axis(x, index[:, None], 1, mode="clip")[:, 0])
    counts = (~ignored).astype(picked.dtype)
    if weight is not None:
        weight = check_shape("weight", weight, x.shape[1:2]).astype(picked.dtype)
        counts *= _class_weights(weight, index)
    is_class = (index >= 0) & (index < x.shape[1])
    loss = nan_unless(ignored | is_class, counts * jnp.where(ignored, 0, -picked))
    return _reduced_by_counts(loss, counts, reduction)


def _reduced_by_counts(loss: jax.Array, counts: jax.Array, reduction: str) -> jax.Array:
    if reduction != "mean":
        return reduced(loss, reduction)
    return loss.sum() / jnp.where(counts.sum() == 0, 1, counts.sum())


def _class_indices(label: jax.Array, shape: tuple[int, ...], axis: int) -> jax.Array:
    if not jnp.issubdtype(label.dtype, jnp.integer):
        raise TypeError(
            f"label must hold integer class indices, got {label.dtype}."
            " For probabilities pass soft_label=True."
        )
    rows = shape[:axis] + shape[axis + 1 :]
    if label.shape not in (rows, (*shape[:axis], 1, *shape[axis + 1 :])):
        raise ValueError(
            f"For input {shape} with classes on axis {axis}, label must have shape {rows}, or 1 on"
            f" that axis; got {label.shape}. For one-hot labels pass soft_label=True."
        )
    # Signed and wide enough to be compared with ignore_index.
    return label.reshape(rows).astype(jnp.promote_types(label.dtype, jnp.int32))


def _class_weights(weight: jax.Array, index: jax.Array) -> jax.Array:
    sharding = jax.typeof(index).sharding
    explicit = sharding if sharding.mesh.explicit_axes else None
    return weight.at[index].get(mode="clip", out_sharding=explicit)


def _against_probabilities(scores: jax.Array, target: jax.Array, use_softmax: bool) -> jax.Array:
    """`-sum(target * log p)`, where a class with no target and no probability adds nothing."""
    scores = widen(scores)
    if use_softmax:
        log_p = jax.nn.log_softmax(scores)
        log_p = jnp.where((target == 0) & jnp.isneginf(log_p), 0, log_p)
    else:
        log_p = jnp.log(jnp.where((target == 0) & ~(scores > 0), 1, scores))
    return -(target * log_p).sum(-1)
