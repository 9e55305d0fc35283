"""Ops that rearrange, join and cut tensors."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from paddlejax.inference._ops.table import (
    MOST_PARTS,
    Ints,
    Tensor,
    check_limit,
    library,
    op,
    to_jax,
)


def _is(size: Any, marker: int) -> bool:
    """Whether a size is the marker 0 or -1, which a free size never is."""
    return isinstance(size, int) and size == marker


@op("reshape")
def _reshape(xp: Any, x: Tensor, shape: Ints) -> Tensor:
    """A 0 copies the input's size, where the input has that axis."""
    return x.reshape([x.shape[i] if _is(n, 0) and i < x.ndim else n for i, n in enumerate(shape)])


@op("flatten")
def _flatten(xp: Any, x: Tensor, *, start_axis: int = 1, stop_axis: int = 1) -> Tensor:
    if not x.ndim:
        return x.reshape(1)
    start, stop = (normalize_axis_index(axis, x.ndim) for axis in (start_axis, stop_axis))
    return x.reshape(*x.shape[:start], math.prod(x.shape[start : stop + 1]), *x.shape[stop + 1 :])


@op("squeeze")
def _squeeze(xp: Any, x: Tensor, axes: Ints) -> Tensor:
    """It skips axes whose size is not 1."""
    chosen = {axis % max(x.ndim, 1) for axis in axes} or range(x.ndim)
    return x.reshape([n for i, n in enumerate(x.shape) if not (i in chosen and _is(n, 1))])


@op("unsqueeze")
def _unsqueeze(xp: Any, x: Tensor, axes: Ints) -> Tensor:
    """The axes are inserted one after another."""
    shape = list(x.shape)
    for axis in axes:
        shape.insert(normalize_axis_index(axis, len(shape) + 1), 1)
    return x.reshape(shape)


@op("transpose")
def _transpose(xp: Any, x: Tensor, *, perm: Ints) -> Tensor:
    return x.transpose(perm)


@op("concat")
def _concat(xp: Any, parts: list[Tensor], axis: int) -> Tensor:
    return xp.concatenate(parts, axis)


@op("stack")
def _stack(xp: Any, parts: list[Tensor], *, axis: int = 0) -> Tensor:
    return xp.stack(parts, axis)


@op("split")
def _split(xp: Any, x: Tensor, sections: Ints, axis: int) -> list[Tensor]:
    """One section may be -1, for the rest."""
    check_limit("The number of parts", MOST_PARTS, len(sections))
    rest = x.shape[axis] - sum(n for n in sections if not _is(n, -1))
    ends = list(itertools.accumulate(rest if _is(n, -1) else n for n in sections))
    if ends[-1] != x.shape[axis]:
        raise ValueError(f"Sections {sections} do not add up to {x.shape[axis]}.")
    return xp.split(x, ends[:-1], axis)


@op("split_with_num")
def _split_with_num(xp: Any, x: Tensor, axis: int, *, num: int) -> list[Tensor]:
    check_limit("The number of parts", MOST_PARTS, num)
    return xp.split(x, num, axis)


@op("unbind", "unstack")
def _unbind(xp: Any, x: Tensor, *, axis: int = 0) -> list[Tensor]:
    return [part.squeeze(axis) for part in _split_with_num(xp, x, axis, num=x.shape[axis])]


@op("expand")
def _expand(xp: Any, x: Tensor, shape: Ints) -> Tensor:
    """A -1 keeps the input's size."""
    own = (1,) * (len(shape) - x.ndim) + x.shape
    sizes = tuple(old if _is(new, -1) else new for old, new in zip(own, shape, strict=True))
    xp = library(x, copies=math.prod(sizes))
    return xp.broadcast_to(x if xp is np else to_jax(x), sizes)


@op("expand_as")
def _expand_as(x: Tensor, y: Tensor = None, *, target_shape: Ints = ()) -> Tensor:
    return _expand(jnp, x, target_shape if y is None else y.shape)


@op("broadcast_tensors")
def _broadcast_tensors(tensors: list[Tensor]) -> list[Tensor]:
    return list(jnp.broadcast_arrays(*tensors))


@op("tile")
def _tile(xp: Any, x: Tensor, repeats: Ints) -> Tensor:
    xp = library(x, copies=math.prod(repeats))
    return xp.tile(x if xp is np else to_jax(x), repeats)


@op("repeat_interleave")
def _repeat_interleave(x: Tensor, *, repeats: int, axis: int) -> Tensor:
    return jnp.repeat(x, repeats, axis)


@op("flip")
def _flip(xp: Any, x: Tensor, *, axis: Ints) -> Tensor:
    return xp.flip(x, axis)


@op("roll")
def _roll(x: Tensor, shifts: Ints, *, axis: Ints = ()) -> Tensor:
    return jnp.roll(x, shifts, axis or None)


@op("pad")
def _pad(x: Tensor, value: Tensor, *, paddings: Ints) -> Tensor:
    """A (before, after) pair for each axis, from the first."""
    pairs = zip(paddings[::2], paddings[1::2], itertools.repeat(0))
    return jax.lax.pad(x, value.reshape(()).astype(x.dtype), list(pairs))


# A tensor array is a Python list, so a loop that appends to one is unrolled.


@op("create_array")
def _create_array() -> list[Tensor]:
    return []


@op("array_write")
def _array_write(xp: Any, array: list[Tensor], x: Tensor, position: int) -> list[Tensor]:
    check_limit("The length of a list", MOST_PARTS, position + 1)
    if isinstance(x, list):
        raise TypeError("A list holds tensors, and no lists.")
    if not 0 <= position <= len(array):
        raise IndexError(f"Position {position} is out of range for a list of {len(array)}.")
    return [*array[:position], x, *array[position + 1 :]]


@op("array_read", "slice_array_dense")
def _array_read(xp: Any, array: list[Tensor], position: int) -> Tensor:
    return array[position]


@op("array_length")
def _array_length(xp: Any, array: list[Tensor]) -> Tensor:
    return np.array([len(array)])


@op("array_to_tensor")
def _array_to_tensor(array: list[Tensor], *, axis: int = 0, use_stack: bool = False) -> Tensor:
    return (jnp.stack if use_stack else jnp.concatenate)(array, axis)
