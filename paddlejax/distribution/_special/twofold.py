"""Double-word arithmetic: a float32 and its rounding error, which together hold about 45 bits.

Each operation finds its own error, and adds its operands' to first order. Where an error overflows
it is dropped. Logarithms, and what is built on them, have an absolute error of 4e-10. Dekker
(1971), "A floating-point technique for extending the available precision".
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._special.exact import finite_or_zero, moderate_product_minus, rounded
from paddlejax.distribution._special.logs import log_minus
from paddlejax.distribution._special.split import sigmoid_error
from paddlejax.distribution._special.stirling import digamma_remainder, factorial_remainder


class Twofold(NamedTuple):
    """The unevaluated sum `high + low`. None is a `low` that is known to be 0."""

    high: Any
    low: Any = None


def settled(x: Twofold) -> Twofold:
    """The same sum, with `high` as that sum rounded, and an array for `low`."""
    if x.low is None:
        return Twofold(jnp.asarray(x.high), jnp.zeros_like(x.high))
    low = finite_or_zero(x.low)
    high = rounded(x.high + low)
    return Twofold(high, finite_or_zero(low - (high - x.high)))


def _with_errors(high: Array, own: Array, *inherited: tuple[Twofold, Any]) -> Twofold:
    """A result, from its own error and each operand with the derivative in it."""
    return Twofold(high, sum((x.low * slope for x, slope in inherited if x.low is not None), own))


def _stored(x: Array) -> Array:
    """A product that the compiler cannot fuse into a later sum, and so leave unrounded."""
    return jnp.where(abs(x) < jnp.finfo(x.dtype).tiny, 0, x)


def _product_error(a: Array, b: Array, near: Array) -> Array:
    """`a b - near`, for a neighbour of the product, or 0 if a half of a factor underflows."""
    error = moderate_product_minus(*map(jnp.asarray, (a, b, near)))
    return jnp.where(abs(error) < abs(near) * 2.0**-21, error, 0)


@jax.jit
def _add(x: Twofold, y: Twofold) -> Twofold:
    total = rounded(x.high + y.high)
    part = total - x.high
    dropped = (x.high - (total - part)) + (y.high - part)
    return settled(_with_errors(total, dropped, (x, 1), (y, 1)))


def _subtract(x: Twofold, y: Twofold) -> Twofold:
    return _add(x, jax.tree.map(jnp.negative, y))


@jax.jit
def _multiply(x: Twofold, y: Twofold) -> Twofold:
    product = _stored(x.high * y.high)
    return _with_errors(product, _product_error(x.high, y.high, product), (x, y.high), (y, x.high))


@jax.jit
def _divide(x: Twofold, y: Twofold) -> Twofold:
    quotient = _stored(x.high / y.high)
    own = -_product_error(quotient, y.high, x.high)
    return Twofold(quotient, _with_errors(quotient, own, (x, 1), (y, -quotient)).low / y.high)


def _integer_power(x: Twofold, y: int) -> Twofold:
    one = Twofold(jnp.ones_like(x.high))
    return functools.reduce(_multiply, [x if y > 0 else _divide(one, x)] * abs(y) or [one])


@functools.partial(jax.jit, static_argnames="axes")
def _total(x: Twofold, axes: tuple[int, ...]) -> Twofold:
    """Rounded to the spacing of a far larger number, the terms add exactly.

    Rump, Ogita and Oishi (2008), "Accurate floating-point summation", call this extraction.
    """
    large = 4 * abs(x.high).sum(axes, keepdims=True)
    coarse = rounded(finite_or_zero(large) + x.high) - finite_or_zero(large)
    fine = finite_or_zero(_with_errors(coarse, x.high - coarse, (x, 1)).low)
    return _add(Twofold(coarse.sum(axes)), Twofold(fine.sum(axes)))


@jax.jit
def _sqrt(x: Twofold) -> Twofold:
    root = jnp.sqrt(x.high)
    surplus = _with_errors(root, -_product_error(root, root, x.high), (x, 1)).low
    return Twofold(root, surplus / (2 * root))


def _log_error(x: Array, near: Array) -> Array:
    return jnp.where(x > 0, log_minus(x, near), 0)


@jax.jit
def _log(x: Twofold) -> Twofold:
    high = jnp.log(x.high)
    return settled(_with_errors(high, _log_error(x.high, high), (x, 1 / x.high)))


@jax.jit
def _log1p(x: Twofold) -> Twofold:
    """Near -1 the error of `x` joins `1 + x`, which it may rival. Near 0 it would be lost."""
    low, falls = 0 if x.low is None else x.low, x.high < -0.5
    whole = _add(Twofold(jnp.float32(1)), Twofold(x.high, jnp.where(falls, low, 0)))
    high = jnp.where(falls, jnp.log(whole.high), jnp.log1p(x.high))
    own = _log_error(whole.high, high) + whole.low / whole.high
    return Twofold(high, own + jnp.where(falls, 0, low) / whole.high)


@jax.jit
def _exp(x: Twofold) -> Twofold:
    high = jnp.exp(x.high)
    return _with_errors(high, -high * _log_error(high, x.high), (x, high))


@jax.jit
def _expm1(x: Twofold) -> Twofold:
    high = _stored(jnp.expm1(x.high))
    return Twofold(high, (1 + high) * _subtract(x, _log1p(Twofold(high))).high)


@jax.jit
def _power(x: Twofold, y: Twofold) -> Twofold:
    high = x.high**y.high
    logs = _multiply(y, _log(jax.tree.map(lambda part: part * jnp.sign(x.high), x)))
    return Twofold(high, high * _subtract(logs, _log(Twofold(abs(high)))).high)


@jax.jit
def _sigmoid(x: Twofold) -> Twofold:
    lesser = lax.logistic(-abs(x.high))
    error = sigmoid_error(-abs(x.high), lesser)
    sign = jnp.where(x.high > 0, -1, 1)
    signed = _with_errors(sign * lesser, sign * error, (x, lesser * (1 - lesser)))
    return _add(Twofold((x.high > 0).astype(lesser.dtype)), signed)


def _where_positive(x: Twofold, precise: Twofold, plain: Array) -> Twofold:
    usable = (x.high > 0) & jnp.isfinite(precise.high)
    return Twofold(jnp.where(usable, precise.high, plain), jnp.where(usable, precise.low, 0))


@jax.jit
def _log_gamma(x: Twofold) -> Twofold:
    """`(x - 1) ln x - x + S(x)`. Here and in the next two, only the leading terms need the bits."""
    leading = _subtract(_multiply(_add(x, Twofold(jnp.float32(-1))), _log(x)), x)
    precise = _add(leading, Twofold(factorial_remainder(x.high)))
    return _where_positive(x, precise, lax.lgamma(x.high))


@jax.jit
def _digamma(x: Twofold) -> Twofold:
    precise = _add(_log(x), Twofold(digamma_remainder(x.high)))
    return _where_positive(x, precise, lax.digamma(x.high))


@jax.jit
def _polygamma(order: Twofold, x: Twofold) -> Twofold:
    """`1 / x + h''(x)` for the first order, or NaN if `x` is negative."""
    remainder = jax.jvp(digamma_remainder, (x.high,), (jnp.ones_like(x.high),))[1]
    precise = _add(_divide(Twofold(jnp.float32(1)), x), Twofold(remainder))
    high, first = jnp.where(x.high < 0, jnp.nan, precise.high), order.high == 1
    plain = lax.polygamma(order.high, x.high)
    return Twofold(jnp.where(first, high, plain), jnp.where(first, precise.low, 0))


# By the names of JAX's primitives.
RULES: dict[str, Callable[..., Twofold]] = {
    "add": _add,
    "add_any": _add,
    "sub": _subtract,
    "mul": _multiply,
    "div": _divide,
    "reduce_sum": _total,
    "square": functools.partial(_integer_power, y=2),
    "integer_pow": _integer_power,
    "pow": _power,
    "sqrt": _sqrt,
    "log": _log,
    "log1p": _log1p,
    "exp": _exp,
    "expm1": _expm1,
    "logistic": _sigmoid,
    "lgamma": _log_gamma,
    "digamma": _digamma,
    "polygamma": _polygamma,
}
