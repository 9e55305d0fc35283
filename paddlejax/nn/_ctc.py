"""The loss of connectionist temporal classification."""

import jax
from jax.typing import ArrayLike

from paddlejax.nn._layer import Layer
from paddlejax.nn.functional._ctc import ctc_loss


class CTCLoss(Layer):
    """`functional.ctc_loss` as a layer.

    Args:
        blank: The class that stands for no label.
        reduction: `"sum"`, `"none"`, or `"mean"` of each row's loss over its number of labels.
        zero_infinity: Give 0 in place of `inf` to a row whose every alignment is masked.

    >>> print(f"{CTCLoss()([[[0.0, 0.0]]], [[1]], [1], [1]):.4f}")  # ln 2
    0.6931
    """

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity

    def forward(
        self,
        log_probs: ArrayLike,
        labels: ArrayLike,
        input_lengths: ArrayLike,
        label_lengths: ArrayLike,
        norm_by_times: bool = False,
    ) -> jax.Array:
        """The loss of a batch.

        Args:
            log_probs: `[time, batch, classes]`, which need not be normalised.
            labels: `[batch, width]`.
            input_lengths, label_lengths: `[batch]`, each row's frames and labels.
            norm_by_times: Divide each row's gradient by its number of frames.

        Returns:
            A scalar, or with `reduction="none"` each row's loss.
        """
        options = self.blank, self.reduction, norm_by_times, self.zero_infinity
        return ctc_loss(log_probs, labels, input_lengths, label_lengths, *options)
