"""Stochastic gradient descent with momentum."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.checks import check_number, concrete, is_inexact, working_dtype
from paddlejax._core.globs import Selector, check_selector, select, warn_about_ties
from paddlejax._core.paths import PyTree, leaves_by_path, only_leaves, with_leaves
from paddlejax._core.state import check_state, full_like, required_params
from paddlejax.optimizer._master_weights import master_weights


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
    learning_rate: ArrayLike | optax.Schedule,
    momentum: ArrayLike = 0.9,
    *,
    use_nesterov: bool = False,
    weight_decay: ArrayLike = 0.0,
    l1_decay: ArrayLike = 0.0,
    decay_mask: Selector = None,
    lr_scale: Selector = None,
    rescale_grad: ArrayLike = 1.0,
    dampening: ArrayLike = 0.0,
    multi_precision: bool = False,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `Momentum`. For a parameter `p` with gradient `g` and velocity `v` (from 0):

        g = (g + l1_decay * sign(p)) * rescale_grad + weight_decay * p
        v = momentum * v + (1 - dampening) * g
        update = -learning_rate * (g + momentum * v if use_nesterov else v)

    This is the heavy-ball method of Polyak (1964), "Some methods of speeding up the convergence of
    iteration methods". The Nesterov form follows Sutskever et al. (2013), "On the importance of
    initialization and momentum in deep learning", with the learning rate outside the velocity.

    Args:
        learning_rate: A number, or a schedule of the number of earlier updates.
        momentum: The share of the velocity that each step keeps.
        use_nesterov: Step along the next velocity.
        weight_decay: L2 decay, coupled: it passes through the velocity.
        l1_decay: L1 decay. As in Paddle, `rescale_grad` scales it too.
        decay_mask: Per leaf, False for no decay or a multiplier of both decays. Default: True.
        lr_scale: Per leaf, a multiplier of the learning rate. Default: 1.
        rescale_grad: A multiplier of the gradient, such as one over a loss scale.
        dampening: As in SINGA and torch, it spares the first step and needs a nonzero momentum.
        multi_precision: Short for `master_weights(momentum(...))`.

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
    if not callable(learning_rate):
        learning_rate = check_number("learning_rate", learning_rate, 0)
    momentum = check_number("momentum", momentum, 0)
    weight_decay = check_number("weight_decay", weight_decay, 0)
    l1_decay = check_number("l1_decay", l1_decay, 0)
    check_number("rescale_grad", rescale_grad)
    dampening = check_number("dampening", dampening, 0, 1)
    check_selector("decay_mask", decay_mask)
    check_selector("lr_scale", lr_scale)
    _check_not_rounded(momentum)
    if use_nesterov and concrete(dampening):
        raise ValueError("use_nesterov needs dampening=0.")
    # None stands for a term known to be zero, which then costs nothing.
    l1, l2, damping = (None if concrete(x) == 0 else x for x in (l1_decay, weight_decay, dampening))

    def multipliers(tree: PyTree) -> tuple[dict[str, Any], dict[str, Any]]:
        return _multipliers("decay_mask", decay_mask, tree), _multipliers(
            "lr_scale", lr_scale, tree
        )

    def init(params: PyTree) -> MomentumState:
        multipliers(params)  # A mistyped glob fails here rather than at the first update.
        warn_about_ties("decay_mask", decay_mask, params)
        warn_about_ties("lr_scale", lr_scale, params)
        velocity = {
            path: full_like(leaf, 0, working_dtype(leaf))
            for path, leaf in leaves_by_path(params).items()
            if is_inexact(leaf)
        }
        return MomentumState(jnp.zeros((), jnp.int32), only_leaves(params, velocity))

    def regularised(grad: jax.Array, param: ArrayLike | None, decay: Any) -> jax.Array:
        dtype = grad.dtype
        scale = jnp.asarray(rescale_grad, dtype)
        if concrete(decay) == 0 or (l1 is None and l2 is None):
            return grad * scale
        if param is None:  # A traced decay can do without parameters only if it is zero.
            return grad * jnp.where((l1_decay == 0) & (weight_decay == 0), scale, jnp.nan)
        param = jnp.asarray(param, dtype)
        if l1 is not None:
            grad += jnp.asarray(l1 * decay, dtype) * jnp.sign(param)
        grad *= scale
        return grad if l2 is None else grad + jnp.asarray(l2 * decay, dtype) * param

    def update(
        grads: PyTree, state: MomentumState, params: PyTree = None
    ) -> tuple[PyTree, MomentumState]:
        check_state(state, MomentumState)
        velocity, updates = leaves_by_path(state.velocity), leaves_by_path(grads)
        needs_params = params is not None or concrete(l1_decay) or concrete(weight_decay)
        weights = required_params("momentum", params, velocity) if needs_params else {}
        decays, scales = multipliers(grads if params is None else params)
        rate = learning_rate(state.count) if callable(learning_rate) else learning_rate

        # On a CPU, XLA makes a pass for each array that it writes, even with its flag for
        # multi-output fusion. So a step reads or writes a weight's size six times, where one fused
        # loop would do so five times.
        for path, grad in updates.items():
            if not is_inexact(grad):
                updates[path] = jnp.zeros(jnp.shape(grad), jnp.result_type(weights.get(path, 0)))
                continue
            if path not in velocity or jnp.shape(grad) != velocity[path].shape:
                raise ValueError(
                    f"momentum was initialised with no parameter {path} of shape {jnp.shape(grad)}."
                )
            dtype = velocity[path].dtype
            mu = jnp.asarray(momentum, dtype)
            g = regularised(jnp.asarray(grad, dtype), weights.get(path), decays.get(path, 1))
            if damping is not None:
                share = jnp.where((state.count > 0) & (mu != 0), 1 - jnp.asarray(damping, dtype), 1)
                velocity[path] = mu * velocity[path] + share * g
            else:
                velocity[path] = mu * velocity[path] + g
            direction = g + mu * velocity[path] if use_nesterov else velocity[path]
            step = -jnp.asarray(rate, dtype) * jnp.asarray(scales.get(path, 1), dtype) * direction
            # No wider than needed, since apply_if_finite wants the gradients' dtype back.
            updates[path] = step.astype(jnp.result_type(grad, weights.get(path, grad)))

        return with_leaves(grads, updates), MomentumState(
            optax.safe_increment(state.count), with_leaves(state.velocity, velocity)
        )

    tx = optax.with_extra_args_support(optax.GradientTransformation(init, update))
    return master_weights(tx) if multi_precision else tx


def _multipliers(name: str, selector: Selector, tree: PyTree) -> dict[str, Any]:
    chosen = select(name, selector, tree)
    for path, value in chosen.items():
        check_number(f"{name} for {path}", value, 0)
    return chosen


def _check_not_rounded(momentum: Any) -> None:
    dtype = jnp.result_type(momentum)
    if not is_inexact(momentum) or dtype.itemsize >= 4:
        return
    message = (
        f"momentum arrived rounded to {dtype}, in which values near 1 become 1."
        " With 16-bit parameters, give optax.inject_hyperparams hyperparam_dtype=jnp.float32."
    )
    if concrete(momentum) == 1:
        raise ValueError(message)
    warnings.warn(message, stacklevel=3)
