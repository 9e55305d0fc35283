"""KL divergences from a uniform, of midpoint `m` and width `w`: `-ln w - E[ln q(x)]`."""

import math

import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._families.beta import Beta, beta_kl
from paddlejax.distribution._families.continuous_bernoulli import ContinuousBernoulli
from paddlejax.distribution._families.exponential import Exponential
from paddlejax.distribution._families.gamma import Gamma
from paddlejax.distribution._families.gumbel import Gumbel
from paddlejax.distribution._families.uniform import Uniform, uniform_kl
from paddlejax.distribution._family import cross_kl
from paddlejax.distribution._special.exact import (
    by_precision,
    divide,
    finite_or_zero,
    polynomial,
    product_minus,
    two_sum,
)
from paddlejax.distribution._special.exprel import centred_log_exprel, log_exprel
from paddlejax.distribution._special.logs import deviance_from_log, log, log_ratio
from paddlejax.distribution._special.masses import beta_excess, log_scaled_share
from paddlejax.distribution._special.stirling import factorial_remainder


def _inside(p: Uniform, high: float) -> tuple[Array, Uniform]:
    """Whether `p` lies in `[0, high]`, and `p` with a harmless member wherever it does not."""
    inside = (p.low >= 0) & (p.high <= high)
    return inside, p._replace(
        low=jnp.where(inside, p.low, 0.25), high=jnp.where(inside, p.high, 0.5)
    )


def _log_deficit(low: Array, high: Array, radius: Array) -> Array:
    """Jensen's gap `ln m - E[ln x]`. For `s = radius / m`:

    1 - ((1 + s) ln(1 + s) - (1 - s) ln(1 - s)) / (2 s) = s² / (2 · 3) + s⁴ / (4 · 5) + ...
    """
    middle = low / 2 + high / 2
    s = divide(radius, middle)
    narrow = s < 0.6
    terms = [1 / (n * (n + 1)) for n in range(2, by_precision(s, 26, 64), 2)]
    ends = _x_log_x(divide(high, middle)) - _x_log_x(divide(low, middle))
    return jnp.where(
        narrow, s * s * polynomial(terms, s * s), 1 - ends / jnp.where(narrow, 1, 2 * s)
    )


def _x_log_x(x: Array) -> Array:
    return x * finite_or_zero(log(x))


def _deviance_at(a: Array, scale: Array, x: Array, excess: Array) -> Array:
    """`D(a, scale x)`, given `scale x - a`."""
    return deviance_from_log(a, excess, log_scaled_share(a, scale, x, scale * x, excess))


def _off_centre(p: Uniform, a: Array, rate: Array) -> tuple[Array, Array]:
    """`m` and `D(a, rate m)`, which counts the rounding error of `m`."""
    middle, error = two_sum(p.low / 2, p.high / 2)
    return middle, _deviance_at(a, rate, middle, product_minus(rate, middle, a) + rate * error)


@cross_kl(Uniform, Exponential)
def _exponential(p: Uniform, q: Exponential) -> Array:
    """`rate m - ln(rate w) = D(1, rate m) + ln(m / w) + 1`."""
    inside, p = _inside(p, math.inf)
    middle, off_centre = _off_centre(p, jnp.ones_like(q.rate), q.rate)
    widths = log_ratio(middle, p._radius, p.low) + (1 - math.log(2))
    return jnp.where(inside, off_centre + widths, jnp.inf)


@cross_kl(Uniform, Gamma)
def _gamma(p: Uniform, q: Gamma) -> Array:
    """`ln(m / (w a)) + S(a) + D(a, rate m) + (a - 1) (ln m - E[ln x])`."""
    inside, p = _inside(p, math.inf)
    a, radius = q.concentration, p._radius
    middle, off_centre = _off_centre(p, a, q.rate)
    # The powers of a that cancel are taken in one logarithm.
    root = jnp.sqrt(a)
    widths = -jnp.log(2 * divide(radius, middle) * root) + (factorial_remainder(a) - jnp.log(root))
    kl = widths + off_centre + (a - 1) * _log_deficit(p.low, p.high, radius)
    return jnp.where(inside, kl, jnp.inf)


@cross_kl(Uniform, Beta)
def _beta(p: Uniform, q: Beta) -> Array:
    """`-ln w - ln q(m) + (a - 1) (ln m - E[ln x]) + (b - 1) (ln(1 - m) - E[ln(1 - x)])`.

    That cancels if both are near the standard uniform `u`, so there the divergence is

        KL(u || q) - ln w - (a - 1) (1 + E[ln x]) - (b - 1) (1 + E[ln(1 - x)])
    """
    inside, p = _inside(p, 1)
    mirrored, radius = p.low > 0.5, p._radius
    low, high = jnp.where(mirrored, 1 - p.high, p.low), jnp.where(mirrored, 1 - p.low, p.high)
    a, b = jnp.where(mirrored, q.beta, q.alpha), jnp.where(mirrored, q.alpha, q.beta)
    (middle, error), total = two_sum(low / 2, high / 2), a + b
    excess = beta_excess(a, b, middle) + total * error
    off_centre = _deviance_at(a, total, middle, excess) + _deviance_at(
        b, total, 1 - middle, -excess
    )
    remainders = factorial_remainder(a) + factorial_remainder(b) - factorial_remainder(total)
    least, most = jnp.minimum(a, b), jnp.maximum(a, b)
    widths = jnp.log(divide(middle * (1 - middle), 2 * radius)) - jnp.log(least)
    deficits = (a - 1) * _log_deficit(low, high, radius)
    deficits += (b - 1) * _log_deficit(1 - high, 1 - low, radius)
    general = widths + log_ratio(total, most, least) + remainders + off_centre + deficits

    near = (radius > 0.25) & (most < 4)
    a, b, width = (jnp.where(near, x, 1) for x in (a, b, 2 * radius))
    tilt = (a - 1) * (_x_log_x(low) - _x_log_x(high))
    tilt += (b - 1) * (_x_log_x(1 - high) - (1 - low) * jnp.log1p(-low))
    one = jnp.ones_like(a)
    flat = beta_kl(one, one, a, b) + _from_standard(p) + tilt / width
    return jnp.where(inside, jnp.where(near, flat, general), jnp.inf)


@cross_kl(Uniform, ContinuousBernoulli)
def _continuous_bernoulli(p: Uniform, q: ContinuousBernoulli) -> Array:
    """`-ln w - ln q(m)`, since `ln q` is linear. A gentle slope `t` is measured from 1/2."""
    inside, p = _inside(p, 1)
    t, below, above = q._slope, p.low, 1 - p.high
    gentle = centred_log_exprel(t) - t * (below - above) / 2
    steep = abs(t) * (jnp.where(t < 0, below, above) + p._radius) + log_exprel(-abs(t))
    return jnp.where(inside, _from_standard(p) + jnp.where(abs(t) < 2, gentle, steep), jnp.inf)


def _from_standard(p: Uniform) -> Array:
    """`-ln w`, which is the divergence from `p` to the standard uniform."""
    return uniform_kl(p, p._replace(low=jnp.zeros_like(p.low), high=jnp.ones_like(p.high)))


@cross_kl(Uniform, Gumbel)
def _gumbel(p: Uniform, q: Gumbel) -> Array:
    """With `t = w / scale` and `z` the standardised `low`, and `A` as in `exprel`:

    KL = -ln t + z + t / 2 + exp(A(-t) - z)
    """
    z, half = q._standardized(p.low), divide(p._radius, q.scale)
    log_t = log_ratio(p._radius, q.scale, p._radius - q.scale) + math.log(2)
    growth = jnp.exp(log_exprel(-2 * half) - z)
    return jnp.where((growth == jnp.inf) | (half == jnp.inf), jnp.inf, z + half + growth - log_t)
