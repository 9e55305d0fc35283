"""Losses for classes, for yes or no, and for regression."""

from jax.typing import ArrayLike

from paddlejax.nn._criterion import Criterion
from paddlejax.nn.functional import _binary_loss, _labels, _loss, _regression_loss


class CrossEntropyLoss(Criterion):
    """`functional.cross_entropy` as a layer.

    A call takes `input` and `label`.

    Args:
        weight: `[classes]`, one weight a class. It is no parameter, so training leaves it alone.
        ignore_index: Rows with this label count for nothing.
        reduction: `"mean"` or `"sum"` for a scalar, or `"none"` for each row's loss.
        soft_label, axis, use_softmax, label_smoothing: As for `functional.cross_entropy`.

    >>> import jax.numpy as jnp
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
        name: str | None = None,
    ) -> None:
        super().__init__(
            _loss.cross_entropy,
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            soft_label=soft_label,
            axis=axis,
            use_softmax=use_softmax,
            label_smoothing=label_smoothing,
        )


class NLLLoss(Criterion):
    """`functional.nll_loss` as a layer.

    A call takes `input` and `label`.

    Args:
        weight: As for the function. Training leaves it alone.
        ignore_index, reduction: As for the function.

    >>> float(NLLLoss()([[-1.0, -2.0], [-3.0, -4.0]], [1, -100]))
    2.0
    """

    def __init__(
        self,
        weight: ArrayLike | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            _loss.nll_loss, weight=weight, ignore_index=ignore_index, reduction=reduction
        )


class KLDivLoss(Criterion):
    """`functional.kl_div` as a layer.

    A call takes `input` and `label`.

    Args:
        reduction, log_target: As for the function.

    >>> float(KLDivLoss("batchmean")([[-2.0, -1.0]], [[1.0, 0.0]]))
    2.0
    """

    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(_labels.kl_div, reduction=reduction, log_target=log_target)


class BCELoss(Criterion):
    """`functional.binary_cross_entropy` as a layer.

    A call takes `input` and `label`.

    Args:
        weight: As for the function. Training leaves it alone.
        reduction: As for the function.

    >>> print(f"{BCELoss()([0.5], [1.0]):.4f}")  # ln 2
    0.6931
    """

    def __init__(
        self, weight: ArrayLike | None = None, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(_binary_loss.binary_cross_entropy, weight=weight, reduction=reduction)


class BCEWithLogitsLoss(Criterion):
    """`functional.binary_cross_entropy_with_logits` as a layer.

    A call takes `logit` and `label`.

    Args:
        weight, pos_weight: As for the function. Training leaves them alone.
        reduction: As for the function.

    >>> float(BCEWithLogitsLoss(pos_weight=[2.0])([-200.0], [1.0]))
    400.0
    """

    def __init__(
        self,
        weight: ArrayLike | None = None,
        reduction: str = "mean",
        pos_weight: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            _binary_loss.binary_cross_entropy_with_logits,
            weight=weight,
            reduction=reduction,
            pos_weight=pos_weight,
        )


class SoftMarginLoss(Criterion):
    """`functional.soft_margin_loss` as a layer.

    A call takes `input` and `label`.

    Args:
        reduction: As for the function.

    >>> float(SoftMarginLoss()([100.0], [-1]))
    100.0
    """

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(_binary_loss.soft_margin_loss, reduction=reduction)


class MultiLabelSoftMarginLoss(Criterion):
    """`functional.multi_label_soft_margin_loss` as a layer.

    A call takes `input` and `label`.

    Args:
        weight: As for the function. Training leaves it alone.
        reduction: As for the function.

    >>> float(MultiLabelSoftMarginLoss()([[-200.0, -200.0]], [[1, 0]]))
    100.0
    """

    def __init__(
        self, weight: ArrayLike | None = None, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(
            _binary_loss.multi_label_soft_margin_loss, weight=weight, reduction=reduction
        )


class MSELoss(Criterion):
    """`functional.mse_loss` as a layer.

    A call takes `input` and `label`.

    Args:
        reduction: As for the function.

    >>> float(MSELoss()([1.0, 3.0], [1.0, 1.0]))
    2.0
    """

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(_regression_loss.mse_loss, reduction=reduction)


class L1Loss(Criterion):
    """`functional.l1_loss` as a layer.

    A call takes `input` and `label`.

    Args:
        reduction: As for the function.

    >>> float(L1Loss()([1.0, 3.0], [1.0, 1.0]))
    1.0
    """

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(_regression_loss.l1_loss, reduction=reduction)


class SmoothL1Loss(Criterion):
    """`functional.smooth_l1_loss` as a layer.

    A call takes `input` and `label`.

    Args:
        reduction, delta, is_huber: As for the function.

    >>> SmoothL1Loss("none", delta=2.0)([1.0, 5.0], [0.0, 0.0]).tolist()
    [0.5, 8.0]
    """

    def __init__(
        self,
        reduction: str = "mean",
        delta: float = 1.0,
        is_huber: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(
            _regression_loss.smooth_l1_loss, reduction=reduction, delta=delta, is_huber=is_huber
        )
