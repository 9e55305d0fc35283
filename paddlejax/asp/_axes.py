"""Which leaves are pruned, and along which axes. A wrong one goes unnoticed, so none is guessed."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp

from paddlejax._core.checks import is_integer, listing
from paddlejax._core.globs import Selector, doubt_about_ties, select
from paddlejax._core.paths import PyTree, leaves_by_path, tags_by_path
from paddlejax._core.ties import ties

NOTHING_TO_PRUNE = (
    "There is nothing to prune: every leaf is excluded, has fewer than m inputs, or is not a known"
    " kind of weight. Name the weights with axes={glob: (input_axis, output_axis)}."
)


def as_globs(exclude: str | Iterable[str]) -> tuple[str, ...]:
    globs = (exclude,) if isinstance(exclude, str) else exclude
    if isinstance(globs, Iterable):
        globs = tuple(globs)
        if all(isinstance(glob, str) for glob in globs):
            return globs
    raise TypeError(f"exclude takes globs of dotted paths, such as ['fc']; got {exclude!r}.")


def prunable_axes(
    params: PyTree, m: int, exclude: Sequence[str], axes: Selector
) -> dict[str, tuple[int, int]]:
    """The `(input_axis, output_axis)`, both negative, of each leaf to prune."""
    globs = dict.fromkeys(exclude, True)
    excluded, given = select("exclude", globs, params), select("axes", axes, params)
    for name, selector in (("exclude", globs), ("axes", axes)):
        if doubt := doubt_about_ties(name, selector, params):
            raise ValueError(doubt)
    stated = tags_by_path(params) | given
    found, unknown = {}, []
    for path, leaf in leaves_by_path(params).items():
        shape = jnp.shape(leaf) if hasattr(leaf, "shape") else ()
        if path in excluded or len(shape) < 2:
            continue
        owner, _, name = path.rpartition(".")
        if path in stated:
            pair = stated[path]
        elif name == "kernel" and (
            len(shape) == 2 or (len(shape) == 4 and "conv" in owner.lower())
        ):
            pair = (-2, -1)
        else:
            pair = None
            if name in ("kernel", "weight"):
                unknown.append(f"{path} {shape}")
        if pair is not None:
            input_axis, output_axis = _from_the_end(path, pair, shape)
            if shape[input_axis] >= m:
                found[path] = (input_axis, output_axis)
    if unknown:
        example = unknown[0].rpartition(" (")[0]
        raise ValueError(
            f"Cannot tell the input axis of {listing(unknown, 40)}. Pass"
            f" axes={{{example!r}: (input_axis, output_axis), ...}}, with None to keep one dense:"
            " (-2, -1) for [..., in, out], (-1, -2) for [out, in], (-3, -4) for [out, in, kh, kw]."
        )
    for names in ties(params):
        pairs = {found.pop(path) for path in names if path in found}
        if len(pairs) > 1:
            raise ValueError(f"{listing(names)} are one weight, but have different axes.")
        if pairs and all(given.get(path, True) is not None for path in names):
            found |= dict.fromkeys(names, pairs.pop())
    return found


def _from_the_end(path: str, pair: Any, shape: tuple[int, ...]) -> tuple[int, int]:
    """Negative axes still hold for a leaf that `vmap` or `scan` has stacked."""
    rank = len(shape)
    if (
        isinstance(pair, Sequence)
        and len(pair) == 2
        and all(is_integer(axis) and -rank <= axis < rank for axis in pair)
        and pair[0] % rank != pair[1] % rank
    ):
        return int(pair[0]) % rank - rank, int(pair[1]) % rank - rank
    raise ValueError(
        f"axes for {path} must be None or two different axes (input_axis, output_axis) of its"
        f" shape {shape}, got {pair!r}."
    )
