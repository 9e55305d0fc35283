"""Stochastic gradient descent with momentum.

Pickled states name this module, so it stays outside `_rules`.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.checks import check_number, concrete
from paddlejax._core.clip import ClipGradBase
from paddlejax._core.globs import Selector
from paddlejax._core.paths import PyTree
from paddlejax.optimizer._rules.driver import Leaf, Rule, transformation
from paddlejax.optimizer._rules.options import (
    LearningRate,
    Options,
    WeightDecay,
    check_share,
)


class MomentumState(NamedTuple):
    """The number of updates so far, and a velocity like the parameters in at least float32.

    >>> tx = momentum(0.1)
    >>> _, state = tx.update(3.0, tx.init(0.0))
    >>> isinstance(state, MomentumState), int(state.count), float(state.velocity)
    (True, 1, 3.0)
    """

    count: jax.Array  # type: ignore[assignment]
    velocity: PyTree


def momentum(
    learning_rate: LearningRate = 0.001,
    momentum: ArrayLike = 0.9,
    *,
    use_nesterov: bool = False,
    weight_decay: WeightDecay = 0.0,
    l1_decay: ArrayLike = 0.0,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    rescale_grad: ArrayLike = 1.0,
    dampening: ArrayLike = 0.0,
    multi_precision: bool = False,
    grad_clip: ClipGradBase | None = None,
    name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `Momentum`. For a parameter `p` with gradient `g` and velocity `v` (from 0):

        g = (g + l1_decay * sign(p)) * rescale_grad + weight_decay * p
        v = momentum * v + (1 - dampening) * g
        update = -learning_rate * (g + momentum * v if use_nesterov else v)

    This is the heavy-ball method of Polyak (1964), "Some methods of speeding up the convergence of
    iteration methods". The Nesterov form follows Sutskever et al. (2013), "On the importance of
    initialization and momentum in deep learning", with the learning rate outside the velocity.

    Args:
        learning_rate: A number, a schedule of the number of earlier updates, or a
            `lr.ReduceOnPlateau`.
        momentum: The share of the velocity that each step keeps.
        use_nesterov: Step along the next velocity.
        weight_decay: An `L1Decay`, an `L2Decay`, or a number for L2. It is coupled: it joins the
            gradient. A parameter's own `regularizer` replaces it.
        l1_decay: L1 decay. As in Paddle, `rescale_grad` scales it too.
        decay_mask: Per leaf, False for no decay or a multiplier of the optimizer's decays.
            Default: True.
        lr_scale: Per leaf, a multiplier of the learning rate, beside the parameter's own.
            Default: 1.
        rescale_grad: A multiplier of the gradient, such as one over a loss scale.
        dampening: As in SINGA and torch, it spares the first step and needs a nonzero momentum.
        multi_precision: Short for `master_weights(momentum(...))`.
        grad_clip: A `ClipGradByValue`, `ClipGradByNorm` or `ClipGradByGlobalNorm`, which comes
            first.
        name: Paddle's label for static graphs, which has no use here.

    Returns:
        A transformation whose `update` needs `params` only for decay.

    >>> tx = momentum(0.5, 0.5)
    >>> params, grads = {"w": jnp.array(4.0)}, {"w": jnp.array(1.0)}
    >>> state = tx.init(params)
    >>> for _ in range(2):
    ...     updates, state = tx.update(grads, state, params)
    ...     params = optax.apply_updates(params, updates)
    >>> float(params["w"])
    2.75
    """
    options = Options(
        learning_rate,
        grad_clip,
        decay_mask,
        lr_scale,
        multi_precision,
        weight_decay,
        l1_decay,
        rescale_grad=rescale_grad,
    )
    dampening = check_number("dampening", dampening, 0, 1)
    if use_nesterov and concrete(dampening):
        raise ValueError("use_nesterov needs dampening=0.")
    constants = {
        "momentum": check_share("momentum", momentum, math.inf),
        "dampening": None if concrete(dampening) == 0 else dampening,
    }
    step = functools.partial(_momentum_step, use_nesterov=use_nesterov)
    return transformation(
        Rule("momentum", MomentumState, step, constants, {"velocity": 0}), options
    )


def _momentum_step(
    leaf: Leaf,
    velocity: jax.Array,
    momentum: jax.Array,
    dampening: jax.Array | None,
    use_nesterov: bool,
) -> tuple[jax.Array, jax.Array]:
    added = leaf.grad
    if dampening is not None:
        added *= jnp.where((leaf.count > 0) & (momentum != 0), 1 - dampening, 1)
    velocity = momentum * velocity + added
    return -leaf.rate * (leaf.grad + momentum * velocity if use_nesterov else velocity), velocity
