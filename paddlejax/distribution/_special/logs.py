"""Logarithms of ratios, and the Poisson deviance, from which most divergences are built."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._special.exact import (
    Operand,
    Point,
    by_precision,
    divide,
    divide_or_zero,
    finite_or_zero,
    polynomial,
    product_minus,
    rounded,
)

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_LOG_2_HIGH = 45426 / 2**16  # So short that its product with an exponent is exact.
_LOG_2_LOW = 1.4286068203094172e-06


@jax.custom_jvp
def expm1(x: Array) -> Array:
    """`exp(x) - 1`, with a derivative that keeps its digits for very negative `x`."""
    return jnp.expm1(x)


expm1.defjvps(lambda dx, out, x: dx * jnp.exp(x))


def positive_exp(x: Array) -> Array:
    """`exp(x)`, clipped to the positive, finite floats."""
    info = jnp.finfo(x.dtype)
    return jnp.exp(jnp.clip(x, math.log(info.tiny) + 1e-3, math.log(info.max) - 1e-3))


@jax.custom_jvp
def log(x: Array) -> Array:
    """`ln x`, with the derivative 0 at 0, which a masked term can then ignore."""
    return jnp.log(x)


log.defjvps(lambda dx, out, x: dx * divide_or_zero(1.0, x))


@jax.custom_jvp
@jax.jit
def log_ratio(n: Array, m: Array, difference: Operand) -> Array:
    """`ln(n / m)`, given `n - m`. Accurate near 1, and where the ratio itself would overflow.

    Range reduction on the bit patterns finds the power `2^k` nearest to the ratio. The inverse
    hyperbolic tangent's series gives the rest:

        ln(n / m) = k ln 2 + 2 (s + s³/3 + s⁵/5 + ...),  s = (n - 2^k m) / (n + 2^k m)

    For `k = 0` the numerator of `s` is the given difference. The reduction follows the logarithm of
    Cody and Waite (1980), "Software Manual for the Elementary Functions".
    """
    width, integer = jnp.finfo(n.dtype).nmant, by_precision(n, jnp.int32, jnp.int64)
    n_bits, m_bits, one = (
        lax.bitcast_convert_type(x, integer) for x in (n, m, jnp.ones((), n.dtype))
    )
    power = (n_bits - m_bits + 2 ** (width - 1)) >> width
    shift = (m_bits & -(2**width)) - one
    above = lax.bitcast_convert_type(n_bits - shift - (power << width), n.dtype)
    below = lax.bitcast_convert_type(m_bits - shift, n.dtype)
    gap = jnp.where(power == 0, difference, above - below)
    twice = gap / jnp.where(power == 0, m + gap / 2, below + gap / 2)
    rest = twice * polynomial(
        [0.25**k / (2 * k + 1) for k in range(by_precision(n, 5, 11))], twice**2
    )
    regular = (jnp.minimum(n, m) > 0) & (jnp.maximum(n, m) < jnp.inf)
    return jnp.where(regular, power.astype(n.dtype) * math.log(2) + rest, difference * jnp.inf)


log_ratio.defjvps(
    lambda dn, out, n, m, _: jnp.broadcast_to(dn * divide_or_zero(1.0, n), out.shape),
    lambda dm, out, n, m, _: jnp.broadcast_to(dm * divide_or_zero(-1.0, m), out.shape),
    None,
)


def deviance(x: Array, m: Array, excess: Array) -> Array:
    """`D(x, m) = x ln(x / m) + m - x`, given `m - x`. It is never negative.

    This is half the Poisson unit deviance, the generalised KL divergence, and the Bregman
    divergence of `x ln x`. It is `bd0` in Loader (2000), "Fast and accurate computation of binomial
    probabilities".
    """
    return deviance_from_log(x, excess, log_ratio(m, x, excess))


@jax.jit
def deviance_from_log(x: Operand, excess: Array, log_m_over_x: Array) -> Array:
    """`D(x, m)`, given `m - x` and `t = ln(m / x)`.

    D = x (exp(t) - 1 - t)      by its Taylor series, if |t| < 1/2
    D = (m - x) - x t           otherwise, where the terms no longer cancel
    """
    near = (abs(log_m_over_x) < 0.5) & (x > 0)
    series = x * exp_series(jnp.where(near, log_m_over_x, 0))
    direct = excess - x * finite_or_zero(log_m_over_x)
    impossible = (log_m_over_x == -jnp.inf) & (x > 0)
    return jnp.where(near, series, jnp.where(impossible, jnp.inf, direct))


def ratio_deviance(n: Array, m: Array, difference: Array) -> Array:
    """The Itakura-Saito divergence `φ(r) = r - 1 - ln r` at `r = n / m`, given `n - m`."""
    return deviance_from_log(1.0, divide(difference, m), log_ratio(n, m, difference))


def log1p_gap(u: Array) -> Array:
    """`u - ln(1 + u)`, which is `φ(1 + u)` and the negative of R's `log1pmx`."""
    return deviance_from_log(1.0, u, jnp.log1p(u))


def expm1_gap(t: Array) -> Array:
    """`E(t) = exp(t) - 1 - t`, with full relative precision near 0."""
    return deviance_from_log(1.0, expm1(t), t)


@jax.custom_jvp
def exp_series(t: Array) -> Array:
    """`E(t) = t²/2! + t³/3! + ...`, the truncated Taylor series, for `|t| < 1/2` only."""
    terms = [1 / math.factorial(power) for power in range(2, by_precision(t, 9, 16))]
    return t * t * polynomial(terms, t)


exp_series.defjvps(lambda dt, out, t: dt * (t + out))


@jax.custom_jvp
@jax.jit
def log1p_square(x: Array, scale: Array) -> Array:
    """`ln(1 + z²)` at `z = x / scale`. Beyond `|z| = 1e10` it is `2 ln |z|`, lest `z²` overflow."""
    huge = abs(x) * 1e-10 > scale
    square = divide(jnp.where(huge, 0, x), scale) ** 2
    n, m = jnp.where(huge, abs(x), 1 + square), jnp.where(huge, scale, 1)
    return log_ratio(n, m, jnp.where(huge, n, square)) * jnp.where(huge, 2, 1)


@log1p_square.defjvp
def _log1p_square_jvp(primals: Point, tangents: Point) -> tuple[Array, Array]:
    """`2 x (dx - x dscale / scale) / (x² + scale²)`, scaled by the greater, as in `hypot`."""
    (x, scale), (dx, dscale) = primals, tangents
    greater = lax.stop_gradient(jnp.maximum(abs(x), scale))
    rise, run = divide(x, greater), divide(scale, greater)
    share = 2 * divide(rise, rise**2 + run**2)
    change = dx * divide(share, greater) - dscale * divide(share * rise, scale)
    return log1p_square(x, scale), change


@jax.custom_jvp
def log_minus(x: Array, c: Array) -> Array:
    """`ln x - c`, with the logarithm in extended precision, so accurate when the two cancel.

    With `x = 2^k (1 + f)` and `1 + f` between `√½` and `√2`:

        ln x = k ln 2 + 2 (s + s³/3 + s⁵/5 + ...),  s = f / (2 + f)

    `ln 2` is split into a short high part and a low one, and `c` is subtracted from the large terms
    before the small ones and the rounding error of `s` are added. The split constant is from Cody
    and Waite (1980), "Software Manual for the Elementary Functions".
    """
    mantissa, exponent = jnp.frexp(x)
    low = mantissa < math.sqrt(0.5)
    power = (exponent - low).astype(x.dtype)
    f = rounded(jnp.where(low, 2 * mantissa, mantissa) - 1)
    reciprocal = rounded(1 / (2 + f))
    s = rounded(f * reciprocal)
    s_error = -product_minus(s, f, f - 2 * s) * reciprocal
    rest = s**3 * polynomial([1 / odd for odd in range(3, by_precision(x, 13, 25), 2)], s * s)
    leading = rounded(rounded(power * _LOG_2_HIGH - c) + 2 * s)
    return leading + (power * _LOG_2_LOW + 2 * (rest + s_error * (1 + s * s)))


log_minus.defjvps(
    lambda dx, out, x, c: jnp.broadcast_to(dx * divide(1.0, x), out.shape),
    lambda dc, out, x, c: jnp.broadcast_to(-dc, out.shape),
)
