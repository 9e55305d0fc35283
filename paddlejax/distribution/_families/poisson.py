"""The Poisson distribution."""

import math
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import NONNEGATIVE, Numbers, Shape
from paddlejax.distribution._exponential_family import ExponentialFamily
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._quantiles import discrete_quantile
from paddlejax.distribution._sampling import counts
from paddlejax.distribution._special.count_entropy import is_wide, wide_entropy
from paddlejax.distribution._special.exact import (
    Point,
    by_precision,
    finite_or_zero,
    polynomial,
    rounded,
)
from paddlejax.distribution._special.logs import deviance, log
from paddlejax.distribution._special.masses import poisson_log_mass
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.tails import gamma_tails


class Poisson(ScalarFamily, ExponentialFamily):
    """The number of events, as a float, when `rate` are expected.

        P(k) = rate^k exp(-rate) / k!

    Args:
        rate: The mean, which may be 0. Its shape is the batch shape.

    >>> Poisson(2.5).entropy()
    Array(1.83072..., dtype=float32)
    """

    _constraints: ClassVar = {"rate": NONNEGATIVE}
    _discrete, _reparameterized = True, False

    def __init__(self, rate: Numbers) -> None:
        (self.rate,) = self._read(rate=rate)

    @property
    @statistic
    def mean(self) -> Array:
        return self.rate

    @property
    def variance(self) -> Array:
        return self.mean

    @property
    @statistic
    def mode(self) -> Array:
        return jnp.floor(self.rate)

    @statistic
    def entropy(self) -> Array:
        """`rate (1 - ln rate) + E[ln k!]`, or from a rate of 12 (40 in float64) its expansion:

            H ≈ ln(2πe rate) / 2 - 1 / (12 rate) - 1 / (24 rate²) - 19 / (360 rate³) - ...

        Evans, Boersma, Blachman and Jagers (1988), "The entropy of a Poisson distribution".
        """
        wide = is_wide(self.rate)
        limit = wide_entropy(jnp.where(wide, self.rate, 1))
        return jnp.where(wide, limit, _narrow_entropy(jnp.where(wide, 1, self.rate)))

    @property
    def natural_parameters(self) -> Point:
        return (log(self.rate),)

    def log_normalizer(self, *natural: Array) -> Array:
        return jnp.exp(natural[0])

    @property
    def mean_carrier_measure(self) -> Array:
        return _leading_terms(self.rate) - self.entropy()

    def _bounds(self) -> tuple[float, float]:
        return 0, math.inf

    def _draw(self, key: Array, shape: Shape) -> Array:
        return counts.poisson(key, shape, self.rate)

    def _log_prob(self, x: Array) -> Array:
        return poisson_log_mass(x, self.rate, self.rate - x)

    def _icdf(self, level: Array) -> Array:
        return discrete_quantile(self._tails, level)

    def _tails(self, k: Array) -> Split:
        """The cdf is the regularised upper incomplete gamma function `Q(k + 1, rate)`."""
        excess = rounded(self.rate - k) - 1
        return gamma_tails(k + 1, self.rate, log(self.rate), excess).complement()


def _leading_terms(rate: Array) -> Array:
    return rate * (1 - finite_or_zero(log(rate)))


def _narrow_expectation(f: Callable[[int], float], rate: Array) -> Array:
    """`E[f(k)] = exp(-rate) Σ f(k) rate^k / k!`, truncated, for a small rate.

    Horner's rule is applied in `rate / 8`, which keeps the coefficients in range.
    """
    terms = [f(k) * 8**k / math.factorial(k) for k in range(by_precision(rate, 42, 110))]
    return jnp.exp(-rate) * polynomial(terms, rate / 8)


@jax.custom_jvp
def _narrow_entropy(rate: Array) -> Array:
    """`rate (1 - ln rate) + E[ln k!]`, whose derivative is `E[ln(k + 1)] - ln rate`."""
    return _leading_terms(rate) + _narrow_expectation(lambda k: math.lgamma(k + 1), rate)


_narrow_entropy.defjvps(
    lambda change, _, rate: (
        change * (_narrow_expectation(math.log1p, rate) - finite_or_zero(log(rate)))
    )
)


@closed_kl(Poisson)
def _kl(p: Poisson, q: Poisson) -> Array:
    """`a ln(a / b) + b - a` for the rates `a` of `p` and `b` of `q`: the deviance `D(a, b)`."""
    return deviance(p.rate, q.rate, q.rate - p.rate)
