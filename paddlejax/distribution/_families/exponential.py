"""The exponential distribution."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import POSITIVE, Numbers, Shape
from paddlejax.distribution._exponential_family import ExponentialFamily
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import Point, divide
from paddlejax.distribution._special.logs import expm1, log, ratio_deviance
from paddlejax.distribution._special.split import Split


class Exponential(ScalarFamily, ExponentialFamily):
    """The exponential distribution, of density `rate exp(-rate x)` for `x >= 0`.

    Args:
        rate: One over the mean, positive. Its shape is the batch shape.

    >>> print(f"{Exponential(2.0).cdf(1e-20):.1e}")  # 1 - exp(-2e-20) would round to 0.
    2.0e-20
    """

    _constraints: ClassVar = {"rate": POSITIVE}

    def __init__(self, rate: Numbers) -> None:
        (self.rate,) = self._read(rate=rate)

    @property
    @statistic
    def mean(self) -> Array:
        return divide(1.0, self.rate)

    @property
    def variance(self) -> Array:
        return self.mean**2

    @property
    def stddev(self) -> Array:
        return self.mean

    @property
    @statistic
    def mode(self) -> Array:
        return jnp.zeros_like(self.rate)

    @statistic
    def entropy(self) -> Array:
        """`1 - ln(rate)`."""
        return 1 - jnp.log(self.rate)

    @property
    def natural_parameters(self) -> Point:
        return (-self.rate,)

    def log_normalizer(self, *natural: Array) -> Array:
        return -jnp.log(-natural[0])

    def _bounds(self) -> tuple[float, float]:
        return 0, math.inf

    def _draw(self, key: Array, shape: Shape) -> Array:
        return divide(noise.exponential(key, shape, self.dtype), self.rate)

    def _log_prob(self, x: Array) -> Array:
        return jnp.log(self.rate) - self.rate * x

    def _cdf(self, x: Array) -> Array:
        return -expm1(-self.rate * x)

    def _tails(self, x: Array) -> Split:
        return Split.from_hazard(self.rate * x, jnp.log(self.rate) + log(x))

    def _icdf(self, level: Array) -> Array:
        return divide(-jnp.log1p(-level), self.rate)


@closed_kl(Exponential)
def _kl(p: Exponential, q: Exponential) -> Array:
    """`r - 1 - ln r` for `r = q.rate / p.rate`: the Itakura-Saito divergence."""
    return ratio_deviance(q.rate, p.rate, q.rate - p.rate)
