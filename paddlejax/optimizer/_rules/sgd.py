"""Plain stochastic gradient descent."""

from typing import NamedTuple

import jax
import optax

from paddlejax._core.clip import ClipGradBase
from paddlejax._core.globs import Selector
from paddlejax.optimizer._rules.driver import Rule, transformation
from paddlejax.optimizer._rules.options import (
    LearningRate,
    Options,
    WeightDecay,
)


class SGDState(NamedTuple):
    """The number of updates so far.

    >>> state = sgd().init(0.0)
    >>> isinstance(state, SGDState), int(state.count)
    (True, 0)
    """

    count: jax.Array  # type: ignore[assignment]


def sgd(
    learning_rate: LearningRate = 0.001,
    *,
    weight_decay: WeightDecay = None,
    grad_clip: ClipGradBase | None = None,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    multi_precision: bool = False,
    name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `SGD`: `update = -learning_rate * (g + weight_decay * p)`.

    Args:
        learning_rate, weight_decay: As for `momentum`.
        grad_clip, decay_mask, lr_scale, multi_precision, name: As for `momentum`.

    Returns:
        A transformation whose `update` needs `params` only for decay.

    >>> tx = sgd(0.5, weight_decay=0.25)
    >>> round(float(tx.update(2.0, tx.init(4.0), 4.0)[0]), 3)
    -1.5
    """
    options = Options(learning_rate, grad_clip, decay_mask, lr_scale, multi_precision, weight_decay)
    return transformation(Rule("sgd", SGDState, lambda leaf: (-leaf.rate * leaf.grad,)), options)
