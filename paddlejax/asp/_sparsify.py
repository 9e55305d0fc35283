"""Keeping parameters sparse while they train."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._checks import check_number
from paddlejax._globs import Selector, check_selector
from paddlejax._paths import PyTree, all_paths, leaves_by_path, with_leaves
from paddlejax._state import (
    as_count,
    check_state,
    find_states,
    full_like,
    required_params,
    update_if,
)
from paddlejax.asp._axes import NOTHING_TO_PRUNE, as_globs, prunable_axes
from paddlejax.asp._masks import check_pattern, create_mask

_MasksByAxes = dict[str, dict[str, jax.Array]]


class SparsifyState(NamedTuple):
    """The number of updates so far, and the masks as `{"input_axis,output_axis": {path: mask}}`.

    Layers reveal their axes to `init` only. As dict keys these stay static under `jit` and need no
    special support from a checkpoint library.
    """

    count: jax.Array
    masks_by_axes: _MasksByAxes


def sparsify(
    *,
    n: int = 2,
    m: int = 4,
    mask_algo: str = "mask_1d",
    exclude: str | Iterable[str] = (),
    axes: Selector = None,
    start_step: ArrayLike = 0,
) -> optax.GradientTransformation:
    """Prune at `start_step`, and from then on keep `params + updates` exactly zero off the masks.

    Put this after the optimizer. Gradients and velocities stay dense, as in Paddle.

    Args:
        n, m, mask_algo, exclude, axes: As for `prune_model`.
        start_step: The masks come from the weights as they stand before this update, counted from
            0. Until then they are all True.

    >>> tx = optax.chain(optax.sgd(1.0), sparsify())
    >>> params = {"kernel": jnp.arange(1.0, 5.0).reshape(4, 1)}
    >>> updates, state = tx.update({"kernel": -jnp.ones((4, 1))}, tx.init(params), params)
    >>> optax.apply_updates(params, updates)["kernel"].ravel().tolist()
    [0.0, 0.0, 4.0, 5.0]
    """
    check_pattern(n, m, mask_algo)
    check_selector("axes", axes)
    check_number("start_step", start_step, 0)
    excluded = as_globs(exclude)

    def init(params: PyTree) -> SparsifyState:
        weights = leaves_by_path(params)
        masks: _MasksByAxes = {}
        for path, (i, o) in prunable_axes(params, m, excluded, axes).items():
            masks.setdefault(f"{i},{o}", {})[path] = full_like(weights[path], True, bool)
        # One group of an optax.partition may well hold nothing but biases.
        if not masks and 0 < len(weights) == len(all_paths(params)):
            warnings.warn(NOTHING_TO_PRUNE, stacklevel=2)
        return SparsifyState(jnp.zeros((), jnp.int32), masks)

    def remask(carry: tuple[_MasksByAxes, dict[str, jax.Array]]) -> Any:
        masks, weights = carry
        for pair, group in masks.items():
            i, o = map(int, pair.split(","))
            for path in group:
                group[path] = create_mask(
                    weights[path], n=n, m=m, mask_algo=mask_algo, input_axis=i, output_axis=o
                )
        return masks, weights

    def update(
        updates: PyTree, state: SparsifyState, params: PyTree = None
    ) -> tuple[PyTree, SparsifyState]:
        check_state(state, SparsifyState)
        tracked = get_masks(state)
        leaves = required_params("sparsify", params, tracked)
        weights = {path: leaves[path] for path in tracked}
        masks, _ = update_if(
            remask, state.count == as_count(start_step), (state.masks_by_axes, weights)
        )
        state = SparsifyState(optax.safe_increment(state.count), masks)

        steps = leaves_by_path(updates)
        masked = {
            # `where` also widens a narrower update, which could not cancel its weight exactly.
            path: jnp.where(mask, steps[path], -weights[path])
            for path, mask in get_masks(state).items()
            if path in steps
        }
        return with_leaves(updates, masked), state

    return optax.GradientTransformation(init, update)


def decorate(
    tx: optax.GradientTransformation, **sparsify_options: Any
) -> optax.GradientTransformationExtraArgs:
    """Paddle's name for `optax.chain(tx, sparsify(**sparsify_options))`."""
    return optax.chain(tx, sparsify(**sparsify_options))


def get_masks(opt_state: optax.OptState) -> dict[str, jax.Array]:
    """`{dotted path: boolean mask}` of every `sparsify` inside an optimizer's state."""
    masks: dict[str, jax.Array] = {}
    for state in find_states(opt_state, SparsifyState, "sparsify"):
        for group in state.masks_by_axes.values():
            for path, mask in leaves_by_path(group).items():
                masks[path] = masks[path] & mask if path in masks else mask
    return dict(sorted(masks.items()))
