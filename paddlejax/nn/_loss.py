"""Losses."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike

from paddlejax.nn import functional


class CrossEntropyLoss(nnx.Module):
    """`functional.cross_entropy` as a layer. A call takes its `input` and `label`.

    Args:
        weight: `[classes]`, one weight a class. It is no parameter, so training leaves it alone.
        ignore_index: Rows with this label count for nothing.
        reduction: `"mean"` or `"sum"` for a scalar, or `"none"` for each row's loss.
        soft_label, axis, use_softmax, label_smoothing: As for `functional.cross_entropy`.

    >>> print(f"{CrossEntropyLoss()(jnp.zeros((2, 2)), jnp.array([0, -100])):.4f}")  # ln 2
    0.6931
    """

    def __init__(
        self,
        weight: ArrayLike | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
    ) -> None:
        self.weight = nnx.data(None if weight is None else jnp.asarray(weight))
        self.ignore_index, self.reduction, self.soft_label = ignore_index, reduction, soft_label
        self.axis, self.use_softmax, self.label_smoothing = axis, use_softmax, label_smoothing

    def __call__(self, input: ArrayLike, label: ArrayLike) -> jax.Array:
        return functional.cross_entropy(
            input,
            label,
            self.weight,
            self.ignore_index,
            self.reduction,
            self.soft_label,
            self.axis,
            self.use_softmax,
            self.label_smoothing,
        )
