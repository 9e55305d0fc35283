"""The Weibull distribution."""

import math
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from paddlejax.distribution._arguments import POSITIVE, Numbers, Shape
from paddlejax.distribution._distribution import kl_divergence
from paddlejax.distribution._families.gumbel import Gumbel
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import clip, clip_finite, divide, finite_or_zero
from paddlejax.distribution._special.logs import (
    deviance,
    exp_series,
    expm1,
    log,
    log_ratio,
    positive_exp,
)
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.stirling import log_rising, remainder_divergence


class Weibull(ScalarFamily):
    """The Weibull distribution of a lifetime, for `x >= 0`.

        survival(x) = exp(-z^k),  p(x) = k z^(k - 1) exp(-z^k) / scale,  z = x / scale

    Args:
        scale: Positive.
        concentration: The shape parameter `k`, positive. At 1 the distribution is exponential. The
            two broadcast to the batch shape.

    >>> print(f"{Weibull(2.0, 3.0).log_survival(20.0):.1f}")
    -1000.0
    """

    _constraints: ClassVar = {"scale": POSITIVE, "concentration": POSITIVE}

    def __init__(self, scale: Numbers, concentration: Numbers) -> None:
        self.scale, self.concentration = self._read(scale=scale, concentration=concentration)

    @property
    @statistic
    def mean(self) -> Array:
        """`scale Γ(1 + 1 / k)`."""
        r = divide(1.0, self.concentration)
        half = jnp.exp(log_rising(jnp.ones_like(r), r) / 2)
        return self.scale * half * half

    @property
    def variance(self) -> Array:
        return self.stddev**2

    @property
    @statistic
    def stddev(self) -> Array:
        """`mean √expm1(ln Γ(1 + 2 r) - 2 ln Γ(1 + r) + ln Γ(1))`, for `r = 1 / k`.

        That second difference is the sum of two Bregman divergences of `ln Γ`, about `1 + r`.
        """
        r = divide(1.0, self.concentration)
        ends, steps = jnp.stack([1 + 2 * r, jnp.ones_like(r)]), jnp.stack([r, -r])
        bends = deviance(ends, 1 + r, -steps) + remainder_divergence(ends, 1 + r + 0 * ends, steps)
        return self.mean * jnp.sqrt(expm1(bends.sum(0)))

    @property
    @statistic
    def mode(self) -> Array:
        peaked = self.concentration > 1
        k = jnp.where(peaked, self.concentration, 2)
        return jnp.where(peaked, self.scale * jnp.exp(log_ratio(k - 1, k, -1.0) / k), 0)

    @statistic
    def entropy(self) -> Array:
        """`c (1 - 1 / k) + ln(scale / k) + 1`, for Euler's constant `c`."""
        return (1 + np.euler_gamma) - divide(np.euler_gamma, self.concentration) - self._log_peak

    @property
    def _log_peak(self) -> Array:
        """`ln(k / scale)`."""
        return log_ratio(self.concentration, self.scale, self.concentration - self.scale)

    def _bounds(self) -> tuple[float, float]:
        return 0, math.inf

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._scored_draw(key, shape)[0]

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        """Inversion: `z^k` is a standard exponential variate."""
        hazard, info = noise.exponential(key, shape, self.dtype), jnp.finfo(self.dtype)
        log_z = divide(jnp.log(hazard), self.concentration)
        x = clip(self._placed(log_z), info.tiny, info.max)
        return x, self._log_peak + jnp.log(hazard) - log_z - hazard

    def _placed(self, log_z: Array) -> Array:
        # In two steps, since the scale may bring back what a single exp would lose.
        half = positive_exp(log_z / 2)
        return clip_finite(self.scale * half) * half

    def _log_prob(self, x: Array) -> Array:
        """`ln(k / scale) + (k - 1) ln z - exp(t)`, for `t = k ln z`.

        Near `t = 0` the last two terms are `-1 - E(t) - ln z`, whose gradient does not cancel.
        """
        k, log_z = self.concentration, log_ratio(x, self.scale, x - self.scale)
        t = clip_finite(k * finite_or_zero(log_z))
        near, overflows = abs(t) < 0.5, t > math.log(jnp.finfo(t.dtype).max) - 1e-3
        far = jnp.exp(jnp.where(overflows, 0, t)) - (k - 1) * finite_or_zero(log_z)
        fall = jnp.where(near, 1 + exp_series(jnp.where(near, t, 0)) + log_z, far)
        at_zero = jnp.where(k == 1, divide(x, self.scale), jnp.where(k < 1, -jnp.inf, jnp.inf))
        return self._log_peak - jnp.where(x == 0, at_zero, jnp.where(overflows, jnp.inf, fall))

    def _tails(self, x: Array) -> Split:
        log_z = log_ratio(x, self.scale, x - self.scale)
        t = jnp.where(x == 0, -jnp.inf, self.concentration * finite_or_zero(log_z))
        overflows = t > math.log(jnp.finfo(t.dtype).max) - 1e-3
        hazard = jnp.where(overflows, jnp.inf, jnp.exp(jnp.where(overflows, 0, t)))
        return Split.from_hazard(hazard, t)

    def _icdf(self, level: Array) -> Array:
        log_z = divide(log(-jnp.log1p(-level)), self.concentration)
        return jnp.where(level == 0, 0, self._placed(log_z))


@closed_kl(Weibull)
def _kl(p: Weibull, q: Weibull) -> Array:
    """`-ln x` is `Gumbel(-ln scale, 1 / k)`, and the divergence is invariant under a bijection.

    The two Gumbels are then stretched by `p.k q.k`, so that their scales need no rounding.
    """
    a, b = p.concentration, q.concentration
    shift = a * (b * log_ratio(q.scale, p.scale, q.scale - p.scale))
    return kl_divergence(Gumbel(clip_finite(shift), b), Gumbel(jnp.zeros_like(a), a))
