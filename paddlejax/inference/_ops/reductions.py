"""Reductions, sorting and matrix products."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax.inference._ops.table import Ints, Tensor, as_type, op


def _axes(x: Tensor, axes: Ints | None, reduce_all: bool = False) -> Ints | None:
    """No axes mean all of them, and a scalar has an axis 0."""
    return None if reduce_all or not axes or not x.ndim else axes


def _by_operand(name: str) -> Any:
    def reduce(
        xp: Any,
        x: Tensor,
        axis: Ints | None = None,
        *,
        keepdim: bool = False,
        keep_dim: bool = False,
        reduce_all: bool = False,
        dtype: Any = None,
    ) -> Tensor:
        axes = _axes(x, axis, reduce_all)
        return getattr(xp, name)(as_type(x, dtype), axes, keepdims=keepdim or keep_dim)

    return reduce


def _by_attribute(function: Any) -> Any:
    def reduce(
        x: Tensor, *, axis: Ints = (), keepdim: bool = False, reduce_all: bool = False
    ) -> Tensor:
        return function(x, _axes(x, axis, reduce_all), keepdims=keepdim)

    return reduce


for _name in ("sum", "prod", "max", "min"):
    op(_name)(_by_operand(_name))

op("amax")(_by_attribute(jnp.max))
op("amin")(_by_attribute(jnp.min))
op("logsumexp")(_by_attribute(jax.nn.logsumexp))


@op("mean")
def _mean(x: Tensor, axes: Ints | None = None, *, axis: Ints = (), keepdim: bool = False) -> Tensor:
    """The axes are an attribute in early programs."""
    return jnp.mean(x, _axes(x, axes or axis), keepdims=keepdim)


@op("all")
def _all(xp: Any, x: Tensor, *, axis: Ints = (), keepdim: bool = False) -> Tensor:
    return xp.all(x, _axes(x, axis), keepdims=keepdim)


@op("any")
def _any(xp: Any, x: Tensor, *, axis: Ints = (), keepdim: bool = False) -> Tensor:
    return xp.any(x, _axes(x, axis), keepdims=keepdim)


@op("p_norm")
def _p_norm(
    x: Tensor, *, porder: float = 2, axis: int = -1, keepdim: bool = False, asvector: bool = False
) -> Tensor:
    return jnp.linalg.vector_norm(x, axis=None if asvector else axis, keepdims=keepdim, ord=porder)


@op("frobenius_norm")
def _frobenius_norm(
    x: Tensor, axes: Ints, *, keep_dim: bool = False, reduce_all: bool = False
) -> Tensor:
    return jnp.linalg.vector_norm(x, axis=_axes(x, axes, reduce_all), keepdims=keep_dim)


@op("norm")
def _norm(x: Tensor, *, axis: int, epsilon: float) -> Tensor:
    return x * jax.lax.rsqrt(jnp.square(x).sum(axis, keepdims=True) + epsilon)


@op("cumsum")
def _cumsum(
    xp: Any,
    x: Tensor,
    axis: int,
    *,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    x, axis = (x.ravel(), 0) if flatten else (x, axis)
    sums = xp.cumsum(xp.flip(x, axis) if reverse else x, axis)
    if exclusive:
        sums = xp.delete(xp.insert(sums, 0, 0, axis), -1, axis)
    return xp.flip(sums, axis) if reverse else sums


@op("cumprod", exclusive=(False,), reverse=(False,))
def _cumprod(x: Tensor, *, dim: int) -> Tensor:
    return jnp.cumprod(x, dim)


def _position(function: Any) -> Any:
    def find(
        x: Tensor, axis: int, *, keepdims: bool = False, flatten: bool = False, dtype: Any = None
    ) -> Tensor:
        return as_type(function(x, None if flatten else axis, keepdims=keepdims), dtype)

    return find


op("argmax")(_position(jnp.argmax))
op("argmin")(_position(jnp.argmin))


@op("argsort", results=2)
def _argsort(x: Tensor, *, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    order = jnp.argsort(x, axis, descending=descending)
    return jnp.take_along_axis(x, order, axis), order


@op("topk", results=2)
def _topk(x: Tensor, k: int, *, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    """It always sorts them, which `sorted=False` allows."""
    rows = jnp.moveaxis(x, axis, -1)
    order = jnp.moveaxis(jax.lax.top_k(rows if largest else -rows, k)[1], -1, axis)
    return jnp.take_along_axis(x, order, axis), as_type(order, np.int64)


@op("matmul", "bmm", "mv")
def _matmul(
    x: Tensor, y: Tensor, *, transpose_x: bool = False, transpose_y: bool = False
) -> Tensor:
    return (x.mT if transpose_x and x.ndim > 1 else x) @ (y.mT if transpose_y and y.ndim > 1 else y)


@op("linear_v2")
def _linear(x: Tensor, weight: Tensor, bias: Tensor, *, transpose_weight: bool = False) -> Tensor:
    return _matmul(x, weight, transpose_y=transpose_weight) + bias


@op("addmm", "baddbmm")
def _addmm(start: Tensor, x: Tensor, y: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return beta * start + alpha * (x @ y)


@op("dot")
def _dot(x: Tensor, y: Tensor) -> Tensor:
    return jnp.vecdot(x, y)


@op("inverse")
def _inverse(x: Tensor) -> Tensor:
    return jnp.linalg.inv(x)


@op("einsum")
def _einsum(operands: list[Tensor], *, equation: str) -> Tensor:
    """Paddle splits a longer product into pairs when it exports."""
    if len(operands) > 2:
        raise ValueError(f"It takes one or two operands, got {len(operands)}.")
    return jnp.einsum(equation, *operands)
