"""Averaging parameters over Paddle's sliding window."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.attributes import ORDINARY, attributes_by_path, trained_leaves
from paddlejax._core.checks import check_number, concrete, working_dtype
from paddlejax._core.globs import Selector, check_selector, select, warn_about_ties
from paddlejax._core.paths import PyTree, leaves_by_path, only_leaves, with_leaves
from paddlejax._core.state import (
    as_count,
    check_state,
    full_like,
    in_groups,
    required_params,
    update_if,
)

# Blocked summation: a step adds to `recent` only, which is added to `settled` once in this many.
# The sums are stored divided by this number, so it is part of the state's format.
_BLOCK = 32

_Leaves = dict[str, jax.Array]
_Sums = tuple[jax.Array, jax.Array, jax.Array]


class ModelAverageState(NamedTuple):
    """Paddle's three counters, and three sums of parameters, each divided by 32.

    The open window's `num_accumulates` steps are in `recent + settled`, and the last closed
    window's `old_num_accumulates` steps in `previous`.

    >>> average = model_average(0.15)
    >>> _, state = average.update(None, average.init(0.0), 8.0)
    >>> isinstance(state, ModelAverageState), int(state.num_accumulates), float(state.recent)
    (True, 1, 0.25)
    """

    num_updates: jax.Array
    num_accumulates: jax.Array
    old_num_accumulates: jax.Array
    recent: PyTree
    settled: PyTree
    previous: PyTree


def model_average(
    average_window_rate: ArrayLike,
    *,
    min_average_window: ArrayLike = 10000,
    max_average_window: ArrayLike = 10000,
    mask: Selector = None,
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `ModelAverage`: track the mean of `params + updates`, and pass the updates on.

    This is Polyak-Ruppert averaging (Polyak and Juditsky, 1992, "Acceleration of stochastic
    approximation by averaging") over the latest iterates only: those of the open window and the
    last closed one.

        mean = (sum(open window) + sum(closed window)) / (num_accumulates + old_num_accumulates)

    A window closes once its length is

        max(min_average_window, min(max_average_window, trunc(num_updates * average_window_rate)))

    Put this last in a chain, and read the mean with `averaged_params`. `update(None, state, tree)`
    averages any tree, such as batch-norm statistics. Integer leaves are never averaged, and nor are
    parameters whose `ParamAttr` turns off `do_model_average` or `trainable`.

    Args:
        average_window_rate: A window's length as a share of all steps so far.
        min_average_window: The shortest window.
        max_average_window: The longest window.
        mask: Per leaf, False to leave it out. Default: True.

    Returns:
        A transformation whose `update` needs `params`. Its state is three times their size.

    >>> from paddlejax.optimizer import averaged_params
    >>> average = model_average(0.15, min_average_window=2, max_average_window=4)
    >>> state = average.init(0.0)
    >>> for value in (1.0, 2.0, 6.0):
    ...     _, state = average.update(None, state, value)
    >>> float(averaged_params(state, value))
    3.0
    """
    check_number("average_window_rate", average_window_rate, 0)
    check_number("min_average_window", min_average_window, 0)
    check_number("max_average_window", max_average_window, 1)
    check_selector("mask", mask)
    shortest, longest = concrete(min_average_window), concrete(max_average_window)
    if shortest is not None and longest is not None and shortest > longest:
        raise ValueError(
            f"min_average_window ({shortest:.0f}) exceeds max_average_window ({longest:.0f})."
            " Both default to 10000."
        )

    def init(params: PyTree) -> ModelAverageState:
        leaves = averaged_leaves(params, mask)

        def zeros() -> PyTree:
            sums = {path: full_like(leaf, 0, working_dtype(leaf)) for path, leaf in leaves.items()}
            return only_leaves(params, sums)

        # No two fields share a buffer, or the state could not be donated.
        updates, accumulates, old_accumulates = (jnp.zeros((), jnp.int32) for _ in range(3))
        return ModelAverageState(updates, accumulates, old_accumulates, zeros(), zeros(), zeros())

    def update(
        updates: PyTree, state: ModelAverageState, params: PyTree = None
    ) -> tuple[PyTree, ModelAverageState]:
        check_state(state, ModelAverageState)
        recent, settled, previous = _sums(state)
        weights, steps = required_params("model_average", params, recent), leaves_by_path(updates)
        recent = {path: _added(recent[path], weights[path], steps.get(path)) for path in recent}

        num_updates = optax.safe_increment(state.num_updates)
        length = optax.safe_increment(state.num_accumulates)
        # Paddle takes this product in float32, and a wider one would close some windows early.
        share = num_updates.astype(jnp.float32) * jnp.asarray(average_window_rate, jnp.float32)
        closes = (length >= as_count(min_average_window)) & (
            length >= jnp.minimum(as_count(max_average_window), share.astype(jnp.int32))
        )
        is_due = closes | (length % _BLOCK == 0)
        for group in in_groups(recent):
            sums = {path: (recent[path], settled[path], previous[path]) for path in group}
            _, sums = update_if(_settle_each, is_due, (closes, sums))
            opened = update_if(optax.tree.zeros_like, closes, {p: sums[p][1] for p in group})
            for path in group:
                recent[path], _, previous[path] = sums[path]
            settled |= opened
        return updates, ModelAverageState(
            num_updates,
            jnp.where(closes, 0, length),
            jnp.where(closes, length, state.old_num_accumulates),
            with_leaves(state.recent, recent),
            with_leaves(state.settled, settled),
            with_leaves(state.previous, previous),
        )

    return optax.with_extra_args_support(optax.GradientTransformation(init, update))


def averaged_leaves(params: PyTree, mask: Selector) -> _Leaves:
    """The leaves that are trained, and that neither `mask` nor `do_model_average` leaves out."""
    chosen, attributes = select("mask", mask, params), attributes_by_path(params)
    warn_about_ties("mask", mask, params)
    return {
        path: leaf
        for path, leaf in trained_leaves(params).items()
        if chosen.get(path, True) and attributes.get(path, ORDINARY).do_model_average
    }


def window_means(state: ModelAverageState, params: PyTree) -> _Leaves:
    """The mean of each leaf that `state` tracks, in its parameter's dtype."""
    recent, settled, previous = _sums(state)
    weights = required_params("model_average", params, recent)
    counts = jnp.asarray(sum(jax.tree.leaves((state.num_accumulates, state.old_num_accumulates))))
    means = {}
    for path in recent:
        # A state from `vmap` has a count for each member, along the leading axes.
        steps = jnp.expand_dims(counts, range(counts.ndim, recent[path].ndim))
        mean = (recent[path] + settled[path] + previous[path]) / jnp.maximum(steps, 1) * _BLOCK
        weight = weights[path]
        means[path] = jnp.where(steps > 0, mean.astype(jnp.result_type(weight)), weight)
    return means


def _sums(state: ModelAverageState) -> tuple[_Leaves, _Leaves, _Leaves]:
    return (
        leaves_by_path(state.recent),
        leaves_by_path(state.settled),
        leaves_by_path(state.previous),
    )


@jax.jit  # Leaves of one shape are then traced once.
def _added(recent: jax.Array, weight: jax.Array, step: jax.Array | None) -> jax.Array:
    weight = weight if step is None else optax.apply_updates(weight, step)
    return recent + jnp.asarray(weight, recent.dtype) * (1 / _BLOCK)


def _settle_each(carry: tuple[jax.Array, dict[str, _Sums]]) -> tuple[jax.Array, dict[str, _Sums]]:
    closes, sums = carry
    return closes, {path: _settle(closes, *own) for path, own in sums.items()}


@jax.jit
def _settle(closes: jax.Array, recent: jax.Array, settled: jax.Array, previous: jax.Array) -> _Sums:
    """Add `recent` to `settled`, which also becomes `previous` if the window closes.

    This is compensated summation (Kahan, 1965, "Further remarks on reducing truncation errors"),
    with `recent` as the compensation: what the addition rounded away starts the next block's sum.

        total = settled + recent
        recent = recent - (total - settled)
    """
    total = settled + recent
    # The old `settled` is recovered rather than read, so XLA can overwrite both in place.
    remainder = recent - (total - (total - recent))
    recent = jnp.where(closes | ~jnp.isfinite(total), 0, remainder)
    return recent, total, jnp.where(closes, total, previous)
