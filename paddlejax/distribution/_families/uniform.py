"""The uniform distribution."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import REAL, Constraint, Numbers, Shape, as_floats
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import divide
from paddlejax.distribution._special.logs import log_ratio
from paddlejax.distribution._special.split import Split

_ORDERED = Constraint(lambda ends: ends[..., 0] < ends[..., 1], "in rising order")


class Uniform(ScalarFamily):
    """The density `1 / (high - low)` between two ends, both included. Its `mode` is the midpoint.

    Args:
        low: The lower end.
        high: The upper end, above `low`. The two broadcast to the batch shape.
        name: A label, as in Paddle. It affects no result.

    >>> float(Uniform(0.0, 4.0).cdf(1.0))
    0.25
    """

    _constraints: ClassVar = {"low": REAL, "high": REAL}

    def __init__(self, low: Numbers, high: Numbers, name: str | None = None) -> None:
        self.low, self.high = self._read(low=low, high=high)
        self.name = name or type(self).__name__
        with jax.ensure_compile_time_eval():
            ends = jnp.stack(jnp.broadcast_arrays(*as_floats("Uniform", low=low, high=high)), -1)
        _ORDERED.check(type(self).__name__, "low and high", ends)

    @property
    @statistic
    def mean(self) -> Array:
        return self.low / 2 + self.high / 2

    @property
    def variance(self) -> Array:
        return self.stddev**2

    @property
    @statistic
    def stddev(self) -> Array:
        return self._radius / math.sqrt(3)

    @property
    def mode(self) -> Array:
        return self.mean

    @statistic
    def entropy(self) -> Array:
        """`ln(high - low)`."""
        return self._log_width

    def probs(self, value: Numbers) -> Array:
        """Paddle's other name for `prob`."""
        return self.prob(value)

    @property
    def _radius(self) -> Array:
        """Half the width, which cannot overflow."""
        return self.high / 2 - self.low / 2

    @property
    def _log_width(self) -> Array:
        wide = self._radius > 2
        width = jnp.where(wide, self._radius, self.high - self.low)
        return jnp.log(width) + wide * jnp.asarray(math.log(2), self.dtype)

    def _is_valid(self) -> Array:
        return super()._is_valid() & (self.low < self.high)

    def _bounds(self) -> tuple[Array, Array]:
        return self.low, self.high

    def _stand_in(self) -> Array:
        return self.low

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._between(noise.uniform(key, shape, self.dtype))

    def _log_prob(self, x: Array) -> Array:
        return -self._log_width

    def _cdf(self, x: Array) -> Array:
        return divide(x / 2 - self.low / 2, self._radius)

    def _tails(self, x: Array) -> Split:
        below, above, whole = x / 2 - self.low / 2, self.high / 2 - x / 2, self._radius
        logs = log_ratio(below, whole, -above), log_ratio(above, whole, -below)
        return Split(divide(below, whole), divide(above, whole), *logs).balanced()

    def _icdf(self, level: Array) -> Array:
        return self._between(Split.of(level))

    def _between(self, level: Split) -> Array:
        """Measured from the nearer end, so that rounding cannot pass either."""
        from_low = self.low + self._radius * (2 * level.p)
        return jnp.where(level.p < 0.5, from_low, self.high - self._radius * (2 * level.q))


@closed_kl(Uniform)
def uniform_kl(p: Uniform, q: Uniform) -> Array:
    """`ln((q.high - q.low) / (p.high - p.low))` if `q` covers `p`, and else infinite."""
    margin = (p.low / 2 - q.low / 2) + (q.high / 2 - p.high / 2)
    covered = (q.low <= p.low) & (p.high <= q.high)
    return jnp.where(covered, log_ratio(q._radius, p._radius, margin), jnp.inf)
