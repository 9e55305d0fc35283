"""The continuous Bernoulli distribution."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import PROBABILITY, Numbers, Shape
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import (
    Point,
    by_precision,
    capped,
    gauss_legendre,
    rounded,
)
from paddlejax.distribution._special.exprel import (
    exprel_entropy,
    exprel_mean,
    exprel_variance,
    log_exprel,
)
from paddlejax.distribution._special.logs import expm1, log, log_ratio
from paddlejax.distribution._special.split import Split, logit


class ContinuousBernoulli(ScalarFamily):
    """The density in proportion to `probs ** x * (1 - probs) ** (1 - x)` on `[0, 1]`.

    It is a truncated exponential. With the natural parameter `t = logit(probs)`:

        p(x) = exp(t x - A(t)),  A(t) = ln((exp(t) - 1) / t)

    Loaiza-Ganem and Cunningham (2019), "The continuous Bernoulli: fixing a pervasive error in
    variational autoencoders".

    Args:
        probs: From 0 to 1, in the batch shape. 0 or 1, which a saturated sigmoid gives, is read as
            the nearest float inside.
        lims: Where Paddle switches formulas. Ours are accurate throughout, so it has no effect.

    >>> print(f"{ContinuousBernoulli(0.5).cdf(0.3):.4f}")  # At 1/2 it is uniform.
    0.3000
    """

    static_fields = ("lims",)
    _constraints: ClassVar = {"probs": PROBABILITY}

    def __init__(self, probs: Numbers, lims: Sequence[float] = (0.499, 0.501)) -> None:
        (self.probs,) = self._read(probs=probs)
        self.lims = tuple(map(float, lims))

    @property
    @statistic
    def mean(self) -> Array:
        return exprel_mean(self._slope)

    @property
    @statistic
    def variance(self) -> Array:
        return exprel_variance(self._slope)

    @property
    @statistic
    def mode(self) -> Array:
        return (1 + jnp.sign(self._slope)) / 2

    @statistic
    def entropy(self) -> Array:
        """`A(t) - t A'(t)`."""
        return exprel_entropy(self._slope)

    @property
    def _inner_probs(self) -> Array:
        info = jnp.finfo(self.dtype)
        inside = jnp.where(self.probs == 1, 1 - info.epsneg, self.probs)
        return jnp.where(self.probs == 0, info.tiny, inside)

    @property
    def _slope(self) -> Array:
        """The natural parameter `t`, which is the slope of the log density."""
        return logit(Split.of(self._inner_probs))

    def _bounds(self) -> tuple[float, float]:
        return 0, 1

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._quantile(noise.uniform(key, shape, self.dtype))

    def _log_prob(self, x: Array) -> Array:
        slope = self._slope
        return slope * jnp.where(slope < 0, x, x - 1) - log_exprel(-abs(slope))

    def _tails(self, x: Array) -> Split:
        """`expm1(t x) / expm1(t)`, as `x exp(A(t x) - A(t))`, which is smooth at `t = 0`.

        The upper tail is its mirror image. `A(t) = t + A(-t)` keeps the arguments negative.
        """
        rises = self._slope > 0
        falling = jnp.where(rises, -self._slope, self._slope)

        def tail(width: Array, from_peak: Array) -> tuple[Array, Array]:
            log_height = falling * from_peak + log_exprel(falling * width) - log_exprel(falling)
            return width * jnp.exp(log_height), log(width) + log_height

        rest = rounded(1 - x)
        below, log_below = tail(x, jnp.where(rises, rest, 0))
        above, log_above = tail(rest, jnp.where(rises, 0, x))
        return Split(below, above, log_below, log_above).balanced()

    def _icdf(self, level: Array) -> Array:
        return self._quantile(Split.of(level))

    def _quantile(self, level: Split) -> Array:
        """`y / t` for `y = log1p(u expm1(t))`, as `u exp(A(t) - A(y))`, which is smooth at 0."""
        slope = self._slope
        end = level.q + level.p * jnp.exp(slope)
        rise = log_ratio(end, jnp.ones_like(end), level.p * expm1(slope))
        near = level.p * jnp.exp(log_exprel(slope) - log_exprel(rise))
        return capped(jnp.where(level.q == 0, near + lax.stop_gradient(1 - near), near), 1)


@closed_kl(ContinuousBernoulli)
def _kl(p: ContinuousBernoulli, q: ContinuousBernoulli) -> Array:
    a, b = p._inner_probs, q._inner_probs
    step = log_ratio(b, a, b - a) + log_ratio(1 - a, 1 - b, b - a)
    return _divergence(p._slope, q._slope, step)


@jax.custom_jvp
def _divergence(slope: Array, other: Array, step: Array) -> Array:
    """The KL divergence, which is the Bregman divergence of the log-normaliser `A`.

    For `t = slope` and `d = step = other - slope`, by Taylor's theorem:

        A(t + d) - A(t) - d A'(t) = d² ∫ (1 - u) A''(t + u d) du,  u from 0 to 1

    A short step, for which the left side cancels, takes the right by Gauss-Legendre quadrature.
    Only the gradient needs `other` itself.
    """
    # Mirrored so that the density falls, where the log-normaliser has no large linear part.
    start, step = -abs(slope), jnp.where(slope > 0, -step, step)
    direct = log_exprel(start + step) - log_exprel(start) - step * exprel_mean(start)
    integral = sum(weight * (1 - t) * variance for t, weight, variance in _variances(start, step))
    return jnp.where(_is_short(start, step), step**2 * integral, direct)


@_divergence.defjvp
def _divergence_jvp(primals: Point, tangents: Point) -> tuple[Array, Array]:
    """`∂/∂other = A'(t + d) - A'(t)`, an integral of `A''` if `d` is short; `∂/∂t = -d A''(t)`."""
    slope, other, step = primals
    start, sign = -abs(slope), jnp.where(slope > 0, -1, 1)
    direct = sign * (exprel_mean(start + sign * step) - exprel_mean(start))
    integral = sum(weight * variance for _, weight, variance in _variances(start, sign * step))
    rise = jnp.where(_is_short(start, step), step * integral, direct)
    change = tangents[1] * rise - tangents[0] * (step * exprel_variance(slope))
    return _divergence(slope, other, step), change


def _is_short(start: Array, step: Array) -> Array:
    return abs(step) < 0.3 * (3 - start)


def _variances(start: Array, step: Array) -> Iterator[tuple[float, float, Array]]:
    for t, weight in gauss_legendre(by_precision(start, 4, 8)).tolist():
        yield t, weight, exprel_variance(start + t * step)
