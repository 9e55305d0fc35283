"""Keeping parameters sparse while they train."""

import dataclasses
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.checks import check_number, concrete, listing
from paddlejax._core.globs import Selector, check_selector, select
from paddlejax._core.paths import PyTree, all_paths, leaves_by_path, with_leaves
from paddlejax._core.state import (
    as_count,
    check_state,
    find_states,
    full_like,
    in_groups,
    required_params,
    update_if,
)
from paddlejax.asp._axes import NOTHING_TO_PRUNE, as_globs, prunable_axes
from paddlejax.asp._masks import check_pattern, create_mask

_MasksByAxes = dict[str, dict[str, jax.Array]]
_GIVEN = "given"
_MIN_BLENDED_ROW = 32


class SparsifyState(NamedTuple):
    """The number of updates so far, and the masks as `{"input_axis,output_axis": {path: mask}}`.

    Layers reveal their axes to `init` only. As dict keys these stay static under `jit` and need no
    special support from a checkpoint library. Masks that were given are under `"given"`.

    >>> state = sparsify().init({"kernel": jnp.ones((4, 1))})
    >>> isinstance(state, SparsifyState), int(state.count), list(state.masks_by_axes)
    (True, 0, ['-2,-1'])
    """

    count: jax.Array  # type: ignore[assignment]
    masks_by_axes: _MasksByAxes


def sparsify(
    *,
    n: int = 2,
    m: int = 4,
    mask_algo: str = "mask_1d",
    exclude: str | Iterable[str] = (),
    axes: Selector = None,
    start_step: ArrayLike = 0,
    masks: PyTree = None,
) -> optax.GradientTransformationExtraArgs:
    """Prune at `start_step`, and from then on keep `params + updates` exactly zero off the masks.

        update = where(mask, update, -param)

    This is the recipe of Mishra et al. (2021), "Accelerating sparse deep neural networks": train
    dense, prune once by magnitude, and train on with the masks fixed. Put it after the optimizer.
    Gradients and velocities stay dense, as in Paddle.

    Args:
        n, m, mask_algo, exclude, axes: As for `prune_model`.
        start_step: The masks come from the weights as they stand before this update, counted from
            0. Until then they are all True.
        masks: Keep these from the first update on, and never choose any: booleans by dotted path,
            as from `prune_with_data`, or a tree of them. Other leaves stay dense, and so do those
            in `exclude`. They need no axes.

    Returns:
        A transformation whose `update` needs `params`. `get_masks` reads its state.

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
    given = None if masks is None else leaves_by_path(masks)
    if given is not None and concrete(start_step):
        raise ValueError("Given masks hold from the first update, so leave out start_step.")

    def init(params: PyTree) -> SparsifyState:
        if type(params).__module__.startswith("optax.") and not all_paths(params):
            # The probe of `optax.tree_map_params`. A leaf here marks the masks as no parameters.
            return SparsifyState(jnp.zeros((), jnp.int32), cast(_MasksByAxes, False))
        if given is not None:
            return SparsifyState(
                jnp.zeros((), jnp.int32), {_GIVEN: _fitted(given, params, excluded)}
            )
        weights = leaves_by_path(params)
        masks: _MasksByAxes = {}
        for path, (i, o) in prunable_axes(params, m, excluded, axes).items():
            masks.setdefault(f"{i},{o}", {})[path] = full_like(weights[path], True, bool)
        # One group of an optax.partition may well hold nothing but biases.
        if not masks and 0 < len(weights) == len(all_paths(params)):
            warnings.warn(NOTHING_TO_PRUNE, stacklevel=2)
        return SparsifyState(jnp.zeros((), jnp.int32), masks)

    def update(
        updates: PyTree, state: SparsifyState, params: PyTree = None
    ) -> tuple[PyTree, SparsifyState]:
        check_state(state, SparsifyState)
        tracked = get_masks(state)
        weights = required_params("sparsify", params, tracked)
        is_due = state.count == as_count(start_step)
        masks: _MasksByAxes = {}
        for pair, boxed in state.masks_by_axes.items():
            if pair == _GIVEN:
                masks[pair] = boxed
                continue
            old, new = leaves_by_path(boxed), {}
            remask = _Remask(n, m, mask_algo, *map(int, pair.split(",")))
            for group in in_groups(old):
                # With axes of size 1, as in a 1x1 convolution, XLA would copy a mask at every step.
                carry = {path: (old[path].squeeze(), weights[path]) for path in group}
                for path, (mask, _) in update_if(remask, is_due, carry).items():
                    new[path] = mask.reshape(old[path].shape)
            masks[pair] = with_leaves(boxed, new)
        state = SparsifyState(optax.safe_increment(state.count), masks)

        steps = leaves_by_path(updates)
        masked = {
            path: _masked(mask, steps[path], weights[path])
            for path, mask in get_masks(state).items()
            if path in steps
        }
        return with_leaves(updates, masked), state

    return optax.with_extra_args_support(optax.GradientTransformation(init, update))


def _fitted(masks: dict[str, Any], params: PyTree, exclude: Iterable[str]) -> dict[str, jax.Array]:
    """A copy of each mask whose weight is in `params`, sharded like it."""
    known, weights = set(all_paths(params)), leaves_by_path(params)
    # An `nnx.state` has a tied weight under its first name alone.
    used = {id(mask) for path, mask in masks.items() if path in known}
    strays = [path for path, mask in masks.items() if path not in known and id(mask) not in used]
    if strays or not masks:
        raise ValueError(
            f"masks must name weights, such as {listing(weights, 3)};"
            f" got {listing(strays) or 'none'}."
        )
    excluded, fitted = select("exclude", dict.fromkeys(exclude, True), params), {}
    for path in masks.keys() & weights.keys() - excluded.keys():
        mask, shape = jnp.asarray(masks[path]), jnp.shape(weights[path])
        if mask.dtype != bool or mask.shape != shape:
            raise ValueError(
                f"The mask of {path} must be booleans of shape {shape},"
                f" got {mask.dtype} {mask.shape}."
            )
        fitted[path] = full_like(weights[path], True, bool) & mask
    return fitted


@dataclasses.dataclass(frozen=True)
class _Remask:
    """Equal options make equal functions, so `inject_hyperparams` causes no new compilation."""

    n: int
    m: int
    mask_algo: str
    input_axis: int
    output_axis: int

    def __call__(self, carry: dict[str, tuple[jax.Array, jax.Array]]) -> Any:
        return {
            path: (create_mask(weight, **vars(self)).squeeze(), weight)
            for path, (_, weight) in carry.items()
        }


@jax.custom_jvp
def _masked(mask: jax.Array, step: jax.Array, weight: jax.Array) -> jax.Array:
    """`where(mask, step, -weight)`, in a dtype that is wide enough to cancel the weight exactly."""
    dtype = jnp.result_type(step, weight)
    if dtype != jnp.float32 or min(mask.squeeze().shape[-1:], default=1) < _MIN_BLENDED_ROW:
        return jnp.where(mask, step, -weight)
    # On long rows a CPU blends bits a quarter faster than it selects.
    keep = -mask.astype(jnp.int32)
    step, cancel = (jnp.asarray(x, dtype).view(jnp.int32) for x in (step, -weight))
    return ((step & keep) | (cancel & ~keep)).view(dtype)


@_masked.defjvp
def _masked_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    return _masked(*primals), jnp.where(primals[0], tangents[1], -tangents[2])


def decorate(
    tx: optax.GradientTransformation, **sparsify_options: Any
) -> optax.GradientTransformationExtraArgs:
    """Paddle's name for `optax.chain(tx, sparsify(**sparsify_options))`.

    >>> tx = decorate(optax.sgd(1.0), n=1)
    >>> params = {"kernel": jnp.arange(1.0, 5.0).reshape(4, 1)}
    >>> updates, state = tx.update({"kernel": -jnp.ones((4, 1))}, tx.init(params), params)
    >>> optax.apply_updates(params, updates)["kernel"].ravel().tolist()
    [0.0, 0.0, 0.0, 5.0]
    """
    return optax.chain(tx, sparsify(**sparsify_options))


def get_masks(opt_state: optax.OptState) -> dict[str, jax.Array]:
    """`{dotted path: boolean mask}` of every `sparsify` inside an optimizer's state.

    >>> tx = decorate(optax.sgd(1.0))
    >>> params = grads = {"kernel": jnp.arange(1.0, 5.0).reshape(4, 1)}
    >>> _, state = tx.update(grads, tx.init(params), params)
    >>> get_masks(state)["kernel"].ravel().tolist()
    [False, False, True, True]
    """
    masks: dict[str, jax.Array] = {}
    for state in find_states(opt_state, SparsifyState, "sparsify"):
        for group in state.masks_by_axes.values():
            for path, mask in leaves_by_path(group).items():
                masks[path] = masks[path] & mask if path in masks else mask
    return dict(sorted(masks.items()))
