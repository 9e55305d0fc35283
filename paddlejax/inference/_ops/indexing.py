"""Slicing, gathering and scattering.

An index out of range, which Paddle refuses, reads NaN, or the lowest value of an integer type.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from paddlejax.inference._ops.table import (
    Bounds,
    DependsOnData,
    Ints,
    Tensor,
    as_type,
    op,
    to_jax,
)
from paddlejax.nn import functional as F

_NO_END = 2**31 - 1


def _index(
    x: Tensor, axes: Ints, starts: Bounds, ends: Bounds, steps: Bounds, dropped: Ints
) -> tuple[Any, ...]:
    """A NumPy index. A traced bound, such as a loop's counter, may pick one position of an axis."""
    index: list[Any] = [slice(None)] * x.ndim
    dropped = tuple(normalize_axis_index(axis, x.ndim) for axis in dropped)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        axis = normalize_axis_index(axis, x.ndim)
        if axis in dropped:
            size = x.shape[axis]
            if isinstance(start, int) and isinstance(size, int) and not -size <= start < size:
                raise IndexError(f"Index {start} is out of range for an axis of {size}.")
            index[axis] = start
        elif any(isinstance(bound, jax.Array) for bound in (start, end, step)):
            raise DependsOnData("The length of a slice depends on the data, which JAX forbids.")
        else:
            # Paddle 2 writes -1 for the end of a slice that runs backwards.
            is_open = isinstance(end, int) and (end >= _NO_END or (end == -1 and step < 0))
            index[axis] = slice(start, None if is_open else end, step)
    return tuple(index)


def _sliced(x: Tensor, index: tuple[Any, ...]) -> Tensor:
    bounds = [n for i in index for n in ((i.start, i.stop) if isinstance(i, slice) else (i,))]
    is_plain = all(bound is None or isinstance(bound, int) for bound in bounds)
    return (x if is_plain else to_jax(x))[index]


@op("slice")
def _slice(
    xp: Any, x: Tensor, starts: Bounds, ends: Bounds, *, axes: Ints, decrease_axis: Ints = ()
) -> Tensor:
    return _sliced(x, _index(x, axes, starts, ends, (1,) * len(axes), decrease_axis))


@op("strided_slice")
def _strided_slice(
    xp: Any,
    x: Tensor,
    starts: Bounds,
    ends: Bounds,
    steps: Bounds,
    *,
    axes: Ints,
    decrease_axis: Ints = (),
) -> Tensor:
    return _sliced(x, _index(x, axes, starts, ends, steps, decrease_axis))


@op("crop")
def _crop(x: Tensor, shape: Ints, offsets: Ints) -> Tensor:
    """A size of -1 reaches to the end."""
    sides = zip(x.shape, shape, offsets, strict=True)
    return jax.lax.slice(x, offsets, [n if size == -1 else at + size for n, size, at in sides])


@op("set_value_with_tensor")
def _set_value_with_tensor(
    xp: Any,
    x: Tensor,
    values: Tensor,
    starts: Bounds,
    ends: Bounds,
    steps: Bounds,
    *,
    axes: Ints,
    decrease_axes: Ints = (),
    none_axes: Ints = (),
) -> Tensor:
    index = _index(x, axes, starts, ends, steps, decrease_axes)
    if xp is np and not none_axes and not any(isinstance(i, jax.Array) for i in index):
        x = x.astype(object if values.dtype == object else x.dtype)
        x[index] = values.reshape(()) if values.size == 1 else values
        return x
    x = to_jax(x)
    target = jax.eval_shape(lambda: x[index]).shape
    values = to_jax(values).astype(x.dtype)
    if none_axes:
        values = jnp.broadcast_to(values, jnp.expand_dims(x[index], none_axes).shape)
    return x.at[index].set(values.reshape(target) if values.ndim > len(target) else values)


@op("set_value")
def _set_value(
    xp: Any,
    x: Tensor,
    starts: Bounds,
    ends: Bounds,
    steps: Bounds,
    *,
    axes: Ints,
    shape: Ints,
    values: tuple[float, ...],
    decrease_axes: Ints = (),
    none_axes: Ints = (),
) -> Tensor:
    given = np.array(values).reshape(shape)
    options = {"axes": axes, "decrease_axes": decrease_axes, "none_axes": none_axes}
    return _set_value_with_tensor(xp, x, given, starts, ends, steps, **options)


@op("gather")
def _gather(xp: Any, x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    return xp.take(x, index.ravel() if index.ndim > 1 else index, axis or 0)


@op("index_select")
def _index_select(xp: Any, x: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    return _gather(xp, x, index, axis)


def _coordinates(index: Tensor) -> tuple[Tensor, ...]:
    return tuple(jnp.moveaxis(index, -1, 0))


@op("gather_nd")
def _gather_nd(x: Tensor, index: Tensor) -> Tensor:
    return x.at[_coordinates(index)].get(mode="fill")


@op("take_along_axis")
def _take_along_axis(x: Tensor, index: Tensor, *, axis: int) -> Tensor:
    return x.at[_along(index, axis)].get(mode="fill")


@op("index_sample")
def _index_sample(x: Tensor, index: Tensor) -> Tensor:
    return _take_along_axis(x, index, axis=1)


@op("put_along_axis", reduce=("assign", "add", "mul", "multiply"), include_self=(True,))
def _put_along_axis(
    x: Tensor, index: Tensor, values: Tensor, *, axis: int, reduce: str = "assign"
) -> Tensor:
    method = {"assign": "set", "add": "add"}.get(reduce, "multiply")
    values = values[tuple(slice(size) for size in index.shape)]
    return getattr(x.at[_along(index, axis)], method)(values.astype(x.dtype))


def _along(index: Tensor, axis: int) -> tuple[Tensor, ...]:
    coordinates = list(jnp.indices(index.shape, sparse=True))
    coordinates[axis] = index
    return tuple(coordinates)


@op("scatter")
def _scatter(x: Tensor, index: Tensor, updates: Tensor, *, overwrite: bool = True) -> Tensor:
    """Without `overwrite`, a row that is named becomes the sum of its updates."""
    index = index.ravel() if index.ndim > 1 else index
    return x.at[index].set(updates) if overwrite else x.at[index].set(0).at[index].add(updates)


@op("scatter_nd_add")
def _scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    return x.at[_coordinates(index)].add(updates)


@op("index_add")
def _index_add(x: Tensor, index: Tensor, values: Tensor, *, axis: int = 0) -> Tensor:
    return x.at[(slice(None),) * normalize_axis_index(axis, x.ndim) + (index,)].add(values)


@op("index_put")
def _index_put(
    x: Tensor, indices: list[Tensor], values: Tensor, *, accumulate: bool = False
) -> Tensor:
    values = values.astype(x.dtype)
    if all(index.dtype != bool for index in indices):
        place = x.at[tuple(indices)]
        return place.add(values) if accumulate else place.set(values)
    mask = indices[0]
    if len(indices) > 1 or (values.size != 1 and values.ndim > x.ndim - mask.ndim):
        raise DependsOnData("It takes as many values as a mask has places, which JAX forbids.")
    mask = mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim))
    return jnp.where(mask, x + values if accumulate else values, x)


@op("one_hot")
def _one_hot(x: Tensor, classes: int) -> Tensor:
    return as_type(F.one_hot(x, classes), np.float32)


@op("masked_select")
def _masked_select(x: Tensor, mask: Tensor) -> Tensor:
    """Padded to the size of `x`, with NaN, or with -1 if it holds integers."""
    x, mask = jnp.broadcast_arrays(x, mask)
    places = jnp.flatnonzero(mask, size=x.size, fill_value=x.size)
    padding = np.nan if jnp.issubdtype(x.dtype, jnp.floating) else np.array(-1).astype(x.dtype)
    return jnp.where(places < x.size, x.ravel()[places], padding)


@op("nonzero")
def _nonzero(x: Tensor) -> Tensor:
    """Padded to a row for each element, with -1."""
    return jnp.argwhere(x, size=x.size, fill_value=-1)
