"""Ops that make tensors from numbers and shapes."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from paddlejax.inference._ops.table import Ints, Tensor, as_type, library, op, to_jax

_FLOAT32 = np.dtype(np.float32)


def filled(shape: Ints, value: Any, dtype: Any) -> Tensor:
    if isinstance(value, float) and np.dtype(dtype).kind == "i" and not math.isnan(value):
        bounds = np.iinfo(dtype)  # A double cannot hold int64's largest value.
        value = int(min(max(value, bounds.min), bounds.max))
    value = as_type(value if hasattr(value, "dtype") else np.array(value), dtype).reshape(())
    if library(value, copies=math.prod(shape)) is np:
        return np.full(shape, value)
    return jnp.broadcast_to(to_jax(value), shape)


@op("full")
def _full(*, shape: Ints, value: float, dtype: Any = _FLOAT32) -> Tensor:
    return filled(shape, value, dtype)


@op("full_with_tensor")
def _full_with_tensor(xp: Any, value: Tensor, shape: Ints, *, dtype: Any = _FLOAT32) -> Tensor:
    return filled(shape, value, dtype)


@op("full_like")
def _full_like(x: Tensor, value: float, *, dtype: Any = None) -> Tensor:
    return filled(x.shape, value, x.dtype if dtype is None else dtype)


@op("zeros_like", "empty_like")
def _zeros_like(x: Tensor, *, dtype: Any = None) -> Tensor:
    return _full_like(x, 0, dtype=dtype)


@op("empty")
def _empty(shape: Ints, *, dtype: Any = _FLOAT32) -> Tensor:
    return filled(shape, 0, dtype)


@op("full_int_array")
def _full_int_array(*, value: Ints, dtype: Any = None) -> Tensor:
    return as_type(np.array(value, np.int64), dtype)


@op("assign_value")
def _assign_value(*, shape: Ints, dtype: Any, values: tuple[float, ...]) -> Tensor:
    return np.array(values).astype(dtype).reshape(shape)


@op("shape", "shape64")
def _shape(xp: Any, x: Tensor) -> Tensor:
    return np.array(x.shape, object if x.shape else np.int64)


@op("numel")
def _numel(xp: Any, x: Tensor) -> Tensor:
    return np.array(x.size, object)


@op("arange")
def _arange(start: float, end: float, step: float, *, dtype: Any) -> Tensor:
    if not all(isinstance(n, int | float) for n in (start, end, step)):  # A size is free.
        return as_type(jnp.arange(start, end, step), dtype)
    count = max(math.ceil((end - start) / step), 0)
    return as_type(start + step * library(copies=count).arange(count), dtype)


@op("linspace")
def _linspace(xp: Any, start: Tensor, stop: Tensor, count: int, *, dtype: Any) -> Tensor:
    values = library(start, stop, copies=count).linspace(start.reshape(()), stop.reshape(()), count)
    return as_type(values, dtype)


@op("eye")
def _eye(rows: int, columns: int, *, dtype: Any = _FLOAT32) -> Tensor:
    return as_type(jnp.eye(rows, rows if columns == -1 else columns), dtype)


@op("meshgrid")
def _meshgrid(axes: list[Tensor]) -> list[Tensor]:
    return list(jnp.meshgrid(*(axis.ravel() for axis in axes), indexing="ij"))


@op("sequence_mask")
def _sequence_mask(lengths: Tensor, longest: int, *, out_dtype: Any) -> Tensor:
    if isinstance(longest, int) and longest < 0:
        raise ValueError("Its width depends on the data. Export it with a maxlen.")
    return as_type(jnp.arange(longest) < lengths[..., None], out_dtype)
