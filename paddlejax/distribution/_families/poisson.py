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
from paddlejax.distribution._quantiles import cdf_from, discrete_quantile
from paddlejax.distribution._sampling import counts
from paddlejax.distribution._special.exact import (
    Point,
    by_precision,
    finite_or_zero,
    polynomial,
    rounded,
)
from paddlejax.distribution._special.logs import HALF_LOG_2PI, deviance, log
from paddlejax.distribution._special.masses import poisson_log_mass
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.tails import gamma_tails

# The entropy is ln(2πe rate) / 2 less a series in 1 / rate. These are its coefficients: (n - 1)!
# times the size of Gregory's coefficient n + 1.
_ENTROPY_SERIES = (
    *(0, 1 / 12, 1 / 24, 19 / 360, 9 / 80, 863 / 2520),
    *(1375 / 1008, 33953 / 5040, 57281 / 1440),
)


class Poisson(ScalarFamily, ExponentialFamily):
    """The number of events, as a float, when `rate` are expected. The rate may be 0.

    >>> Poisson(2.5).entropy()
    Array(1.83072..., dtype=float32)
    """

    _constraints: ClassVar = {"rate": NONNEGATIVE}
    _discrete, _reparameterized = True, False

    def __init__(self, rate: Numbers):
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
        wide = self.rate >= by_precision(self.rate, 8, 40)
        large = jnp.where(wide, self.rate, 1)
        series = polynomial(_ENTROPY_SERIES[: by_precision(large, 7, 9)], 1 / large)
        limit = jnp.log(large) / 2 + (0.5 + HALF_LOG_2PI) - series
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

    def _cdf(self, x: Array) -> Array:
        return cdf_from(self._tails(x))

    def _icdf(self, level: Array) -> Array:
        return discrete_quantile(self._tails, level)

    def _tails(self, k: Array) -> Split:
        excess = rounded(self.rate - k) - 1
        return gamma_tails(k + 1, self.rate, log(self.rate), excess).complement()


def _leading_terms(rate: Array) -> Array:
    return rate * (1 - finite_or_zero(log(rate)))


def _narrow_expectation(f: Callable[[int], float], rate: Array) -> Array:
    """The mean of `f(k)`, by Horner's rule in `rate / 8`, which keeps the coefficients in range."""
    terms = [f(k) * 8**k / math.factorial(k) for k in range(by_precision(rate, 32, 110))]
    return jnp.exp(-rate) * polynomial(terms, rate / 8)


@jax.custom_jvp
def _narrow_entropy(rate: Array) -> Array:
    return _leading_terms(rate) + _narrow_expectation(lambda k: math.lgamma(k + 1), rate)


_narrow_entropy.defjvps(
    lambda change, _, rate: (
        change * (_narrow_expectation(math.log1p, rate) - finite_or_zero(log(rate)))
    )
)


@closed_kl(Poisson)
def _kl(p: Poisson, q: Poisson) -> Array:
    return deviance(p.rate, q.rate, q.rate - p.rate)
