"""The geometric distribution."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import POSITIVE, Constraint, Numbers, Shape
from paddlejax.distribution._exponential_family import ExponentialFamily
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._quantiles import cdf_from, discrete_quantile
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import Point, clip_finite, divide, finite_or_zero, times
from paddlejax.distribution._special.logs import deviance, ratio_deviance
from paddlejax.distribution._special.split import Split

_CHANCE = Constraint(lambda x: POSITIVE.holds(x) & (x <= 1), "above 0 and at most 1")


class Geometric(ScalarFamily, ExponentialFamily):
    """The number of failures before the first success, from 0, as a float.

        P(k) = p (1 - p)^k

    It has `rsample`, as in Paddle, but whole numbers have no gradient.

    Args:
        probs: The chance of success `p`, above 0 and at most 1. Its shape is the batch shape.

    >>> print(f"{Geometric(0.5).prob(2):.4f}")  # Two failures, then a success.
    0.1250
    """

    _constraints: ClassVar = {"probs": _CHANCE}
    _discrete = True

    def __init__(self, probs: Numbers) -> None:
        (self.probs,) = self._read(probs=probs)

    @property
    @statistic
    def mean(self) -> Array:
        return divide(1 - self.probs, self.probs)

    @property
    @statistic
    def variance(self) -> Array:
        return divide(divide(1 - self.probs, self.probs), self.probs)

    @property
    @statistic
    def stddev(self) -> Array:
        return divide(jnp.sqrt(1 - self.probs), self.probs)

    @property
    @statistic
    def mode(self) -> Array:
        return jnp.zeros_like(self.probs)

    @statistic
    def entropy(self) -> Array:
        """`-ln p - (1 - p) ln(1 - p) / p`."""
        odds = Split.of(self.probs)
        return -odds.log_p - odds.q * divide(finite_or_zero(odds.log_q), odds.p)

    def pmf(self, k: Numbers) -> Array:
        """Paddle's name for `prob`."""
        return self.prob(k)

    def log_pmf(self, k: Numbers) -> Array:
        """Paddle's name for `log_prob`."""
        return self.log_prob(k)

    @property
    def natural_parameters(self) -> Point:
        return (Split.of(self.probs).log_q,)

    def log_normalizer(self, *natural: Array) -> Array:
        return -Split.from_log(natural[0]).log_q

    def _bounds(self) -> tuple[float, float]:
        return 0, math.inf

    def _draw(self, key: Array, shape: Shape) -> Array:
        """Inversion: `floor(ln U / ln(1 - p))` for a uniform `U`."""
        wait = noise.exponential(key, shape, self.dtype)
        return clip_finite(jnp.floor(wait / -Split.of(self.probs).log_q))

    def _log_prob(self, x: Array) -> Array:
        return self._log_failures(x) + jnp.log(self.probs)

    def _cdf(self, x: Array) -> Array:
        first = jnp.where(x == 0, self.probs, 1)
        return jnp.where((x == 0) | (self.probs == 1), first, cdf_from(self._tails(x)))

    def _icdf(self, level: Array) -> Array:
        return discrete_quantile(self._tails, level)

    def _tails(self, k: Array) -> Split:
        """`P(X > k) = (1 - p)^(k + 1)`, in log space."""
        return Split.from_log(self._log_failures(k + 1)).complement()

    def _log_failures(self, k: Array) -> Array:
        return times(k, Split.of(self.probs).log_q)


@closed_kl(Geometric)
def _kl(p: Geometric, q: Geometric) -> Array:
    """For chances `a` of `p` and `b` of `q`, as two terms that are never negative:

    KL = ln(a / b) + (1 - a) / a ln((1 - a) / (1 - b)) = φ(b / a) + D(1 - a, 1 - b) / a
    """
    a, b = p.probs, q.probs
    return ratio_deviance(b, a, b - a) + times(divide(1.0, a), deviance(1 - a, 1 - b, a - b))
