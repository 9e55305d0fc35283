"""The truncated normal distribution."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from paddlejax.distribution._arguments import (
    NUMBER,
    POSITIVE,
    REAL,
    Constraint,
    Numbers,
    Shape,
    as_floats,
)
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._roots import on_its_quantile, quantile
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import (
    Operand,
    by_precision,
    clip,
    clip_finite,
    divide,
    finite_or_zero,
    gauss_legendre,
)
from paddlejax.distribution._special.logs import deviance_from_log, log_ratio
from paddlejax.distribution._special.quadrature import unrolled_sum
from paddlejax.distribution._special.split import Split, choose
from paddlejax.distribution._special.truncated import (
    Window,
    deviations,
    log_density,
    log_hazards,
    reach,
    window,
)

_ORDERED = Constraint(lambda ends: ends[..., 0] < ends[..., 1], "in rising order")
_ALMOST_LINEAR = 0.03


class TruncatedNormal(ScalarFamily):
    """A normal variable, given that it lies between two ends, both included.

        p(x) = φ(z) / (scale (Φ(b) - Φ(a))),  z = (x - loc) / scale

    `a` and `b` are the `z` of the ends. The interval may be narrow, or any number of deviations
    out. Draws are by inversion, and are differentiable in all four parameters.

    Args:
        loc: The mean before truncation.
        scale: The standard deviation before truncation, positive.
        low: The lower end, not in standard units. It may be `-inf`.
        high: The upper end, above `low`. It may be `inf`. The four broadcast to the batch shape.

    >>> far_out = TruncatedNormal(0.0, 1.0, 20.0, float("inf"))
    >>> print(f"{far_out.mean:.4f} {far_out.variance:.4e}")
    20.0498 2.4633e-03
    """

    _constraints: ClassVar = {"loc": REAL, "scale": POSITIVE, "low": NUMBER, "high": NUMBER}

    def __init__(self, loc: Numbers, scale: Numbers, low: Numbers, high: Numbers) -> None:
        owner = type(self).__name__
        self.loc, self.scale, self.low, self.high = self._read(
            loc=loc, scale=scale, low=low, high=high
        )
        with jax.ensure_compile_time_eval():
            ends = jnp.stack(jnp.broadcast_arrays(*as_floats(owner, low=low, high=high)), -1)
        _ORDERED.check(owner, "low and high", ends)

    @property
    @statistic
    def mean(self) -> Array:
        part = self._window
        return part.anchor + self.scale * part.mean

    @property
    @statistic
    def variance(self) -> Array:
        return self.scale * (self.scale * self._window.variance)

    @property
    @statistic
    def stddev(self) -> Array:
        return self.scale * jnp.sqrt(self._window.variance)

    @property
    @statistic
    def mode(self) -> Array:
        return clip(self.loc, self.low, self.high)

    @statistic
    def entropy(self) -> Array:
        """`ln(scale (Φ(b) - Φ(a)) √(2π)) + E z² / 2`, with both terms measured from the mode."""
        part = self._window
        return jnp.log(self.scale * part.mass) + part.fall(part.mean) + part.variance / 2

    @property
    def _parameters(self) -> tuple[Array, Array, Array, Array]:
        return self.loc, self.scale, self.low, self.high

    @property
    def _window(self) -> Window:
        return window(*self._parameters)

    def _is_valid(self) -> Array:
        return super()._is_valid() & (self.low < self.high)

    def _bounds(self) -> tuple[Array, Array]:
        return self.low, self.high

    def _stand_in(self) -> Array:
        return clip(self.loc, self.low, self.high)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._scored_draw(key, shape)[0]

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        """Drawn about the mode, where the floats are finest."""
        mode, moved = self._about_mode()
        offset = on_its_quantile(moved, lax.stop_gradient(self)._draw_offset(key, shape))
        offset = jnp.where(offset == moved.high, moved.high, offset)
        offset = jnp.where(offset == moved.low, moved.low, offset)
        x = mode + offset
        inside = lax.stop_gradient(jnp.clip(x, self.low, self.high) - x)
        return x + inside, moved._log_prob(offset)

    def _about_mode(self) -> tuple[Array, "TruncatedNormal"]:
        mode = lax.stop_gradient(self._stand_in())
        return mode, self._replace(loc=self.loc - mode, low=self.low - mode, high=self.high - mode)

    def _draw_offset(self, key: Array, shape: Shape) -> Array:
        """Each branch makes its own noise, since XLA fuses nothing across a `cond`."""

        def draw(careful: bool) -> Array:
            (_, moved), level = self._about_mode(), noise.uniform(key, shape, self.dtype)
            guess = moved._guess(level, far=careful)
            return moved._refined(level, guess) if careful else guess

        # For a wide interval near `loc`, the textbook's quantile is as good as its rounding.
        plain = abs(self._stand_in() - self.loc) < 4 * self.scale
        plain &= self.high - self.low > self.scale / 8
        return lax.cond(plain.all(), lambda: draw(careful=False), lambda: draw(careful=True))

    def _log_prob(self, x: Array) -> Array:
        return log_density(*self._parameters, x, jnp.ones_like(self.scale))

    def _tails(self, x: Array) -> Split:
        (below, above), unit = log_hazards(*self._parameters, x)
        tails, at_high = Split.from_logit(above - below), x == self.high
        # On an end the lesser tail is 0, and its slope is the density.
        on_end = at_high | (x == self.low)
        run = jnp.where(at_high, self.high - x, jnp.where(on_end, x - self.low, 0))
        density = lax.stop_gradient(clip_finite(jnp.exp(jnp.minimum(below, above)) / unit))
        return choose(on_end, Split.of(run * density).flipped(at_high), tails)

    def _icdf(self, level: Array) -> Array:
        split = Split.of(level)
        x = quantile(self._tails, split, self._guess(split), lambda x: self._refined(split, x))
        from_end, bend = self._from_end(split)
        on_end = (bend < _ALMOST_LINEAR) & ((x == self.low) | (x == self.high))
        return jnp.where(on_end | (bend < jnp.finfo(x.dtype).eps), from_end, x)

    def _guess(self, level: Split, far: bool = True) -> Array:
        """`Φ⁻¹((1 - u) Φ(a) + u Φ(b))`. If `far`, the hazard is `z + 1 / a` from `a = 5` on."""
        mode = self._stand_in()
        mirrored, slope = mode < self.loc, abs(mode - self.loc) / self.scale
        level, sign = level.flipped(mirrored), jnp.where(mirrored, -1, 1)
        ends = [sign * deviations(end - mode, self.scale) for end in self._bounds()]
        first, last = jnp.minimum(*ends), jnp.maximum(*ends)
        a, b = (lax.erfc(abs(slope + t) * math.sqrt(0.5)) / 2 for t in (first, last))
        below = level.q * jnp.where(first < 0, a, 1 - a) + level.p * (1 - b)
        above = level.q * jnp.where(first < 0, 1 - a, a) + level.p * b
        lesser = jnp.maximum(jnp.minimum(below, above), jnp.finfo(a.dtype).tiny)
        t = ndtri(lesser) * jnp.where(below < above, 1, -1) - slope
        if far:
            hazard = slope + 1 / slope
            fall = -jnp.log(level.q + level.p * jnp.exp(-last * (hazard + last / 2)))
            t = jnp.where(slope > 5, reach(hazard, jnp.maximum(fall, 0)), t)
        return jnp.clip(mode + self.scale * (sign * t), self.low, self.high)

    def _from_end(self, level: Split) -> tuple[Array, Array]:
        """The quantile at the density of the nearer end, and about its relative error."""
        upper = level.p > 0.5
        end = jnp.where(upper, self.high, self.low)
        log_width = -self._log_prob(jnp.where(jnp.isinf(end), self._stand_in(), end))
        usable = jnp.isfinite(end) & (log_width < 88)
        run = jnp.where(upper, -level.q, level.p) * jnp.exp(jnp.where(usable, log_width, 0))
        bend = abs(run / self.scale) * (abs(end - self.loc) / self.scale + 1)
        return end + run, jnp.where(usable | (level.p == 0) | (level.q == 0), bend, jnp.inf)

    def _refined(self, level: Split, guess: Array) -> Array:
        """Newton's method on the logit of the cdf."""

        def improve(_: Array, x: Array) -> Array:
            (below, above), unit = log_hazards(*self._parameters, x)
            surplus = (above - below) - (level.log_p - level.log_q)
            step = unit * surplus / (jnp.exp(above) + jnp.exp(below))
            return jnp.clip(x - finite_or_zero(step), self.low, self.high)

        from_end, bend = self._from_end(level)
        start = jnp.where(bend < _ALMOST_LINEAR, from_end, guess)
        return lax.fori_loop(0, by_precision(start, 2, 3), improve, start)


@closed_kl(TruncatedNormal)
def _kl(p: TruncatedNormal, q: TruncatedNormal) -> Array:
    """Infinite unless `q` covers the interval `I` of `p`. Then, with neither term negative:

    KL = -ln Q(I) + KL(p || q given I)
    """
    covered = (q.low <= p.low) & (p.high <= q.high)
    own, inner = p._window, window(q.loc, q.scale, p.low, p.high)

    def margin(cut: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """`Q(low, high) / Q(I)`, as a factor and an exponent."""
        ends = (jnp.where(covered & jnp.isfinite(cut), x, p._stand_in()) for x in (low, high))
        part = window(q.loc, q.scale, *ends)
        distance = divide(part.anchor - inner.anchor, q.scale)
        return divide(part.mass, inner.mass), -inner.fall(distance)

    (a, x), (b, y) = margin(p.low, q.low, p.low), margin(p.high, p.high, q.high)
    top = lax.stop_gradient(jnp.maximum(jnp.maximum(x + jnp.log(a), y + jnp.log(b)), 0))
    outside = top + jnp.log1p(a * jnp.exp(x - top) + b * jnp.exp(y - top) + jnp.expm1(-top))
    return jnp.where(covered, outside + _same_interval_kl(p, q, own, inner), jnp.inf)


def _same_interval_kl(p: TruncatedNormal, q: TruncatedNormal, own: Window, other: Window) -> Array:
    """`-H(p) - E ln q`, or for a close pair a quadrature in which nothing cancels:

    KL = ln E exp(δ - E δ) = log1p(E[E(δ - E δ)]),  δ = ln(q / p), a quadratic in t
    """
    ratio = divide(p.scale, q.scale)
    offset = divide(own.anchor - other.anchor, q.scale) + ratio * own.mean
    masses = q.scale * other.mass, p.scale * own.mass
    direct = (
        log_ratio(*masses, masses[0] - masses[1])
        + (other.fall(offset) - own.fall(own.mean))
        + (ratio * (ratio * own.variance) - own.variance) / 2
    )

    close = direct < 0.1
    square = divide(q.scale - p.scale, q.scale) * (1 + ratio) / 2
    linear = 2 * square * (own.slope + own.mean) + ratio * divide(q.loc - p.loc, q.scale)
    square, linear = (jnp.where(close, x, 0) for x in (square, linear))
    depth, nodes = by_precision(ratio, (36.0, 36), (80.0, 80))
    most = lax.stop_gradient(reach(abs(own.slope), depth))
    first, last = (clip(deviations(x - own.anchor, p.scale), -most, most) for x in p._bounds())

    def term(
        node: Operand, own: Window, first: Array, width: Array, linear: Array, square: Array
    ) -> Array:
        t = first + width * node
        gap = t - own.mean
        change = linear * gap + square * (gap * gap - own.variance)
        return jnp.exp(-own.fall(t)) * deviance_from_log(1.0, jnp.exp(change) - 1, change)

    total = unrolled_sum(term, gauss_legendre(nodes), own, first, last - first, linear, square)
    return jnp.where(close, jnp.log1p(total * (last - first) / own.mass), clip_finite(direct))
