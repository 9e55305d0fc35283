"""Connectionist temporal classification."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas import softmax_cross_entropy
from paddlejax._core.checks import as_floating, check_shape, is_integer, widen
from paddlejax.nn.functional._alignments import log_likelihood
from paddlejax.nn.functional._reduction import integers, nan_unless, reduced

_LANES = 8  # Rows of labels are padded to whole vectors.
_FEW_CLASSES = 128


def ctc_loss(
    log_probs: ArrayLike,
    labels: ArrayLike,
    input_lengths: ArrayLike,
    label_lengths: ArrayLike,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> jax.Array:
    """The negative log-likelihood of labels that are not aligned with the frames.

        loss = -log(sum over alignments a of prod over frames t of softmax(log_probs[t])[a[t]])

    An alignment gives the labels once its runs are merged and its blanks dropped. See Graves et al.
    (2006), "Connectionist Temporal Classification". The arithmetic is in at least float32.

    A row needs a frame for each label, and one more between equal neighbours. As in Paddle, a row
    with too few has a loss of 0 and no gradient. A length out of range gives NaN.

    Args:
        log_probs: `[time, batch, classes]`. Scores need not be normalised, and `-inf` masks one.
        labels: `[batch, width]`, padded with anything. One that is the blank or no class gives NaN.
        input_lengths: `[batch]`, the number of frames in each row. Later ones may hold anything.
        label_lengths: `[batch]`, the number of labels in each row, which may be 0.
        blank: The class that stands for no label.
        reduction: `"sum"`, `"none"`, or `"mean"`, which first divides each row's loss by its number
            of labels, or by 1 if it has none.
        norm_by_times: Divide each row's gradient, but not its loss, by its number of frames.
        zero_infinity: Give 0 in place of `inf` to a row whose every alignment is masked, or whose
            loss is over 3e8. Such a row has no gradient either way.

    Returns:
        A scalar, or with `reduction="none"` each row's loss, `[batch]`.

    >>> scores = jnp.zeros((2, 1, 2))  # Three of the four alignments spell [1].
    >>> print(f"{jnp.exp(-ctc_loss(scores, [[1]], [2], [1])):.2f}")
    0.75
    """
    scores, labels = as_floating(log_probs), integers("labels", labels)
    if scores.ndim != 3 or labels.ndim != 2 or labels.shape[0] != scores.shape[1]:
        raise ValueError(
            "ctc_loss takes log_probs [time, batch, classes] and labels [batch, width], got"
            f" {scores.shape} and {labels.shape}."
        )
    if not (is_integer(blank) and 0 <= blank < scores.shape[2]):
        raise ValueError(f"blank must be one of the {scores.shape[2]} classes, got {blank!r}.")
    frames, lengths = (
        check_shape(name, integers(name, value), labels.shape[:1])
        for name, value in (("input_lengths", input_lengths), ("label_lengths", label_lengths))
    )
    loss = _row_losses(scores, labels, frames, lengths, blank)
    if norm_by_times:
        loss = _with_gradient_divided(loss, jnp.maximum(frames, 1))
    if zero_infinity:
        loss = jnp.where(loss == jnp.inf, 0, loss)
    return reduced(loss / jnp.maximum(lengths, 1) if reduction == "mean" else loss, reduction)


@functools.partial(jax.jit, static_argnames="blank")
def _row_losses(
    scores: jax.Array, labels: jax.Array, frames: jax.Array, lengths: jax.Array, blank: int
) -> jax.Array:
    (time, _, classes), width = scores.shape, labels.shape[1]
    is_valid = (frames >= 0) & (frames <= time) & (lengths >= 0) & (lengths <= width)
    labels = jnp.pad(labels, ((0, 0), (0, _LANES - width % _LANES)), constant_values=blank)
    is_label = jnp.arange(labels.shape[1]) < lengths[:, None]
    is_class = (labels >= 0) & (labels < classes) & (labels != blank)
    is_valid &= (is_class | ~is_label).all(1)
    labels = jnp.where(is_label & is_class, labels, blank)  # So the last column is the blank.
    repeats = is_label & (labels == jnp.roll(labels, 1, 1))
    # A row whose labels do not fit is read as no frames and no labels.
    fits = lengths + repeats.sum(1) <= frames
    is_frame = (jnp.arange(time)[:, None] < frames) & (fits | ~is_valid)
    log_p = _log_softmax_at(scores, labels, is_frame)
    blanks = jnp.where(is_frame[..., None], log_p[..., -1:], 0)
    log_p = jnp.where(is_frame[..., None], log_p, -jnp.inf)
    loss = 0 - log_likelihood(blanks, log_p, repeats, jnp.where(fits & is_valid, lengths, 0))
    return nan_unless(is_valid, loss)


def _log_softmax_at(scores: jax.Array, classes: jax.Array, is_frame: jax.Array) -> jax.Array:
    """`log_softmax(scores)[t, b, classes[b, j]]`, without writing out that of every class.

    The fused cross-entropy gives it for the best of these classes, and the rest differ from that by
    their scores. So nothing large cancels.
    """

    def scores_of(index: jax.Array) -> jax.Array:
        return widen(jnp.take_along_axis(scores, index, 2, mode="promise_in_bounds"))

    if scores.shape[2] <= _FEW_CLASSES:  # Fewer indices, but the gradient is transposed whole.
        of_row = functools.partial(jnp.take, axis=1, mode="clip")
        picked = jax.vmap(of_row, (1, 0), 1)(widen(scores), classes)
    else:
        picked = scores_of(jnp.broadcast_to(classes, (scores.shape[0], *classes.shape)))
    best = jnp.where(picked == picked.max(2, keepdims=True), classes, 0).max(2)
    peak = scores_of(best[..., None])[..., 0]
    counts = is_frame & (peak != -jnp.inf)
    loss = softmax_cross_entropy(scores, jnp.where(counts, best, -1), ignore_index=-1)
    return picked - jnp.where(counts, peak, 0)[..., None] - loss[..., None]


@jax.custom_jvp
def _with_gradient_divided(x: jax.Array, divisor: jax.Array) -> jax.Array:
    return x


@_with_gradient_divided.defjvp
def _with_gradient_divided_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    return _with_gradient_divided(*primals), tangents[0] / primals[1]
