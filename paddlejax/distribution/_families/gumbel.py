"""The Gumbel distribution."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from paddlejax.distribution._arguments import Shape
from paddlejax.distribution._families.location_scale import LocationScale
from paddlejax.distribution._family import closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import divide, finite_or_zero
from paddlejax.distribution._special.logs import deviance, expm1_gap, log_ratio
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.stirling import log_rising, remainder_divergence


class Gumbel(LocationScale):
    """The Gumbel, or type I extreme value, distribution of maxima.

        p(x) = exp(-z - exp(-z)) / scale,  cdf(x) = exp(-exp(-z)),  z = (x - loc) / scale

    Args:
        loc: The mode.
        scale: Positive. The two broadcast to the batch shape.
        name: A label, as in Paddle. It affects no result.

    >>> print(f"{Gumbel(0.0, 1.0).mean:.4f}")  # Euler's constant.
    0.5772
    """

    @property
    @statistic
    def mean(self) -> Array:
        return self.loc + self.scale * np.euler_gamma

    @property
    @statistic
    def stddev(self) -> Array:
        return self.scale * (math.pi / math.sqrt(6))

    @statistic
    def entropy(self) -> Array:
        """`ln(scale) + 1`, plus Euler's constant."""
        return jnp.log(self.scale) + (1 + np.euler_gamma)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._placed(-jnp.log(noise.exponential(key, shape, self.dtype)))

    def _log_prob(self, x: Array) -> Array:
        z = self._standardized(x)
        overflows = -z > math.log(jnp.finfo(z.dtype).max) - 1e-3
        fall = jnp.where(overflows, jnp.inf, expm1_gap(-jnp.where(overflows, 0, z)))
        return -1 - fall - jnp.log(self.scale)

    def _tails(self, x: Array) -> Split:
        z = self._standardized(x)
        overflows = -z > math.log(jnp.finfo(z.dtype).max) - 1e-3
        error = jnp.where(abs(z) < 1e3, finite_or_zero(self._standardized_error(x)), 0)
        hazard = jnp.exp(-jnp.where(overflows, 0, z)) * (1 - error)
        return Split.from_hazard(jnp.where(overflows, jnp.inf, hazard), -z).complement()

    def _icdf(self, level: Array) -> Array:
        return self._placed(-jnp.log(-jnp.log(level)))


@closed_kl(Gumbel)
def _kl(p: Gumbel, q: Gumbel) -> Array:
    """For `r = p.scale / q.scale`, `z = (p.loc - q.loc) / q.scale` and Euler's constant `c`:

        KL = c (r - 1) - ln r + z + Γ(1 + r) exp(-z) - 1
           = (ln Γ(r) + c (r - 1)) + E(ln Γ(1 + r) - z)

    Neither term is negative: the first is the Bregman divergence of `ln Γ`, `D(r, 1) + B(r, 1)`,
    and `E(t) = exp(t) - 1 - t`.
    """
    ratio, excess = divide(p.scale, q.scale), divide(p.scale - q.scale, q.scale)
    one = jnp.ones_like(ratio)
    spread = deviance(ratio, one, -excess) + remainder_divergence(ratio, one, excess)
    near_one = log_ratio(ratio, one, excess) + spread - np.euler_gamma * excess
    log_factorial = jnp.where(ratio > 0.5, near_one, log_rising(one, ratio))
    return spread + expm1_gap(log_factorial - q._standardized(p.loc))
