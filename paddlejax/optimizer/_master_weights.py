"""A float32 master copy of 16-bit parameters."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from paddlejax._core.attributes import trained_leaves
from paddlejax._core.checks import is_inexact, widen
from paddlejax._core.paths import PyTree, leaves_by_path, only_leaves, with_leaves
from paddlejax._core.state import check_state, required_params


class MasterWeightsState(NamedTuple):
    """Float32 copies of the narrower parameters, and the wrapped transformation's state.

    >>> state = master_weights(optax.sgd(0.1)).init(jnp.ones((), jnp.bfloat16))
    >>> isinstance(state, MasterWeightsState), state.master
    (True, Array(1., dtype=float32))
    """

    master: PyTree
    inner_state: optax.OptState


def master_weights(tx: optax.GradientTransformation) -> optax.GradientTransformationExtraArgs:
    """Run `tx` on float32 copies of 16-bit parameters, so that small steps add up.

    These are the master weights of Micikevicius et al. (2018), "Mixed precision training". With
    `round` to the nearest value of the parameter's dtype:

        master = master if round(master) == param else param
        master = master + tx.update(float32(grad), state, master)
        update = round(master) - param

    The first line lets a parameter that was edited outside replace its master. Float32 and float64
    parameters are their own masters, and frozen ones need none.

    Args:
        tx: The whole optimizer, since this goes outermost.

    Returns:
        A transformation whose `update` needs `params`, passes further keywords on to `tx`, and
        gives float32 updates for 16-bit parameters.

    >>> tx = master_weights(optax.sgd(2.0**-10))
    >>> param = jnp.ones((), jnp.bfloat16)
    >>> state = tx.init(param)
    >>> for _ in range(8):  # Each step alone would round away.
    ...     update, state = tx.update(jnp.ones_like(param), state, param)
    ...     param = optax.apply_updates(param, update)
    >>> float(param)
    0.9921875
    """
    inner = optax.with_extra_args_support(tx)

    def init(params: PyTree) -> MasterWeightsState:
        masters = _widened(trained_leaves(params))
        return MasterWeightsState(
            only_leaves(params, masters), inner.init(with_leaves(params, masters))
        )

    def update(
        grads: PyTree, state: MasterWeightsState, params: PyTree = None, **extra_args: Any
    ) -> tuple[PyTree, MasterWeightsState]:
        check_state(state, MasterWeightsState)
        masters = leaves_by_path(state.master)
        weights = required_params("master_weights", params, masters)
        for path, master in masters.items():
            weight = weights[path]
            masters[path] = jnp.where(_round(master, weight.dtype) == weight, master, widen(weight))

        updates, inner_state = inner.update(
            with_leaves(grads, _widened(leaves_by_path(grads))),
            state.inner_state,
            with_leaves(params, masters),
            **extra_args,
        )

        steps = leaves_by_path(updates)
        for path in filter(steps.__contains__, masters):
            masters[path] += steps[path].astype(jnp.float32)
            steps[path] = _round(masters[path], weights[path].dtype) - widen(weights[path])
        return with_leaves(updates, steps), MasterWeightsState(
            with_leaves(state.master, masters), inner_state
        )

    return optax.GradientTransformationExtraArgs(init, update)


def _widened(leaves: dict[str, Any]) -> dict[str, jax.Array]:
    return {
        path: widen(leaf)
        for path, leaf in leaves.items()
        if is_inexact(leaf) and jnp.result_type(leaf).itemsize < 4
    }


def _round(master: jax.Array, dtype: np.dtype) -> jax.Array:
    """The nearest value of `dtype`, in float32. XLA may drop a cast down and up as redundant."""
    info = jnp.finfo(dtype)
    rounded = jax.lax.reduce_precision(master, info.nexp, info.nmant)
    if info.nexp == jnp.finfo(jnp.float32).nexp:
        return rounded
    # reduce_precision flushes the narrow type's subnormals to zero.
    spacing = float(info.smallest_subnormal)
    subnormal = jnp.round(master / spacing) * spacing
    return jnp.where(jnp.abs(master) < float(info.smallest_normal), subnormal, rounded)
