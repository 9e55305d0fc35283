"""Distances, and losses with a margin."""

from collections.abc import Callable

import jax
from jax.typing import ArrayLike

from paddlejax.nn._criterion import Criterion
from paddlejax.nn.functional import _distance, _margin_loss


class CosineSimilarity(Criterion):
    """`functional.cosine_similarity` as a layer.

    A call takes `x1` and `x2`.

    Args:
        axis, eps: As for the function.

    >>> CosineSimilarity()([[2.0, 0.0]], [[-3.0, 0.0], [0.0, 1.0]]).tolist()
    [-1.0, 0.0]
    """

    def __init__(self, axis: int = 1, eps: float = 1e-8) -> None:
        super().__init__(_distance.cosine_similarity, axis=axis, eps=eps)


class PairwiseDistance(Criterion):
    """`functional.pairwise_distance` as a layer.

    A call takes `x` and `y`.

    Args:
        p, epsilon, keepdim: As for the function.

    >>> PairwiseDistance(epsilon=0.0)([[3.0, 4.0]], [[0.0, 0.0]]).tolist()
    [5.0]
    """

    def __init__(
        self, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: str | None = None
    ) -> None:
        super().__init__(_distance.pairwise_distance, p=p, epsilon=epsilon, keepdim=keepdim)


class MarginRankingLoss(Criterion):
    """`functional.margin_ranking_loss` as a layer.

    A call takes `input`, `other` and `label`.

    Args:
        margin, reduction: As for the function.

    >>> MarginRankingLoss(reduction="none")([3.0, 3.0], [1.0, 1.0], [1, -1]).tolist()
    [0.0, 2.0]
    """

    def __init__(
        self, margin: float = 0.0, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(_margin_loss.margin_ranking_loss, margin=margin, reduction=reduction)


class HingeEmbeddingLoss(Criterion):
    """`functional.hinge_embedding_loss` as a layer.

    A call takes `input` and `label`.

    Args:
        margin, reduction: As for the function.

    >>> HingeEmbeddingLoss(reduction="none")([0.25, 0.25], [1, -1]).tolist()
    [0.25, 0.75]
    """

    def __init__(
        self, margin: float = 1.0, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(_margin_loss.hinge_embedding_loss, margin=margin, reduction=reduction)


class CosineEmbeddingLoss(Criterion):
    """`functional.cosine_embedding_loss` as a layer.

    A call takes `input1`, `input2` and `label`.

    Args:
        margin, reduction: As for the function.

    >>> float(CosineEmbeddingLoss()([[1.0, 0.0]], [[0.0, 1.0]], [1]))
    1.0
    """

    def __init__(self, margin: float = 0, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(_margin_loss.cosine_embedding_loss, margin=margin, reduction=reduction)


class MultiMarginLoss(Criterion):
    """`functional.multi_margin_loss` as a layer.

    A call takes `input` and `label`.

    Args:
        weight: As for the function. Training leaves it alone.
        p, margin, reduction: As for the function.

    >>> float(MultiMarginLoss()([[0.0, 2.0]], [0]))
    1.5
    """

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: ArrayLike | None = None,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            _margin_loss.multi_margin_loss, p=p, margin=margin, weight=weight, reduction=reduction
        )


class TripletMarginLoss(Criterion):
    """`functional.triplet_margin_loss` as a layer.

    A call takes `input`, `positive` and `negative`.

    Args:
        margin, p, epsilon, swap, reduction: As for the function.

    >>> float(TripletMarginLoss(epsilon=0.0)([[0.0]], [[3.0]], [[1.0]]))
    3.0
    """

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        epsilon: float = 1e-6,
        swap: bool = False,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            _margin_loss.triplet_margin_loss,
            margin=margin,
            p=p,
            epsilon=epsilon,
            swap=swap,
            reduction=reduction,
        )


class TripletMarginWithDistanceLoss(Criterion):
    """`functional.triplet_margin_with_distance_loss` as a layer.

    A call takes `input`, `positive` and `negative`.

    Args:
        distance_function, margin, swap, reduction: As for the function.

    >>> float(TripletMarginWithDistanceLoss(lambda a, b: abs(a - b))([0.0], [3.0], [1.0]))
    3.0
    """

    def __init__(
        self,
        distance_function: Callable[[jax.Array, jax.Array], jax.Array] | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            _margin_loss.triplet_margin_with_distance_loss,
            distance_function=distance_function,
            margin=margin,
            swap=swap,
            reduction=reduction,
        )
