"""The continuous Bernoulli distribution."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import PROBABILITY, Numbers, Shape
from paddlejax.distribution._exponential_family import bregman_divergence
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import capped
from paddlejax.distribution._special.logs import expm1, log_exprel, log_ratio
from paddlejax.distribution._special.split import Split, logit


class ContinuousBernoulli(ScalarFamily):
    """The density in proportion to `probs ** x * (1 - probs) ** (1 - x)` on `[0, 1]`.

    A `probs` of 0 or 1, which a saturated sigmoid gives, is read as the nearest float inside.
    Paddle switches formulas between `lims`. Ours are accurate throughout, so it has no effect.
    """

    static_fields = ("lims",)
    _constraints: ClassVar = {"probs": PROBABILITY}

    def __init__(self, probs: Numbers, lims: Sequence[float] = (0.499, 0.501)):
        (self.probs,) = self._read(probs=probs)
        self.lims = tuple(map(float, lims))

    @property
    @statistic
    def mean(self) -> Array:
        return _derivative(log_exprel)(self._slope)

    @property
    @statistic
    def variance(self) -> Array:
        return _derivative(_derivative(log_exprel))(self._slope)

    @property
    @statistic
    def mode(self) -> Array:
        return (1 + jnp.sign(self._slope)) / 2

    @statistic
    def entropy(self) -> Array:
        falling = -abs(self._slope)
        level, tangent = jax.jvp(log_exprel, (falling,), (falling,))
        return level - tangent

    @property
    def _inner_probs(self) -> Array:
        info = jnp.finfo(self.dtype)
        inside = jnp.where(self.probs == 1, 1 - info.epsneg, self.probs)
        return jnp.where(self.probs == 0, info.tiny, inside)

    @property
    def _slope(self) -> Array:
        """The slope of the log density."""
        return logit(Split.of(self._inner_probs))

    def _bounds(self) -> tuple[float, float]:
        return 0, 1

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._quantile(noise.uniform(key, shape, self.dtype))

    def _log_prob(self, x: Array) -> Array:
        slope = self._slope
        return slope * jnp.where(slope < 0, x, x - 1) - log_exprel(-abs(slope))

    def _cdf(self, x: Array) -> Array:
        cdf = x * jnp.exp(log_exprel(self._slope * x) - log_exprel(self._slope))
        return capped(cdf, 1)

    def _icdf(self, level: Array) -> Array:
        return self._quantile(Split.of(level))

    def _quantile(self, level: Split) -> Array:
        """`ln(1 + level (exp(slope) - 1)) / slope`, in a form that is smooth at a slope of 0."""
        slope = self._slope
        end = level.q + level.p * jnp.exp(slope)
        rise = log_ratio(end, jnp.ones_like(end), level.p * expm1(slope))
        near = level.p * jnp.exp(log_exprel(slope) - log_exprel(rise))
        return capped(jnp.where(level.q == 0, near + lax.stop_gradient(1 - near), near), 1)


def _derivative(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: jax.jvp(f, (x,), (jnp.ones_like(x),))[1]


@closed_kl(ContinuousBernoulli)
def _kl(p: ContinuousBernoulli, q: ContinuousBernoulli) -> Array:
    a, b = p._inner_probs, q._inner_probs
    step = log_ratio(b, a, b - a) + log_ratio(1 - a, 1 - b, b - a)
    # Mirrored so that the density falls, where the log-normaliser has no large linear part.
    sign = jnp.where(p._slope > 0, -1, 1)
    return bregman_divergence(log_exprel, (sign * p._slope,), (sign * q._slope,), (sign * step,))
