"""The half-normal and half-Cauchy distributions."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import POSITIVE, Numbers, Shape
from paddlejax.distribution._distribution import kl_divergence
from paddlejax.distribution._families.cauchy import Cauchy
from paddlejax.distribution._families.normal import Normal
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import divide
from paddlejax.distribution._special.logs import log_ratio
from paddlejax.distribution._special.split import Split, choose

_LOG_2 = math.log(2)


class _Half(ScalarFamily):
    """The size of a variable that is symmetric about 0. Its density is twice that variable's."""

    _constraints: ClassVar = {"scale": POSITIVE}
    _symmetric: ClassVar[type[Normal] | type[Cauchy]]

    def __init__(self, scale: Numbers) -> None:
        (self.scale,) = self._read(scale=scale)

    @property
    def variance(self) -> Array:
        return self.stddev**2

    @property
    @statistic
    def mode(self) -> Array:
        return jnp.zeros_like(self.scale)

    @statistic
    def entropy(self) -> Array:
        """That of the symmetric distribution, less `ln 2`."""
        return self._whole.entropy() - _LOG_2

    @property
    def _whole(self) -> Normal | Cauchy:
        return self._symmetric(jnp.zeros_like(self.scale), self.scale)

    def _standard_cdf(self, z: Array) -> Array:
        """The cdf at a scale of 1, for `z <= 1`."""
        raise NotImplementedError

    def _standard_icdf(self, level: Array) -> Array:
        """Its inverse, for a level up to 1/2."""
        raise NotImplementedError

    def _bounds(self) -> tuple[float, float]:
        return 0, math.inf

    def _log_prob(self, x: Array) -> Array:
        return self._whole._log_prob(x) + _LOG_2

    def _tails(self, x: Array) -> Split:
        """Beyond the scale, the upper tail is twice the symmetric distribution's."""
        near, whole = x < self.scale, self._whole._tails(-jnp.maximum(x, self.scale / 2))
        z = divide(jnp.where(near, x, 0), self.scale)
        # Down here the cdf is linear in z, which may underflow.
        linear = z < 1e-10
        slope = self._standard_cdf(jnp.full_like(z, 1e-10)) * 1e10
        lower = Split.of(self._standard_cdf(z))
        log_lower = log_ratio(x, self.scale, x - self.scale) + jnp.log(slope)
        lower = lower._replace(log_p=jnp.where(linear, log_lower, lower.log_p))
        return choose(near, lower, Split.of_lesser(2 * whole.p, whole.log_p + _LOG_2).complement())

    def _icdf(self, level: Array) -> Array:
        near = level < 0.5
        within = self.scale * self._standard_icdf(jnp.where(near, level, 0))
        return jnp.where(near, within, -self._whole._icdf((1 - level) / 2))


class HalfNormal(_Half):
    """The size of a normal variable of mean 0.

        p(x) = √(2 / π) exp(-z² / 2) / scale,  z = x / scale,  x >= 0

    Args:
        scale: That variable's standard deviation, positive. Its shape is the batch shape.

    >>> print(f"{HalfNormal(1.0).log_survival(30.0):.2f}")  # The chance itself underflows.
    -453.63
    """

    _symmetric = Normal

    @property
    @statistic
    def mean(self) -> Array:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    @statistic
    def stddev(self) -> Array:
        return self.scale * math.sqrt(1 - 2 / math.pi)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self.scale * abs(noise.normal(key, shape, self.dtype))

    def _standard_cdf(self, z: Array) -> Array:
        return lax.erf(z * math.sqrt(0.5))

    def _standard_icdf(self, level: Array) -> Array:
        return lax.erf_inv(level) * math.sqrt(2)


class HalfCauchy(_Half):
    """The size of a Cauchy variable of median 0. Its mean and variance are infinite.

        p(x) = 2 / (π scale (1 + z²)),  z = x / scale,  x >= 0

    Args:
        scale: The median, positive. Its shape is the batch shape.

    >>> print(f"{HalfCauchy(2.0).cdf(2.0):.4f}")
    0.5000
    """

    _symmetric = Cauchy

    @property
    @statistic
    def mean(self) -> Array:
        return jnp.full_like(self.scale, math.inf)

    @property
    def stddev(self) -> Array:
        return self.mean

    def _draw(self, key: Array, shape: Shape) -> Array:
        """Inversion: `tan(π u / 2)`, or past the median `1 / tan(π (1 - u) / 2)`."""
        level = noise.uniform(key, shape, self.dtype)
        slope = self._standard_icdf(jnp.minimum(level.p, level.q))
        return self.scale * jnp.where(level.p < level.q, slope, 1 / slope)

    def _standard_cdf(self, z: Array) -> Array:
        return jnp.arctan(z) * (2 / math.pi)

    def _standard_icdf(self, level: Array) -> Array:
        return jnp.tan(level * (math.pi / 2))


@closed_kl(HalfNormal, HalfCauchy)
def _kl(p: _Half, q: _Half) -> Array:
    """That of the symmetric distributions, since the ratio of the densities is the same."""
    return kl_divergence(p._whole, q._whole)
