"""The Laplace distribution."""

import math

import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import Shape
from paddlejax.distribution._families.location_scale import LocationScale
from paddlejax.distribution._family import closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import divide
from paddlejax.distribution._special.logs import expm1, expm1_gap, ratio_deviance
from paddlejax.distribution._special.split import Split


class Laplace(LocationScale):
    """The Laplace, or double exponential, distribution.

        p(x) = exp(-|x - loc| / scale) / (2 scale)

    Args:
        loc: The mean, median and mode.
        scale: The mean absolute deviation, positive. The two broadcast to the batch shape.
        name: A label, as in Paddle. It affects no result.

    >>> print(f"{Laplace(0.0, 0.5).log_prob(3.0):.4f}")
    -6.0000
    """

    @property
    def mean(self) -> Array:
        return self.mode

    @property
    @statistic
    def stddev(self) -> Array:
        return self.scale * math.sqrt(2)

    @statistic
    def entropy(self) -> Array:
        """`1 + ln(2 scale)`."""
        return jnp.log(self.scale) + (1 + math.log(2))

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._quantile(noise.uniform(key, shape, self.dtype))

    def _log_prob(self, x: Array) -> Array:
        z = self._standardized(x)
        # Unlike abs, this has the slope 0 at the peak.
        return -z * jnp.sign(z) - (jnp.log(self.scale) + math.log(2))

    def _tails(self, x: Array) -> Split:
        z = self._standardized(x)
        depth = jnp.where(z < 0, z, -z)
        return Split.of_lesser(jnp.exp(depth) / 2, depth - math.log(2)).flipped(z >= 0)

    def _icdf(self, level: Array) -> Array:
        return self._quantile(Split.of(level))

    def _quantile(self, level: Split) -> Array:
        """`z = ln(2 u)` below the median, and `-ln(2 (1 - u))` above it."""
        upper = level.p > 0.5
        depth = jnp.log(2 * level.flipped(upper).p)
        return self._placed(jnp.where(upper, -depth, depth))


@closed_kl(Laplace)
def _kl(p: Laplace, q: Laplace) -> Array:
    """For `r = p.scale / q.scale` and `t = |p.loc - q.loc| / p.scale`:

        KL = r t + r exp(-t) - 1 - ln r = r E(-t) + φ(r)

    Neither `E(t) = exp(t) - 1 - t` nor `φ(r) = r - 1 - ln r` is negative.
    """
    distance, ratio = abs(p.loc - q.loc), divide(p.scale, q.scale)
    near, remote = distance < p.scale / 2, distance > 100 * p.scale
    t = -divide(jnp.where(remote, 0, distance), p.scale)
    direct = divide(distance, q.scale) + ratio * jnp.where(remote, -1, expm1(t))
    shift = jnp.where(ratio == jnp.inf, 0, jnp.where(near, ratio * expm1_gap(t), direct))
    return shift + ratio_deviance(p.scale, q.scale, p.scale - q.scale)
