"""Student's t distribution."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import POSITIVE, REAL, Numbers, Shape
from paddlejax.distribution._families.location_scale import LocationScale
from paddlejax.distribution._family import statistic
from paddlejax.distribution._quantiles import continuous_quantile
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._sampling.gamma import gamma
from paddlejax.distribution._special.exact import by_precision, clip_finite, divide, polynomial
from paddlejax.distribution._special.logs import (
    HALF_LOG_2PI,
    log1p_gap,
    log1p_square,
    log_ratio,
    positive_exp,
)
from paddlejax.distribution._special.normal import normal_tails
from paddlejax.distribution._special.split import Split, choose
from paddlejax.distribution._special.stirling import log_half_step
from paddlejax.distribution._special.tails import beta_tails


class StudentT(LocationScale):
    """Student's t distribution, with a location and a scale. For `z = (x - loc) / scale`:

        p(x) = (1 + z² / df)^(-(df + 1) / 2) Γ((df + 1) / 2) / (Γ(df / 2) √(π df) scale)

    A standard draw is a normal over `√(χ² / df)`. The mean is NaN for `df <= 1`. So is the
    variance, which is infinite for `1 < df <= 2`.

    Args:
        df: The degrees of freedom, positive and not necessarily whole.
        loc: The median and mode.
        scale: Positive. The three broadcast to the batch shape.
        name: A label, as in Paddle. It affects no result.

    >>> print(f"{StudentT(4.0).variance:.4f}")  # df / (df - 2)
    2.0000
    """

    _constraints: ClassVar = {"df": POSITIVE, "loc": REAL, "scale": POSITIVE}

    def __init__(
        self, df: Numbers, loc: Numbers = 0.0, scale: Numbers = 1.0, name: str | None = None
    ) -> None:
        self.df, self.loc, self.scale = self._read(df=df, loc=loc, scale=scale)
        self.name = name or type(self).__name__

    @property
    @statistic
    def mean(self) -> Array:
        return jnp.where(self.df > 1, self.loc, jnp.nan)

    @property
    @statistic
    def stddev(self) -> Array:
        finite = self.scale * jnp.sqrt(1 + divide(2.0, jnp.where(self.df > 2, self.df - 2, 1)))
        return jnp.where(self.df > 2, finite, jnp.where(self.df > 1, jnp.inf, jnp.nan))

    @statistic
    def entropy(self) -> Array:
        """With `a = df / 2` and `R(a) = ln(Γ(a + 1/2) / (Γ(a) √a))`, which tends to 0:

        H = ln(2πe scale²) / 2 + (a + 1/2) R'(a) + 1 / (4 a) - R(a)
        """
        a = self.df / 2
        step, slope = jax.jvp(log_half_step, (a,), (a + 0.5,))
        return slope + divide(0.25, a) - step + (0.5 + HALF_LOG_2PI) + jnp.log(self.scale)

    def _draw(self, key: Array, shape: Shape) -> Array:
        z, log_stretch = self._noise(key, shape)
        return self.loc + clip_finite(self.scale * z * positive_exp(log_stretch))

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        z, log_stretch = self._noise(key, shape)
        # For a small df the draw overflows, so it is scored nearer in. Out there p(z) ∝ z^-(df+1).
        beyond = jnp.maximum(log_stretch - 40, 0)
        standard = self._replace(loc=jnp.zeros_like(self.loc), scale=jnp.ones_like(self.scale))
        log_prob = standard._log_prob(z * jnp.exp(jnp.minimum(log_stretch, 40)))
        x = self.loc + clip_finite(self.scale * z * positive_exp(log_stretch))
        return x, log_prob - (self.df + 1) * beyond - jnp.log(self.scale)

    def _noise(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        """A standard draw, as `z exp(log_stretch)`."""
        normal_key, gamma_key = jax.random.split(key)
        body, log_shrink = gamma(shape, gamma_key, self.df / 2)
        z = noise.normal(normal_key, shape, self.dtype) * jnp.sqrt(self.df / 2 / body)
        return z, -log_shrink / 2

    def _log_prob(self, x: Array) -> Array:
        """`R(a) - ln(2π scale²) / 2 - (a + 1/2) ln(1 + z² / df)`, with `R` as in `entropy`."""
        gap, reach, a = x - self.loc, self.scale * jnp.sqrt(self.df), self.df / 2
        growth = log1p_square(gap, reach)
        # Written about the normal limit, the derivative in a large df does not cancel.
        near = abs(gap) < reach / 2
        z = divide(jnp.where(near, gap, 0), self.scale)
        fall = jnp.where(near, z / 2 * z - a * log1p_gap(divide(z, self.df) * z), a * growth)
        return self._log_peak() - jnp.log(self.scale) - fall - growth / 2

    def _tails(self, x: Array) -> Split:
        gap = x - self.loc
        within = self._within(jnp.where(gap == 0, 1, gap), self.scale)
        tails = Split.of_lesser(within.q / 2, within.log_q - math.log(2)).flipped(gap > 0)
        centre = 0.5 + jnp.exp(self._log_peak()) * divide(jnp.where(gap == 0, gap, 0), self.scale)
        return self._about_normal(gap, choose(gap == 0, Split.of(centre), tails))

    def _about_normal(self, gap: Array, otherwise: Split) -> Split:
        """At a large `df`, where the derivative in it would cancel, the normal's tails at

            y + (y³ + 3 y) / (48 a²),  y² = a ln(1 + z² / df),  a = df - 1/2

        Hill (1970), "Algorithm 395: Student's t-distribution".
        """
        least, reach = by_precision(gap, (200, 0.3), (1e6, 0.1))
        near = (self.df > least) & (abs(gap) < reach * self.scale * jnp.sqrt(self.df))
        z, w = divide(jnp.where(near, gap, 0), self.scale), 1 / jnp.where(near, self.df, least)
        # The series of ln(1 + u) / u.
        shrink = polynomial([(-1) ** n / (n + 1) for n in range(9)], z * w * z)
        y = z * jnp.sqrt((1 - w / 2) * shrink)
        y += y * (y * y + 3) * (w / (1 - w / 2)) ** 2 / 48
        return choose(near, normal_tails(y), otherwise)

    def _icdf(self, level: Array) -> Array:
        offset = level - 0.5
        within, beyond = Split.of(2 * abs(offset)), Split.of(2 * jnp.minimum(level, 1 - level))
        target = Split(within.p, beyond.p, within.log_p, beyond.log_p)
        size = continuous_quantile(lambda z: self._within(z, jnp.ones_like(z)), target, math.inf)
        centre = offset * jnp.exp(-self._log_peak())
        return self._placed(jnp.where(offset == 0, centre, jnp.sign(offset) * size))

    def _log_peak(self) -> Array:
        return log_half_step(self.df / 2) - HALF_LOG_2PI

    def _within(self, gap: Array, scale: Array) -> Split:
        """`P(|X - loc| < |gap|) = I_x(1/2, df / 2)` and its complement, at `x = z² / (df + z²)`.

        `I` is the regularised incomplete beta function, and `z = gap / scale`.
        """
        gap, reach = jnp.broadcast_arrays(abs(gap), scale * jnp.sqrt(self.df))
        far = gap > reach
        lesser, greater = jnp.where(far, reach, gap), jnp.where(far, gap, reach)
        odds = divide(lesser, greater) ** 2
        log_odds, log_likelier = 2 * log_ratio(lesser, greater, lesser - greater), -jnp.log1p(odds)
        point = Split(odds / (1 + odds), 1 / (1 + odds), log_odds + log_likelier, log_likelier)
        return beta_tails(jnp.full_like(self.df, 0.5), self.df / 2, point.flipped(far))
