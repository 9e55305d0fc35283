"""The inverse gamma distribution."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import POSITIVE, Numbers, Shape
from paddlejax.distribution._distribution import kl_divergence
from paddlejax.distribution._families.gamma import Gamma
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._quantiles import continuous_quantile
from paddlejax.distribution._sampling.gamma import gamma, gamma_with_share
from paddlejax.distribution._special.exact import clip, clip_finite, divide, product_minus
from paddlejax.distribution._special.logs import deviance_from_log, log_ratio, positive_exp
from paddlejax.distribution._special.masses import gamma_entropy, gamma_score
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.stirling import digamma, factorial_remainder
from paddlejax.distribution._special.tails import gamma_tails


class InverseGamma(ScalarFamily):
    """The distribution of one over a gamma variable, for `x > 0`.

        p(x) = rate^a x^(-a - 1) exp(-rate / x) / Γ(a)

    The mean is infinite unless `a > 1`, and the variance unless `a > 2`. Draws have the gamma's
    implicit gradients.

    Args:
        concentration: The shape parameter `a`, positive.
        rate: The gamma variable's rate, which is this one's scale, positive. The two broadcast to
            the batch shape.

    >>> print(f"{InverseGamma(3.0, 4.0).mean:.4f}")  # 4 / (3 - 1)
    2.0000
    """

    _constraints: ClassVar = {"concentration": POSITIVE, "rate": POSITIVE}

    def __init__(self, concentration: Numbers, rate: Numbers) -> None:
        self.concentration, self.rate = self._read(concentration=concentration, rate=rate)

    @property
    @statistic
    def mean(self) -> Array:
        exists = self.concentration > 1
        mean = divide(self.rate, jnp.where(exists, self.concentration - 1, 1))
        return jnp.where(exists, mean, math.inf)

    @property
    def variance(self) -> Array:
        return self.stddev**2

    @property
    @statistic
    def stddev(self) -> Array:
        exists = self.concentration > 2
        a = jnp.where(exists, self.concentration, 3)
        return jnp.where(exists, divide(divide(self.rate, a - 1), jnp.sqrt(a - 2)), math.inf)

    @property
    @statistic
    def mode(self) -> Array:
        return divide(self.rate, self.concentration + 1)

    @statistic
    def entropy(self) -> Array:
        """`a + ln Γ(a) - (1 + a) ψ(a) + ln(rate)`: the gamma's, plus the mean of `2 ln x`."""
        a = self.concentration
        return gamma_entropy(a) - 2 * digamma(a) + jnp.log(self.rate)

    def _bounds(self) -> tuple[float, float]:
        return 0, math.inf

    def _supports(self, x: Array) -> Array:
        return (x > 0) & (x < math.inf)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._inverted(*gamma(shape, key, self.concentration))

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        a = self.concentration
        body, log_shrink, log_share = gamma_with_share(shape, key, a)
        log_jacobian = 2 * (log_share + jnp.log(a)) - jnp.log(self.rate)
        return self._inverted(body, log_shrink), gamma_score(a, log_share) + log_jacobian

    def _inverted(self, body: Array, log_shrink: Array) -> Array:
        """`rate / (body exp(log_shrink))`, held within the positive floats."""
        info, half = jnp.finfo(self.dtype), positive_exp(-log_shrink / 2)
        partway = clip(divide(self.rate, body) * half, 0, info.max)
        return clip(partway * half, info.tiny, info.max)

    def _scaled_point(self, x: Array) -> tuple[Array, Array]:
        """`y - a` and `ln(y / a)` at `y = rate / x`, with `rate - a x` by Dekker's product."""
        a, rate = self.concentration, self.rate
        in_range = (a * x > 0) & (a * x < math.inf)
        residue = -product_minus(a, jnp.where(in_range, x, 0), rate)
        excess = divide(residue, x) - jnp.where(in_range, 0, a)
        by_parts = log_ratio(rate, x, rate - x) - jnp.log(a)
        return excess, jnp.where(in_range, log_ratio(rate, a * x, residue), by_parts)

    def _log_prob(self, x: Array) -> Array:
        """The saddle-point form: `ln p(x) = ln(a / x) - D(a, rate / x) - S(a)`."""
        a = self.concentration
        fall = deviance_from_log(a, *self._scaled_point(x))
        return log_ratio(a, x, a - x) - fall - factorial_remainder(a)

    def _tails(self, x: Array) -> Split:
        """The cdf is the regularised upper incomplete gamma function `Q(a, rate / x)`."""
        y, log_y = clip_finite(divide(self.rate, x)), log_ratio(self.rate, x, self.rate - x)
        excess = clip_finite(self._scaled_point(x)[0])
        return gamma_tails(self.concentration, y, log_y, excess).complement()

    def _icdf(self, level: Array) -> Array:
        return continuous_quantile(self._tails, Split.of(level), math.inf)


@closed_kl(InverseGamma)
def _kl(p: InverseGamma, q: InverseGamma) -> Array:
    """That of the gamma distributions, because the divergence is invariant under a bijection."""
    return kl_divergence(Gamma(p.concentration, p.rate), Gamma(q.concentration, q.rate))
