"""The gamma distribution, and chi-squared."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import POSITIVE, Numbers, Shape
from paddlejax.distribution._exponential_family import ExponentialFamily
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._quantiles import continuous_quantile
from paddlejax.distribution._sampling.gamma import gamma, gamma_with_share
from paddlejax.distribution._special.exact import (
    Operand,
    Point,
    clip,
    clip_finite,
    divide,
    divide_or_zero,
    finite_or_zero,
    product_minus,
)
from paddlejax.distribution._special.logs import deviance_from_log, log, log_ratio
from paddlejax.distribution._special.masses import (
    gamma_entropy,
    gamma_log_density,
    gamma_score,
    log_scaled_share,
)
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.stirling import (
    digamma,
    digamma_remainder,
    remainder_divergence,
)
from paddlejax.distribution._special.tails import gamma_tails


class Gamma(ScalarFamily, ExponentialFamily):
    """The gamma distribution, for `x >= 0`.

        p(x) = rate^a x^(a - 1) exp(-rate x) / Γ(a)

    Draws are by Marsaglia and Tsang (2000), "A simple method for generating gamma variables". Their
    gradients are by Figurnov, Mohamed and Mnih (2018), "Implicit reparameterization gradients".

    Args:
        concentration: The shape parameter `a`, positive.
        rate: One over the scale, positive. The two broadcast to the batch shape.

    >>> Gamma(1e7, 1.0).entropy()
    Array(9.47798..., dtype=float32)
    """

    _constraints: ClassVar = {"concentration": POSITIVE, "rate": POSITIVE}

    def __init__(self, concentration: Numbers, rate: Numbers) -> None:
        self.concentration, self.rate = self._read(concentration=concentration, rate=rate)

    @property
    @statistic
    def mean(self) -> Array:
        return divide(self.concentration, self.rate)

    @property
    @statistic
    def variance(self) -> Array:
        return divide(divide(self.concentration, self.rate), self.rate)

    @property
    @statistic
    def stddev(self) -> Array:
        return divide(jnp.sqrt(self.concentration), self.rate)

    @property
    @statistic
    def mode(self) -> Array:
        return divide(jnp.maximum(self.concentration - 1, 0), self.rate)

    @statistic
    def entropy(self) -> Array:
        """`a + ln Γ(a) + (1 - a) ψ(a) - ln(rate)`."""
        return gamma_entropy(self.concentration) - jnp.log(self.rate)

    @property
    def natural_parameters(self) -> Point:
        # Not the usual concentration - 1, which would round a small one away.
        return self.concentration, -self.rate

    def log_normalizer(self, *natural: Array) -> Array:
        return lax.lgamma(natural[0]) - natural[0] * jnp.log(-natural[1])

    @property
    def mean_carrier_measure(self) -> Array:
        return jnp.log(self.rate) - digamma(self.concentration)

    def _bounds(self) -> tuple[float, float]:
        return 0, math.inf

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._scaled(*gamma(shape, key, self.concentration))

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        body, log_shrink, log_share = gamma_with_share(shape, key, self.concentration)
        log_prob = gamma_score(self.concentration, log_share) + jnp.log(self.rate)
        return self._scaled(body, log_shrink), log_prob

    def _scaled(self, body: Array, log_shrink: Array) -> Array:
        # In two steps, since a small rate may bring back what a single exp would lose.
        half = jnp.exp(log_shrink / 2)
        return clip(divide(body * half, self.rate) * half, jnp.finfo(self.dtype).tiny, math.inf)

    def _log_prob(self, x: Array) -> Array:
        return _log_density(*jnp.broadcast_arrays(self.concentration, self.rate, x))

    def _icdf(self, level: Array) -> Array:
        return continuous_quantile(self._tails, Split.of(level), math.inf)

    def _tails(self, x: Array) -> Split:
        """The cdf is the regularised incomplete gamma function `P(a, rate x)`."""
        a, rate = self.concentration, self.rate
        return gamma_tails(a, rate * x, _log_product(rate, x), product_minus(rate, x, a))


class Chi2(Gamma):
    """The chi-squared distribution, which is `Gamma(df / 2, 1 / 2)`.

    Args:
        df: The degrees of freedom, positive and not necessarily whole, in the batch shape.

    >>> print(f"{Chi2(3.0).variance:.4f}")
    6.0000
    """

    _constraints: ClassVar = {"df": POSITIVE}

    def __init__(self, df: Numbers) -> None:
        (self.df,) = self._read(df=df)

    @property
    def concentration(self) -> Array:  # type: ignore[override]
        return self.df / 2

    @property
    def rate(self) -> Array:  # type: ignore[override]
        return jnp.full_like(self.df, 0.5)


def _log_product(rate: Array, x: Array) -> Array:
    product = rate * x
    in_range = (product > 0) & (product < math.inf)
    return jnp.where(in_range, log(product), jnp.log(rate) + log(x))


def _scaled_point(a: Array, rate: Array, x: Array) -> tuple[Array, Array]:
    """`rate x - a` and `ln(rate x / a)`."""
    product, excess = rate * x, product_minus(rate, x, a)
    return excess, log_scaled_share(a, rate, x, product, excess)


@jax.custom_jvp
def _log_density(a: Array, rate: Array, x: Array) -> Array:
    """The saddle-point form: `ln p(x) = ln(rate) - D(a, rate x) - ln(rate x / a) - S(a)`."""
    return jnp.log(rate) + gamma_log_density(a, *_scaled_point(a, rate, x))


@_log_density.defjvp
def _log_density_jvp(primals: Point, tangents: Point) -> tuple[Array, Array]:
    """`∂/∂a = ln(rate x / a) - h'(a)`, `∂/∂rate = a / rate - x`, `∂/∂x = (a - 1) / x - rate`."""
    (a, rate, x), (da, drate, dx) = primals, tangents
    excess, log_share = _scaled_point(a, rate, x)
    by_x = jnp.where(a < 2, divide_or_zero(a - 1, x) - rate, divide_or_zero(-excess - 1, x))
    by_a = finite_or_zero(log_share) - digamma_remainder(a)
    change = da * by_a - drate * divide(excess, rate) + dx * clip_finite(by_x)
    return _log_density(a, rate, x), change


@closed_kl(Gamma)
def _kl(p: Gamma, q: Gamma) -> Array:
    return gamma_kl(p.concentration, p.rate, q.concentration, q.rate)


def gamma_kl(a: Array, rate: Array, b: Array, other: Array, drift: Operand = 0.0) -> Array:
    """From `Gamma(a, rate)` to `Gamma(b, other)`, with `r = other / rate`:

        KL = (a - b) ψ(a) - ln Γ(a) + ln Γ(b) - b ln r + a (r - 1)
           = D(b, a r) + B(b, a)

    The first line is in Penny (2001), "KL-divergences of Normal, Gamma, Dirichlet and Wishart
    densities". The second puts in `ln Γ(a) = a ln a - a + h(a)`. That leaves the deviance
    `D(x, m) = x ln(x / m) + m - x` and `B`, the Bregman divergence of `h`, and neither is negative.
    `a r - b` is compensated for the rounding of `r`, and for `drift`, a relative error that the
    rates bring to it.
    """
    ratio = divide(other, rate)
    residue = lax.stop_gradient(divide(product_minus(ratio, rate, other), rate) - ratio * drift)
    excess = product_minus(a, ratio, b) - a * residue
    in_range = (ratio > 0) & (a * ratio > 0)
    by_parts = log_ratio(a, b, a - b) + log_ratio(other, rate, other - rate)
    log_share = jnp.where(in_range, log_ratio(a * ratio, b, excess), by_parts)
    kl = deviance_from_log(b, excess, log_share) + remainder_divergence(b, a, b - a)
    return jnp.where(a * ratio == jnp.inf, jnp.inf, kl)
