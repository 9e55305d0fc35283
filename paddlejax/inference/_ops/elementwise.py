"""Arithmetic, comparisons and other functions of single elements."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np

from paddlejax.inference._ops.table import Tensor, as_type, op, to_jax

# Paddle's names, and NumPy's where they differ.
_UNARY = {
    **{name: name for name in ("abs", "ceil", "floor", "sign", "square", "sqrt", "trunc")},
    **{name: name for name in ("exp", "expm1", "log", "log2", "log10", "log1p", "reciprocal")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh")},
    **{name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    **{name: name for name in ("isnan", "isinf", "isfinite", "logical_not", "bitwise_not")},
}
_BINARY = {
    **{name: name for name in ("add", "subtract", "multiply", "floor_divide", "remainder")},
    **{name: name for name in ("maximum", "minimum", "fmax", "fmin")},
    **{name: name for name in ("equal", "not_equal", "less_equal", "greater_equal")},
    **{f"{a}_{b}": f"{a}_{b}" for a in ("logical", "bitwise") for b in ("and", "or", "xor")},
    "less_than": "less",
    "greater_than": "greater",
    "elementwise_pow": "power",
    "atan2": "arctan2",
}
_ON_FREE_SIZES = ("add", "subtract", "multiply", "floor_divide", "remainder")


def _call(xp: Any, name: str, *operands: Tensor) -> Tensor:
    """A size that `jax.export` leaves free can be compared only when the program runs."""
    if name not in _ON_FREE_SIZES and any(x.dtype == object for x in operands):
        return getattr(jnp, name)(*map(to_jax, operands))
    return getattr(xp, name)(*operands)


def _unary(name: str) -> Any:
    return lambda xp, x: _call(xp, name, x)


def _binary(name: str) -> Any:
    return lambda xp, x, y: _call(xp, name, x, y)


for _names, _make in ((_UNARY, _unary), (_BINARY, _binary)):
    for _name, _numpy_name in _names.items():
        op(_name, elementwise=True)(_make(_numpy_name))

op("rsqrt", elementwise=True)(lambda x: jax.lax.rsqrt(x))
op("erf", elementwise=True)(lambda x: jax.scipy.special.erf(x))


def _is_integral(x: Tensor) -> bool:
    return x.dtype.kind in "iuO"


@op("assign", "share_data", "memcpy", "memcpy_d2h", "memcpy_h2d", elementwise=True)
def _assign(xp: Any, x: Tensor) -> Tensor:
    return x


@op("cast", elementwise=True)
def _cast(xp: Any, x: Tensor, *, dtype: Any) -> Tensor:
    return as_type(x, dtype)


@op("divide", elementwise=True)
def _divide(xp: Any, x: Tensor, y: Tensor) -> Tensor:
    """Integers give integers, rounded toward zero."""
    if not (_is_integral(x) and _is_integral(y)):
        return x / y
    if object in (x.dtype, y.dtype):  # Free sizes, which are never negative.
        return x // y
    return xp.sign(x) * xp.sign(y) * (abs(x) // abs(y))


@op("scale", elementwise=True)
def _scale(
    xp: Any, x: Tensor, scale: Tensor, *, bias: float = 0.0, bias_after_scale: bool = True
) -> Tensor:
    """Both numbers are first cast to the type of `x`, which may be a counter."""
    if _is_integral(x):
        scale, bias = as_type(scale, np.int64 if x.dtype == object else x.dtype), int(bias)
    else:
        scale = scale.astype(x.dtype)
    scale = scale.reshape(())
    if not bias:
        return x * scale
    return x * scale + bias if bias_after_scale else (x + bias) * scale


@op("increment", elementwise=True)
def _increment(xp: Any, x: Tensor, *, value: float = 1.0) -> Tensor:
    return x + (int(value) if _is_integral(x) else value)


@op("pow", elementwise=True)
def _pow(xp: Any, x: Tensor, *, y: float = 1.0) -> Tensor:
    """A whole exponent stays an integer, which XLA turns into products."""
    power = x ** (int(y) if float(y).is_integer() and 0 <= y <= 16 else y)
    return as_type(power, None if x.dtype == object else x.dtype)


@op("round", elementwise=True)
def _round(x: Tensor, *, decimals: int = 0) -> Tensor:
    return jnp.round(x, decimals)


@op("clip", elementwise=True)
def _clip(xp: Any, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    if x.dtype == object:
        xp, x = jnp, to_jax(x)
    bounds = [bound.reshape(()) for bound in (low, high)]
    if xp is np and _is_integral(x):  # An absent bound is huge, and NumPy's cast would wrap it.
        return np.clip(x, *bounds).astype(x.dtype)
    return xp.clip(x, *(bound.astype(x.dtype) for bound in bounds))


@op("where", elementwise=True)
def _where(xp: Any, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return xp.where(condition, x, y)


@op("masked_fill", elementwise=True)
def _masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    return jnp.where(mask, value.astype(x.dtype), x)


@op("lerp", elementwise=True)
def _lerp(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    return x + weight * (y - x)


@op("add_n", elementwise=True)
def _add_n(xp: Any, terms: list[Tensor]) -> Tensor:
    return functools.reduce(xp.add, terms)


@op("tril")
def _tril(x: Tensor, *, diagonal: int = 0) -> Tensor:
    return jnp.tril(x, diagonal)


@op("triu")
def _triu(x: Tensor, *, diagonal: int = 0) -> Tensor:
    return jnp.triu(x, diagonal)
