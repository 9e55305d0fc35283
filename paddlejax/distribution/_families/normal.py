"""The normal distribution, and its exponential."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from paddlejax.distribution._arguments import Numbers, Shape
from paddlejax.distribution._exponential_family import ExponentialFamily
from paddlejax.distribution._families.location_scale import LocationScale
from paddlejax.distribution._family import closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import Point, divide
from paddlejax.distribution._special.exprel import log_exprel
from paddlejax.distribution._special.logs import (
    HALF_LOG_2PI,
    log_minus,
    positive_exp,
    ratio_deviance,
)
from paddlejax.distribution._special.normal import normal_tails
from paddlejax.distribution._special.split import Split


class _Gaussian(LocationScale, ExponentialFamily):
    @property
    def natural_parameters(self) -> Point:
        return self.loc / self.scale**2, -0.5 / self.scale**2

    def probs(self, value: Numbers) -> Array:
        """Paddle's other name for `prob`."""
        return self.prob(value)

    def _log_density(self, z: Array) -> Array:
        return -z / 2 * z - (jnp.log(self.scale) + HALF_LOG_2PI)

    def _normal_entropy(self) -> Array:
        return jnp.log(self.scale) + (0.5 + HALF_LOG_2PI)

    def _normal_draw(self, key: Array, shape: Shape) -> Array:
        return self._placed(noise.normal(key, shape, self.dtype))


def _log_normalizer(linear: Array, quadratic: Array) -> Array:
    """`A(η) = -η₁² / (4 η₂) - ln(-2 η₂) / 2 + ln(2π) / 2`, for the statistics `x` and `x²`."""
    return linear / quadratic * linear / -4 - jnp.log(-2 * quadratic) / 2 + HALF_LOG_2PI


class Normal(_Gaussian):
    """The normal, or Gaussian, distribution.

        p(x) = exp(-z² / 2) / (scale √(2π)),  z = (x - loc) / scale

    Args:
        loc: The mean.
        scale: The standard deviation, positive. The two broadcast to the batch shape.
        name: A label, as in Paddle. It affects no result.

    >>> Normal([0.0, 1.0], 2.0).log_prob(1.0)
    Array([-1.737..., -1.612...], dtype=float32)
    """

    @property
    @statistic
    def mean(self) -> Array:
        return self.loc

    @property
    @statistic
    def stddev(self) -> Array:
        return self.scale

    @statistic
    def entropy(self) -> Array:
        """`ln(2πe scale²) / 2`."""
        return self._normal_entropy()

    def log_normalizer(self, *natural: Array) -> Array:
        return _log_normalizer(*natural)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._normal_draw(key, shape)

    def _log_prob(self, x: Array) -> Array:
        return self._log_density(self._standardized(x))

    def _tails(self, x: Array) -> Split:
        return normal_tails(self._standardized(x), self._standardized_error(x))

    def _icdf(self, level: Array) -> Array:
        return self._placed(_standard_icdf(level))


class LogNormal(_Gaussian):
    """The distribution of the exponential of a normal variable.

        p(x) = exp(-z² / 2) / (x scale √(2π)),  z = (ln x - loc) / scale

    Args:
        loc: The mean of `ln x`.
        scale: The standard deviation of `ln x`, positive. The two broadcast to the batch shape.
        name: A label, as in Paddle. It affects no result.

    >>> print(f"{LogNormal(0.5, 1.0).mean:.4f}")  # exp(0.5 + 1 / 2)
    2.7183
    """

    @property
    @statistic
    def mean(self) -> Array:
        return jnp.exp(self.loc + self.scale**2 / 2)

    @property
    @statistic
    def stddev(self) -> Array:
        """`exp(loc + scale²) √(1 - exp(-scale²))`."""
        spread = self.scale**2
        return self.scale * jnp.exp(self.loc + spread + log_exprel(-spread) / 2)

    @property
    @statistic
    def mode(self) -> Array:
        return jnp.exp(self.loc - self.scale**2)

    @statistic
    def entropy(self) -> Array:
        """`loc + ln(2πe scale²) / 2`."""
        return self.loc + self._normal_entropy()

    def log_normalizer(self, *natural: Array) -> Array:
        return _log_normalizer(*natural)

    @property
    def mean_carrier_measure(self) -> Array:
        return -self.loc

    def _bounds(self) -> tuple[float, float]:
        return 0, math.inf

    def _supports(self, x: Array) -> Array:
        return (x > 0) & (x < math.inf)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return positive_exp(self._normal_draw(key, shape))

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        z = noise.normal(key, shape, self.dtype)
        return positive_exp(self._placed(z)), self._log_density(z) - self._placed(z)

    def _log_prob(self, x: Array) -> Array:
        gap = log_minus(x, self.loc)
        return self._log_density(divide(gap, self.scale)) - jnp.log(x)

    def _tails(self, x: Array) -> Split:
        return normal_tails(divide(log_minus(x, self.loc), self.scale))

    def _icdf(self, level: Array) -> Array:
        return jnp.exp(self._placed(_standard_icdf(level)))


@jax.custom_jvp
def _standard_icdf(level: Array) -> Array:
    """The probit function `z = Φ⁻¹(level)`, whose derivative is `√(2π) exp(z² / 2)`."""
    return ndtri(level)


_standard_icdf.defjvps(lambda change, z, _: change * jnp.exp(z * z / 2 + HALF_LOG_2PI))


def normal_kl(gap: Array, scale: Array, other: Array, difference: Array) -> Array:
    """Given the differences of the means and scales. For `r = scale / other`, `z = gap / other`:

        KL = (z² + r² - 1) / 2 - ln r = z² / 2 + (r - 1)² / 2 + φ(r)

    With `φ(r) = r - 1 - ln r`, no term on the right is negative.
    """
    shift, stretch = divide(gap, other), divide(difference, other)
    return shift / 2 * shift + stretch / 2 * stretch + ratio_deviance(scale, other, difference)


@closed_kl(Normal, LogNormal)
def _kl(p: _Gaussian, q: _Gaussian) -> Array:
    """Log-normals share it, because the divergence is invariant under a bijection."""
    return normal_kl(p.loc - q.loc, p.scale, q.scale, p.scale - q.scale)
