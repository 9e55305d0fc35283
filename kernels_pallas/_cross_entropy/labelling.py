"""From labels to the targets that the back ends take, and from their two terms to the loss."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def check(labels: jax.Array, rows: tuple[int, ...], label_smoothing: ArrayLike) -> None:
    if not jnp.issubdtype(labels.dtype, jnp.integer):
        raise TypeError(f"labels must be integer class indices, got {labels.dtype}.")
    if labels.shape != rows:
        raise ValueError(f"labels must have shape {rows}, one for each row; got {labels.shape}.")
    if jnp.ndim(label_smoothing) or (
        not isinstance(label_smoothing, jax.core.Tracer) and not 0 <= label_smoothing <= 1  # type: ignore[operator]
    ):
        raise ValueError(f"label_smoothing must be a number from 0 to 1, got {label_smoothing}.")


def targets_of(labels: jax.Array, classes: int, ignore_index: int) -> tuple[jax.Array, jax.Array]:
    """Each row's class, or -1 if it is ignored; and whether its label is either."""
    if labels.dtype.itemsize < 4:  # Neither ignore_index nor the class count may fit.
        labels = labels.astype(jnp.int32)
    ignored = labels.astype(f"int{8 * labels.dtype.itemsize}") == ignore_index
    in_range = (labels >= 0) & (labels < classes)
    targets = jnp.where(ignored, -1, jnp.where(in_range, labels, 0).astype(jnp.int32))
    return targets, in_range | ignored


def loss(
    terms_of: Callable[[jax.Array, bool], tuple[jax.Array, jax.Array]],
    labels: jax.Array,
    classes: int,
    ignore_index: int,
    label_smoothing: ArrayLike,
) -> jax.Array:
    """The loss of each row, given `terms_of(targets, smooth)`."""
    smooth = isinstance(label_smoothing, jax.core.Tracer) or bool(label_smoothing != 0)
    targets, is_valid = targets_of(labels, classes, ignore_index)
    loss, spread = terms_of(targets, smooth)
    if smooth:
        is_valid &= (jnp.clip(label_smoothing, 0, 1) == label_smoothing) | (targets < 0)
        loss -= jnp.where(label_smoothing == 0, 0, label_smoothing * spread).astype(loss.dtype)
    return loss * jnp.where(is_valid, 1, jnp.nan).astype(loss.dtype)
