"""Adam with another norm, with Nesterov's momentum, and with a rectified variance."""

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
from paddlejax.optimizer._rules.adam import checked_betas, moments
from paddlejax.optimizer._rules.driver import Leaf, Rule, Values, transformation
from paddlejax.optimizer._rules.options import (
    LearningRate,
    Options,
    WeightDecay,
)

MOMENTUM_DECAY_BASE = 0.96
_MOMENTS = {"moment1": 0, "moment2": 0}


class AdamaxState(NamedTuple):
    """The state of `adamax`, under Paddle's names. The power is that of the next update.

    >>> state = adamax(beta1=0.5).init(0.0)
    >>> isinstance(state, AdamaxState), float(state.beta1_pow)
    (True, 0.5)
    """

    count: jax.Array  # type: ignore[assignment]
    moment: PyTree
    inf_norm: PyTree
    beta1_pow: jax.Array


def adamax(
    learning_rate: LearningRate = 0.001,
    beta1: ArrayLike = 0.9,
    beta2: ArrayLike = 0.999,
    epsilon: ArrayLike = 1e-8,
    *,
    weight_decay: WeightDecay = None,
    grad_clip: ClipGradBase | None = None,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    multi_precision: bool = False,
    name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `Adamax`. With `m` as in `adam`, and `u` from 0:

        u = max(beta2 * u + epsilon, |g|)
        update = -learning_rate * m / (1 - beta1**t) / u

    This is section 7 of Kingma and Ba (2015), "Adam: a method for stochastic optimization". optax
    and torch add `epsilon` to `|g|` instead.

    Args:
        learning_rate, beta1, beta2, epsilon, weight_decay: As for `adam`.
        grad_clip, decay_mask, lr_scale, multi_precision, name: As for `momentum`.

    Returns:
        A transformation whose `update` needs `params` only for decay.

    >>> tx = adamax(0.5)
    >>> round(float(tx.update(2.0, tx.init(4.0), 4.0)[0]), 3)
    -0.5
    """
    options = Options(learning_rate, grad_clip, decay_mask, lr_scale, multi_precision, weight_decay)
    constants, slots = checked_betas(beta1, beta2, epsilon), {"moment": 0, "inf_norm": 0}
    rule = Rule(
        "adamax", AdamaxState, _adamax_step, constants, slots, {"beta1_pow": beta1}, _adamax_advance
    )
    return transformation(rule, options)


def _adamax_advance(state: AdamaxState, **constants: jax.Array) -> tuple[Values, Values]:
    power = state.beta1_pow
    return {"beta1_pow": power * constants["beta1"]}, constants | {"gain": 1 / (1 - power)}


def _adamax_step(
    leaf: Leaf, moment: jax.Array, inf_norm: jax.Array, **c: jax.Array
) -> tuple[jax.Array, ...]:
    moment = optax.tree.update_moment(leaf.grad, moment, c["beta1"], 1)
    inf_norm = jnp.maximum(c["beta2"] * inf_norm + c["epsilon"], jnp.abs(leaf.grad))
    return -leaf.rate * c["gain"] * moment / inf_norm, moment, inf_norm


class NAdamState(NamedTuple):
    """The state of `nadam`. The three scalars are `t`, `beta2**t` and `mu(1) * ... * mu(t)` so far.

    >>> state = nadam().init(0.0)
    >>> isinstance(state, NAdamState), float(state.mu_product)
    (True, 1.0)
    """

    count: jax.Array  # type: ignore[assignment]
    moment1: PyTree
    moment2: PyTree
    steps: jax.Array
    beta2_pow: jax.Array
    mu_product: jax.Array


def nadam(
    learning_rate: LearningRate = 0.002,
    beta1: ArrayLike = 0.9,
    beta2: ArrayLike = 0.999,
    epsilon: ArrayLike = 1e-8,
    momentum_decay: ArrayLike = 0.004,
    *,
    weight_decay: WeightDecay = None,
    grad_clip: ClipGradBase | None = None,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    multi_precision: bool = False,
    name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `NAdam`. With `m` and `v` as in `adam`, and `P(t) = mu(1) * ... * mu(t)`:

        mu(t) = beta1 * (1 - 0.96**(t * momentum_decay) / 2)
        ahead = mu(t + 1) * m / (1 - P(t + 1)) + (1 - mu(t)) * g / (1 - P(t))
        update = -learning_rate * ahead / (sqrt(v / (1 - beta2**t)) + epsilon)

    This is the method of Dozat (2016), "Incorporating Nesterov momentum into Adam", with the rising
    momentum that optax's leaves out.

    Args:
        learning_rate, beta1, beta2, epsilon, weight_decay: As for `adam`.
        momentum_decay: How fast the momentum rises from `beta1 / 2` to `beta1`.
        grad_clip, decay_mask, lr_scale, multi_precision, name: As for `momentum`.

    Returns:
        A transformation whose `update` needs `params` only for decay.

    >>> tx = nadam(0.5)
    >>> round(float(tx.update(2.0, tx.init(4.0), 4.0)[0]), 3)
    -0.528
    """
    options = Options(learning_rate, grad_clip, decay_mask, lr_scale, multi_precision, weight_decay)
    constants = checked_betas(beta1, beta2, epsilon)
    constants["momentum_decay"] = check_number("momentum_decay", momentum_decay, 0)
    scalars = {"steps": 0, "beta2_pow": 1, "mu_product": 1}
    rule = Rule("nadam", NAdamState, _nadam_step, constants, _MOMENTS, scalars, _nadam_advance)
    return transformation(rule, options)


def _nadam_advance(
    state: NAdamState, momentum_decay: jax.Array, **c: jax.Array
) -> tuple[Values, Values]:
    def mu(t: jax.Array) -> jax.Array:
        return c["beta1"] * (1 - jnp.exp(math.log(MOMENTUM_DECAY_BASE) * momentum_decay * t) / 2)

    t = state.steps + 1
    power, product = state.beta2_pow * c["beta2"], state.mu_product * mu(t)
    root = jnp.sqrt(1 - power)
    return {"steps": t, "beta2_pow": power, "mu_product": product}, c | {
        "epsilon": c["epsilon"] * root,
        "of_moment": root * mu(t + 1) / (1 - product * mu(t + 1)),
        "of_grad": root * (1 - mu(t)) / (1 - product),
    }


def _nadam_step(
    leaf: Leaf, moment1: jax.Array, moment2: jax.Array, **c: jax.Array
) -> tuple[jax.Array, ...]:
    moment1, moment2 = moments(leaf.grad, moment1, moment2, c["beta1"], c["beta2"])
    ahead = c["of_moment"] * moment1 + c["of_grad"] * leaf.grad
    return -leaf.rate * ahead / (jnp.sqrt(moment2) + c["epsilon"]), moment1, moment2


class RAdamState(NamedTuple):
    """The state of `radam`. Its scalars are `t`, the betas' powers, and Paddle's `rho`.

    That is `t * beta2**t / (1 - beta2**t)`, which the rounded power would not give back exactly.

    >>> state = radam().init(0.0)
    >>> isinstance(state, RAdamState), float(state.beta1_pow)
    (True, 1.0)
    """

    count: jax.Array  # type: ignore[assignment]
    moment1: PyTree
    moment2: PyTree
    steps: jax.Array
    beta1_pow: jax.Array
    beta2_pow: jax.Array
    rho: jax.Array


def radam(
    learning_rate: LearningRate = 0.001,
    beta1: ArrayLike = 0.9,
    beta2: ArrayLike = 0.999,
    epsilon: ArrayLike = 1e-8,
    *,
    weight_decay: WeightDecay = None,
    grad_clip: ClipGradBase | None = None,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    multi_precision: bool = False,
    name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `RAdam`. With `m` and `v` as in `adam`, and `top = 2 / (1 - beta2) - 1`:

        n = top - 2 * t * beta2**t / (1 - beta2**t)
        r = sqrt((n - 4) * (n - 2) * top / ((top - 4) * (top - 2) * n))
        scale = r * sqrt(1 - beta2**t) / (sqrt(v) + epsilon) if n > 5 else 1
        update = -learning_rate * m / (1 - beta1**t) * scale

    This is the method of Liu et al. (2020), "On the variance of the adaptive learning rate and
    beyond".

    Args:
        learning_rate, beta1, beta2, epsilon, weight_decay: As for `adam`.
        grad_clip, decay_mask, lr_scale, multi_precision, name: As for `momentum`.

    Returns:
        A transformation whose `update` needs `params` only for decay.

    >>> tx = radam(0.5)
    >>> round(float(tx.update(2.0, tx.init(4.0), 4.0)[0]), 3)
    -1.0
    """
    options = Options(learning_rate, grad_clip, decay_mask, lr_scale, multi_precision, weight_decay)
    constants = checked_betas(beta1, beta2, epsilon)
    scalars = {"steps": 0, "beta1_pow": 1, "beta2_pow": 1, "rho": 1}
    rule = Rule("radam", RAdamState, _radam_step, constants, _MOMENTS, scalars, _radam_advance)
    return transformation(rule, options)


def _radam_advance(state: RAdamState, **c: jax.Array) -> tuple[Values, Values]:
    beta2, t = c["beta2"], state.steps + 1
    power1, power2 = state.beta1_pow * c["beta1"], state.beta2_pow * beta2
    h, top = -jnp.log(beta2) / 2, (1 + beta2) / (1 - beta2)
    rho = -t * beta2**t / jnp.expm1(-2 * t * h)
    # Early on n is about t, and top - 2 * rho cancels. There, n = t + L(h) - t * L(t * h).
    length = jnp.where(t * h < 0.1, t + _langevin(h) - t * _langevin(t * h), top - 2 * rho)
    n, top = jnp.maximum(length, 5), jnp.maximum(top, 5)
    squared = (n - 4) * (n - 2) * top / ((top - 4) * (top - 2) * n)
    return {"steps": t, "beta1_pow": power1, "beta2_pow": power2, "rho": rho}, c | {
        "gain": 1 / (1 - power1),
        "rectifier": jnp.where(length > 5, jnp.sqrt(squared * (1 - power2)), 0),
    }


def _langevin(x: jax.Array) -> jax.Array:
    """The series of Langevin's function `L(x) = coth(x) - 1 / x`, for small `x`."""
    return x * (1 / 3 - x**2 * (1 / 45 - x**2 * (2 / 945 - x**2 / 4725)))


def _radam_step(
    leaf: Leaf, moment1: jax.Array, moment2: jax.Array, **c: jax.Array
) -> tuple[jax.Array, ...]:
    moment1, moment2 = moments(leaf.grad, moment1, moment2, c["beta1"], c["beta2"])
    scale = jnp.where(c["rectifier"] > 0, c["rectifier"] / (jnp.sqrt(moment2) + c["epsilon"]), 1)
    return -leaf.rate * c["gain"] * moment1 * scale, moment1, moment2
