"""Double-word scores, so that a huge score does not round away a small one beside it.

A number is the unevaluated sum of two floats (Dekker, 1971, "A floating-point technique for
extending the available precision"). Adding to it again and again is compensated summation, as in
Ogita, Rump and Oishi (2005), "Accurate sum and dot product".
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient


class Wide(NamedTuple):
    """The number `high + low`. An impossible score is `(-inf, 0)`. Reductions go over axis 0."""

    high: jax.Array
    low: jax.Array

    def plus(self, x: jax.Array) -> "Wide":
        """Adds `x` by Knuth's TwoSum, which finds the rounding error of `s = a + b` exactly.

            error = (a - (s - (s - a))) + (b - (s - a))

        The error goes to `low`. It has no derivative, since in exact arithmetic it is 0.
        """
        high = self.high + x
        taken = high - self.high
        error = (self.high - (high - taken)) + (x - taken)
        return Wide(high, jnp.where(high == -jnp.inf, 0, self.low + stop_gradient(error)))

    def relative(self) -> tuple[jax.Array, jax.Array]:
        """Plain floats that are exact near the largest score, and what was taken off them."""
        base = _largest(self.high)
        return (self.high - base) + self.low, base

    def centred(self) -> "Wide":
        """The scores less the largest, with `high` again holding all that it can."""
        shifted = self.plus(-_largest(self.high))
        return _sum(*shifted)

    def max(self) -> "Wide":
        scores, base = self.relative()
        return _sum(base, scores.max(0))

    def logsumexp(self) -> "Wide":
        """`peak + log(sum(exp(scores - peak)))`, with a finite derivative if all are `-inf`."""
        scores, base = self.relative()
        peak = _largest(scores)
        total = jnp.exp(scores - peak).sum(0)
        log_total = jnp.log(jnp.where(total == 0, 1, total))
        return _sum(base, jnp.where(total == 0, -jnp.inf, peak + log_total))

    def log_softmax(self) -> jax.Array:
        """`s - log1p(sum(exp(s)) - 1)`, for scores `s` whose largest is shifted to 0.

        The 1 is taken from that score's own term before the sum, so a result near 0 keeps its
        relative accuracy. If every score is impossible, so is every result.
        """
        scores = self.relative()[0]
        scores -= _largest(scores)
        is_peak = (scores == 0).astype(scores.dtype)
        ties = jnp.maximum(is_peak.sum(0) - 1, 0)
        return scores - jnp.log1p((jnp.exp(scores) - is_peak).sum(0) + ties)

    def where(self, condition: jax.Array, otherwise: "Wide") -> "Wide":
        return Wide(*(jnp.where(condition, a, b) for a, b in zip(self, otherwise, strict=True)))

    def expanded(self) -> "Wide":
        return Wide(self.high[:, None], self.low[:, None])


def _sum(a: jax.Array, b: jax.Array) -> Wide:
    return Wide(a, jnp.zeros_like(a)).plus(b)


def _largest(scores: jax.Array) -> jax.Array:
    peak = stop_gradient(scores).max(0)
    return jnp.where(peak == -jnp.inf, 0, peak)
