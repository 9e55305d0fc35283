"""The Cauchy distribution."""

import math

import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import Shape
from paddlejax.distribution._families.location_scale import LocationScale
from paddlejax.distribution._family import closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import divide, divide_or_zero
from paddlejax.distribution._special.logs import log1p_square, log_ratio
from paddlejax.distribution._special.split import Split


class Cauchy(LocationScale):
    """The Cauchy distribution. It has no mean or variance: asking for them is a `ValueError`.

        p(x) = 1 / (π scale (1 + z²)),  z = (x - loc) / scale

    Args:
        loc: The median.
        scale: The half-width at half the peak, positive. The two broadcast to the batch shape.
        name: A label, as in Paddle. It affects no result.

    >>> print(f"{Cauchy(0.0, 1.0).cdf(1.0):.4f}")
    0.7500
    """

    @property
    def mean(self) -> Array:
        raise ValueError("A Cauchy distribution has no mean. Its median and mode are loc.")

    @property
    def stddev(self) -> Array:
        raise ValueError("A Cauchy distribution has no variance or stddev.")

    @statistic
    def entropy(self) -> Array:
        """`ln(4π scale)`."""
        return jnp.log(self.scale) + math.log(4 * math.pi)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._quantile(noise.uniform(key, shape, self.dtype))

    def _log_prob(self, x: Array) -> Array:
        return -log1p_square(x - self.loc, self.scale) - (jnp.log(self.scale) + math.log(math.pi))

    def _tails(self, x: Array) -> Split:
        """`1/2 + atan(z) / π`. For `|z| > 1` the tail is `atan(1 / |z|) / π`, lest it cancel."""
        gap = x - self.loc
        far = abs(gap) > self.scale
        slope = divide(jnp.where(far, self.scale, gap), jnp.where(far, gap, self.scale))
        turn = jnp.arctan(slope) / math.pi
        lesser = jnp.where(far, abs(turn), 0.5 + turn)
        # Out here the arctangent equals the slope, which may underflow.
        remote = abs(gap) * 1e-10 > self.scale
        log_slope = log_ratio(self.scale, abs(gap), self.scale - abs(gap))
        log_lesser = jnp.where(
            remote, log_slope - math.log(math.pi), jnp.log(jnp.where(remote, 1, lesser))
        )
        return Split.of_lesser(lesser, log_lesser).flipped(far & (gap > 0))

    def _icdf(self, level: Array) -> Array:
        return self._quantile(Split.of(level))

    def _quantile(self, level: Split) -> Array:
        """`z = tan(π (u - 1/2))`, or in the tails `-1 / tan(π u)` and `1 / tan(π (1 - u))`."""
        far = abs(level.p - 0.5) > 0.25
        turn = jnp.where(far, jnp.where(level.p < 0.5, -level.p, level.q), level.p - 0.5)
        slope = jnp.tan(math.pi * turn)
        return self.loc + jnp.where(far, divide_or_zero(self.scale, slope), self.scale * slope)


@closed_kl(Cauchy)
def _kl(p: Cauchy, q: Cauchy) -> Array:
    """With scales `s` and `t`, and `d` the difference of the locations:

        KL = ln(((s + t)² + d²) / (4 s t))
           = log1p((s - t)² / (4 s t)) + log1p(d² / (s + t)²)

    Chyzak and Nielsen (2019), "A closed-form formula for the Kullback-Leibler divergence between
    Cauchy distributions".
    """
    spread = log1p_square((p.scale - q.scale) / 2, jnp.sqrt(p.scale) * jnp.sqrt(q.scale))
    return spread + log1p_square(p.loc - q.loc, p.scale + q.scale)
