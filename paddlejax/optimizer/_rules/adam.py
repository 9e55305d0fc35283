"""Adam, and the two that add decoupled decay to its step: AdamW and Lamb."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.attributes import L1Decay, L2Decay
from paddlejax._core.checks import check_number
from paddlejax._core.clip import ClipGradBase
from paddlejax._core.globs import Selector
from paddlejax._core.paths import PyTree
from paddlejax.optimizer._rules.driver import Leaf, Rule, Values, transformation
from paddlejax.optimizer._rules.options import (
    LearningRate,
    Options,
    Parameter,
    WeightDecay,
    check_callback,
    check_share,
)


class AdamState(NamedTuple):
    """The state of `adam`, `adamw` and `lamb`, under Paddle's names.

    `moment2_max` is None without `amsgrad`. The powers are `beta**t` of the next update. They are
    kept apart from `count`, which schedules read, because Paddle's files hold them and no count.

    >>> state = adam(beta1=0.5).init(0.0)
    >>> isinstance(state, AdamState), float(state.beta1_pow)
    (True, 0.5)
    """

    count: jax.Array  # type: ignore[assignment]
    moment1: PyTree
    moment2: PyTree
    moment2_max: PyTree
    beta1_pow: jax.Array
    beta2_pow: jax.Array


def adam(
    learning_rate: LearningRate = 0.001,
    beta1: ArrayLike = 0.9,
    beta2: ArrayLike = 0.999,
    epsilon: ArrayLike = 1e-8,
    *,
    weight_decay: WeightDecay = None,
    amsgrad: bool = False,
    lazy_mode: bool = False,
    grad_clip: ClipGradBase | None = None,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    multi_precision: bool = False,
    name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `Adam`. At update `t`, from 1, with the moments `m` and `v` from 0:

        g = g + weight_decay * p
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        update = -learning_rate * m / (1 - beta1**t) / (sqrt(v / (1 - beta2**t)) + epsilon)

    This is the method of Kingma and Ba (2015), "Adam: a method for stochastic optimization". Its
    decay is coupled: see `adamw` for the other kind.

    Args:
        learning_rate, weight_decay: As for `momentum`.
        beta1, beta2: The share of each moment that a step keeps.
        epsilon: Keeps the divisor above 0.
        amsgrad: Divide by the largest `v` so far, as in Reddi et al. (2018), "On the convergence of
            Adam and beyond". Unlike optax's, the maximum is taken before the bias correction.
        lazy_mode: Must be False, since JAX's gradients are dense.
        grad_clip, decay_mask, lr_scale, multi_precision, name: As for `momentum`.

    Returns:
        A transformation whose `update` needs `params` only for decay.

    >>> tx = adam(0.5)
    >>> round(float(tx.update(2.0, tx.init(4.0), 4.0)[0]), 3)
    -0.5
    """
    options = Options(learning_rate, grad_clip, decay_mask, lr_scale, multi_precision, weight_decay)
    _check_not_lazy(lazy_mode)
    return transformation(_rule("adam", _adam_step, beta1, beta2, epsilon, amsgrad), options)


def adamw(
    learning_rate: LearningRate = 0.001,
    beta1: ArrayLike = 0.9,
    beta2: ArrayLike = 0.999,
    epsilon: ArrayLike = 1e-8,
    *,
    weight_decay: ArrayLike = 0.01,
    lr_ratio: Callable[[Parameter], ArrayLike] | None = None,
    apply_decay_param_fun: Callable[[Parameter], bool] | None = None,
    amsgrad: bool = False,
    lazy_mode: bool = False,
    grad_clip: ClipGradBase | None = None,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    multi_precision: bool = False,
    name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `AdamW`: the update of `adam`, less `learning_rate * weight_decay * p`.

    This is the method of Loshchilov and Hutter (2019), "Decoupled weight decay regularization".
    The two functions get a parameter's name: that of its `ParamAttr`, or else its dotted path. The
    name also has `.name`, `.shape` and `.ndim`, so functions written for Paddle's parameters work.

    Args:
        learning_rate, beta1, beta2, epsilon, amsgrad, lazy_mode: As for `adam`.
        weight_decay: A number. As in Paddle, a parameter's own `regularizer` does not replace it,
            and joins the gradient as well.
        lr_ratio: A function that gives a multiplier of each parameter's rate.
        apply_decay_param_fun: A function that says whether a parameter is decayed.
        grad_clip, decay_mask, lr_scale, multi_precision, name: As for `momentum`.

    Returns:
        A transformation whose `update` needs `params`.

    >>> tx = adamw(0.5, weight_decay=0.25)
    >>> round(float(tx.update(2.0, tx.init(4.0), 4.0)[0]), 3)
    -1.0
    """
    if isinstance(weight_decay, L1Decay | L2Decay):
        raise TypeError("adamw's weight_decay is decoupled, so it is a number and no regularizer.")
    options = Options(
        learning_rate,
        grad_clip,
        decay_mask,
        lr_scale,
        multi_precision,
        decoupled_decay=check_number("weight_decay", weight_decay, 0),
        is_decayed=check_callback("apply_decay_param_fun", apply_decay_param_fun),
        lr_ratio=check_callback("lr_ratio", lr_ratio),
    )
    _check_not_lazy(lazy_mode)
    return transformation(_rule("adamw", _adam_step, beta1, beta2, epsilon, amsgrad), options)


def lamb(
    learning_rate: LearningRate = 0.001,
    lamb_weight_decay: ArrayLike = 0.01,
    beta1: ArrayLike = 0.9,
    beta2: ArrayLike = 0.999,
    epsilon: ArrayLike = 1e-6,
    *,
    exclude_from_weight_decay_fn: Callable[[Parameter], bool] | None = None,
    always_adapt: bool = False,
    grad_clip: ClipGradBase | None = None,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    multi_precision: bool = False,
    name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `Lamb`. With `-learning_rate * r` the update of `adamw`, and norms over each leaf:

        update = -learning_rate * r * (|p| / |r| if both are above 0 else 1)

    This is the method of You et al. (2020), "Large batch optimization for deep learning".

    Args:
        learning_rate, beta1, beta2, epsilon: As for `adam`.
        lamb_weight_decay: As `weight_decay` is for `adamw`.
        exclude_from_weight_decay_fn: A function that says whether a parameter is spared. It gets
            what those of `adamw` get.
        always_adapt: Apply the trust ratio `|p| / |r|` also to parameters that have no decay.
        grad_clip, decay_mask, lr_scale, multi_precision, name: As for `momentum`.

    Returns:
        A transformation whose `update` needs `params`.

    >>> tx = lamb(0.5)
    >>> round(float(tx.update(2.0, tx.init(4.0), 4.0)[0]), 3)
    -2.0
    """
    is_spared = check_callback("exclude_from_weight_decay_fn", exclude_from_weight_decay_fn)
    options = Options(
        learning_rate,
        grad_clip,
        decay_mask,
        lr_scale,
        multi_precision,
        decoupled_decay=check_number("lamb_weight_decay", lamb_weight_decay, 0),
        is_decayed=is_spared and (lambda parameter: not is_spared(parameter)),
    )
    step = functools.partial(_lamb_step, always_adapt=always_adapt)
    return transformation(_rule("lamb", step, beta1, beta2, epsilon), options)


def checked_betas(beta1: ArrayLike, beta2: ArrayLike, epsilon: ArrayLike) -> Values:
    return {
        "beta1": check_share("beta1", beta1),
        "beta2": check_share("beta2", beta2),
        "epsilon": check_number("epsilon", epsilon, 0),
    }


def moments(
    grad: jax.Array, moment1: jax.Array, moment2: jax.Array, beta1: jax.Array, beta2: jax.Array
) -> tuple[jax.Array, jax.Array]:
    return (
        optax.tree.update_moment(grad, moment1, beta1, 1),
        optax.tree.update_moment_per_elem_norm(grad, moment2, beta2, 2),
    )


def _check_not_lazy(lazy_mode: bool) -> None:
    if lazy_mode:
        raise ValueError("lazy_mode=True is for sparse gradients, and JAX's are dense.")


def _rule(
    name: str, step: Any, beta1: Any, beta2: Any, epsilon: Any, amsgrad: bool = False
) -> Rule:
    constants = checked_betas(beta1, beta2, epsilon)
    slots = {"moment1": 0, "moment2": 0} | ({"moment2_max": 0} if amsgrad else {})
    scalars = {"beta1_pow": beta1, "beta2_pow": beta2}
    return Rule(name, AdamState, step, constants, slots, scalars, _advance, name != "adam")


def _advance(
    state: AdamState, beta1: jax.Array, beta2: jax.Array, epsilon: jax.Array
) -> tuple[Values, Values]:
    """Both bias corrections move into scalars, which leaves one division for each element."""
    root = jnp.sqrt(1 - state.beta2_pow)
    powers = {"beta1_pow": state.beta1_pow * beta1, "beta2_pow": state.beta2_pow * beta2}
    gain = root / (1 - state.beta1_pow)
    return powers, {"beta1": beta1, "beta2": beta2, "epsilon": epsilon * root, "gain": gain}


def _direction(
    leaf: Leaf,
    moment1: jax.Array,
    moment2: jax.Array,
    beta1: jax.Array,
    beta2: jax.Array,
    epsilon: jax.Array,
    gain: jax.Array,
    moment2_max: jax.Array | None = None,
) -> tuple[jax.Array, ...]:
    slots: tuple[jax.Array, ...] = moments(leaf.grad, moment1, moment2, beta1, beta2)
    if moment2_max is not None:
        slots = *slots, jnp.maximum(moment2_max, slots[1])
    direction = gain * slots[0] / (jnp.sqrt(slots[-1]) + epsilon)
    return direction if leaf.decay is None else direction + leaf.decay * leaf.param, *slots


def _adam_step(leaf: Leaf, **own: jax.Array) -> tuple[jax.Array, ...]:
    direction, *slots = _direction(leaf, **own)
    return -leaf.rate * direction, *slots


def _lamb_step(leaf: Leaf, always_adapt: bool, **own: jax.Array) -> tuple[jax.Array, ...]:
    direction, *slots = _direction(leaf, **own)
    if not always_adapt and leaf.decay is None:
        return -leaf.rate * direction, *slots
    # optax's scale_by_trust_ratio takes each of the two norms twice.
    sizes = jnp.stack([optax.tree.norm(x, squared=True) for x in (leaf.param, direction)])
    adapts = jnp.all(sizes > 0) & (always_adapt or leaf.decay > 0)
    of_param, of_direction = jnp.sqrt(jnp.where(adapts, sizes, 1))
    return -leaf.rate * (of_param / of_direction) * direction, *slots
