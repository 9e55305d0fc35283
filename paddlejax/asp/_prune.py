"""Pruning a tree of parameters once."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp

from paddlejax._core.globs import Selector, check_selector
from paddlejax._core.paths import PyTree, leaves_by_path, with_leaves
from paddlejax._core.ties import tied_like
from paddlejax.asp._axes import NOTHING_TO_PRUNE, as_globs, prunable_axes
from paddlejax.asp._masks import check_pattern, create_mask


def prune_model(
    params: PyTree,
    *,
    n: int = 2,
    m: int = 4,
    mask_algo: str = "mask_1d",
    exclude: str | Iterable[str] = (),
    axes: Selector = None,
) -> tuple[PyTree, dict[str, jax.Array]]:
    """Prune every linear and convolution weight by magnitude, once.

    Args:
        params: Any pytree of parameters, or an NNX model. It is not changed. In a model, a tied
            weight stays tied and answers to each of its names.
        n, m, mask_algo: As for `create_mask`.
        exclude: Globs of the leaves to keep dense.
        axes: Per leaf, `(input_axis, output_axis)` or None for dense. Needed only where neither
            our layers' tags nor Flax's naming gives them.

    Returns:
        A tree like `params` with zeros off the masks, and the boolean masks by dotted path.

    >>> params = {"dense": {"kernel": jnp.arange(1.0, 5.0).reshape(4, 1), "bias": jnp.ones(1)}}
    >>> pruned, masks = prune_model(params)
    >>> pruned["dense"]["kernel"].ravel().tolist(), list(masks)
    ([0.0, 0.0, 3.0, 4.0], ['dense.kernel'])
    """
    check_pattern(n, m, mask_algo)
    check_selector("axes", axes)
    weights = leaves_by_path(params)
    masks = {
        path: create_mask(weights[path], n=n, m=m, mask_algo=mask_algo, input_axis=i, output_axis=o)
        for path, (i, o) in prunable_axes(params, m, as_globs(exclude), axes).items()
    }
    if not masks:
        raise ValueError(NOTHING_TO_PRUNE)
    pruned = {path: jnp.where(mask, weights[path], 0) for path, mask in masks.items()}
    return tied_like(with_leaves(params, pruned), params), masks
