"""Adagrad, and the two that forget old gradients: Adadelta and RMSProp."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.checks import check_number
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


class AdagradState(NamedTuple):
    """The number of updates so far, and the sum of the squared gradients.

    >>> state = adagrad(0.1, initial_accumulator_value=0.5).init(0.0)
    >>> isinstance(state, AdagradState), float(state.moment)
    (True, 0.5)
    """

    count: jax.Array  # type: ignore[assignment]
    moment: PyTree


def adagrad(
    learning_rate: LearningRate,
    epsilon: ArrayLike = 1e-6,
    *,
    initial_accumulator_value: ArrayLike = 0.0,
    weight_decay: WeightDecay = None,
    grad_clip: ClipGradBase | None = None,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    multi_precision: bool = False,
    name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `Adagrad`. With `s` the sum of `g**2` so far:

        update = -learning_rate * g / (sqrt(s) + epsilon)

    This is the diagonal method of Duchi et al. (2011), "Adaptive subgradient methods for online
    learning and stochastic optimization". optax's has `epsilon` under the root.

    Args:
        learning_rate, weight_decay: As for `momentum`.
        epsilon: Keeps the divisor above 0.
        initial_accumulator_value: Where `s` starts.
        grad_clip, decay_mask, lr_scale, multi_precision, name: As for `momentum`.

    Returns:
        A transformation whose `update` needs `params` only for decay.

    >>> tx = adagrad(0.5)
    >>> round(float(tx.update(2.0, tx.init(4.0), 4.0)[0]), 3)
    -0.5
    """
    options = Options(learning_rate, grad_clip, decay_mask, lr_scale, multi_precision, weight_decay)
    constants = {"epsilon": check_number("epsilon", epsilon, 0)}
    slots = {"moment": check_number("initial_accumulator_value", initial_accumulator_value, 0)}
    return transformation(Rule("adagrad", AdagradState, _adagrad_step, constants, slots), options)


def _adagrad_step(leaf: Leaf, moment: jax.Array, epsilon: jax.Array) -> tuple[jax.Array, ...]:
    moment = moment + leaf.grad * leaf.grad.conj()
    return -leaf.rate * leaf.grad / (jnp.sqrt(moment) + epsilon), moment


class AdadeltaState(NamedTuple):
    """The number of updates so far, and the moving averages of `g**2` and of `step**2`.

    >>> state = adadelta().init(0.0)
    >>> isinstance(state, AdadeltaState), float(state.avg_squared_grad)
    (True, 0.0)
    """

    count: jax.Array  # type: ignore[assignment]
    avg_squared_grad: PyTree
    avg_squared_update: PyTree


def adadelta(
    learning_rate: LearningRate = 0.001,
    epsilon: ArrayLike = 1e-6,
    rho: ArrayLike = 0.95,
    *,
    weight_decay: WeightDecay = None,
    grad_clip: ClipGradBase | None = None,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    multi_precision: bool = False,
    name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `Adadelta`. With the averages `s` and `d` from 0:

        s = rho * s + (1 - rho) * g**2
        step = sqrt((d + epsilon) / (s + epsilon)) * g
        d = rho * d + (1 - rho) * step**2
        update = -learning_rate * step

    This is the method of Zeiler (2012), "ADADELTA: an adaptive learning rate method".

    Args:
        learning_rate, weight_decay: As for `momentum`.
        epsilon: Starts the steps off, and keeps the divisor above 0.
        rho: The share of each average that a step keeps.
        grad_clip, decay_mask, lr_scale, multi_precision, name: As for `momentum`.

    Returns:
        A transformation whose `update` needs `params` only for decay.

    >>> tx = adadelta(1.0)
    >>> round(float(tx.update(2.0, tx.init(4.0), 4.0)[0]), 3)
    -0.004
    """
    options = Options(learning_rate, grad_clip, decay_mask, lr_scale, multi_precision, weight_decay)
    constants = {"rho": check_share("rho", rho), "eps": check_number("epsilon", epsilon, 0)}
    slots = {"avg_squared_grad": 0, "avg_squared_update": 0}
    return transformation(
        Rule("adadelta", AdadeltaState, _adadelta_step, constants, slots), options
    )


def _adadelta_step(
    leaf: Leaf, avg_squared_grad: jax.Array, avg_squared_update: jax.Array, **constants: jax.Array
) -> tuple[jax.Array, ...]:
    state = optax.ScaleByAdaDeltaState(avg_squared_grad, avg_squared_update)
    step, state = optax.scale_by_adadelta(**constants).update(leaf.grad, state)
    return -leaf.rate * step, *state


class RMSPropState(NamedTuple):
    """The state of `rmsprop`. `mean_grad` and `momentum` are None unless their option is on.

    >>> state = rmsprop(0.1).init(0.0)
    >>> isinstance(state, RMSPropState), state.momentum
    (True, None)
    """

    count: jax.Array  # type: ignore[assignment]
    mean_square: PyTree
    mean_grad: PyTree
    momentum: PyTree


def rmsprop(
    learning_rate: LearningRate,
    rho: ArrayLike = 0.95,
    epsilon: ArrayLike = 1e-6,
    momentum: ArrayLike = 0.0,
    centered: bool = False,
    *,
    weight_decay: WeightDecay = None,
    grad_clip: ClipGradBase | None = None,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    multi_precision: bool = False,
    name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `RMSProp`. With `s`, `m` and `v` from 0:

        s = rho * s + (1 - rho) * g**2
        m = rho * m + (1 - rho) * g if centered else 0
        v = momentum * v + learning_rate * g / sqrt(s - m**2 + epsilon)
        update = -v

    This is the method of Tieleman and Hinton's lecture 6.5 (2012). The centered form is from Graves
    (2013), "Generating sequences with recurrent neural networks".

    Args:
        learning_rate, weight_decay: As for `momentum`.
        rho: The share of each average that a step keeps.
        epsilon: Keeps the divisor above 0.
        momentum: The share of the last update that each one keeps.
        centered: Divide by the gradient's standard deviation instead of its root mean square.
        grad_clip, decay_mask, lr_scale, multi_precision, name: As for `momentum`.

    Returns:
        A transformation whose `update` needs `params` only for decay.

    >>> tx = rmsprop(0.5, rho=0.75)
    >>> round(float(tx.update(2.0, tx.init(4.0), 4.0)[0]), 3)
    -1.0
    """
    options = Options(learning_rate, grad_clip, decay_mask, lr_scale, multi_precision, weight_decay)
    constants = {
        "rho": check_share("rho", rho),
        "epsilon": check_number("epsilon", epsilon, 0),
        "kept": check_share("momentum", momentum, math.inf),
    }
    slots = {"mean_square": 0} | ({"mean_grad": 0} if centered else {})
    # An array may change later, as under inject_hyperparams, and a state's layout may not.
    if isinstance(momentum, jax.Array) or momentum:
        slots["momentum"] = 0
    return transformation(Rule("rmsprop", RMSPropState, _rmsprop_step, constants, slots), options)


def _rmsprop_step(
    leaf: Leaf,
    mean_square: jax.Array,
    mean_grad: jax.Array | None = None,
    momentum: jax.Array | None = None,
    **c: jax.Array,
) -> tuple[jax.Array, ...]:
    variance = optax.tree.update_moment_per_elem_norm(leaf.grad, mean_square, c["rho"], 2)
    slots = [variance]
    if mean_grad is not None:
        mean_grad = optax.tree.update_moment(leaf.grad, mean_grad, c["rho"], 1)
        slots.append(mean_grad)
        # A steady gradient rounds this below 0, which is NaN in Paddle and in optax.
        variance = jnp.maximum(variance - mean_grad * mean_grad.conj(), 0)
    step = leaf.rate * leaf.grad * jax.lax.rsqrt(variance + c["epsilon"])
    if momentum is not None:
        step += c["kept"] * momentum
        slots.append(step)
    return -step, *slots
