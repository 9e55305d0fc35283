"""A probability with its complement and both logarithms, each to full relative precision."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._special.exact import finite_or_zero, rounded, two_sum
from paddlejax.distribution._special.logs import expm1, log, log_minus, log_ratio


class Split(NamedTuple):
    """`p`, `q = 1 - p` and their logarithms, since none can be had accurately from one other."""

    p: Array
    q: Array
    log_p: Array
    log_q: Array

    @classmethod
    def of(cls, p: Array) -> "Split":
        """From `p`, with `ln q = log1p(-p)`."""
        certain = p == 1
        log_q = jnp.where(certain, -jnp.inf, jnp.log1p(-jnp.where(certain, 0, p)))
        return cls(p, rounded(1 - p), log(p), log_q)

    @classmethod
    def of_lesser(cls, p: Array, log_p: Array) -> "Split":
        """From a `p` that is not near 1, and its logarithm, which is right where `p` underflows."""
        return cls.of(p)._replace(log_p=log_p)

    @classmethod
    def from_hazard(cls, hazard: Array, log_hazard: Array) -> "Split":
        """`p = 1 - exp(-hazard)`. Where the cumulative hazard is tiny, `p` equals it."""
        tiny = hazard < jnp.finfo(hazard.dtype).eps ** 2
        log_p = jnp.where(tiny, log_hazard, cls.from_log(jnp.where(tiny, -1, -hazard)).log_q)
        return cls(-expm1(-hazard), jnp.exp(-hazard), log_p, -hazard)

    @classmethod
    def from_logit(cls, logit: Array) -> "Split":
        """The sigmoid and log-sigmoid of `±logit`, from `e = exp(-|logit|)`, which cannot overflow.

        The greater probability is `1 / (1 + e)` and the lesser is `e / (1 + e)`.
        """
        positive = logit > 0
        log_odds = jnp.where(positive, -logit, logit)
        odds = jnp.exp(log_odds)
        log_greater, greater = -jnp.log1p(odds), 1 / (1 + odds)
        return cls(odds * greater, greater, log_odds + log_greater, log_greater).flipped(positive)

    @classmethod
    def from_log(cls, log_p: Array) -> "Split":
        """From `ln p`. `ln q` is log1mexp: `ln(-expm1(ln p))` if `p > 1/2`, else `log1p(-p)`.

        Mächler (2012), "Accurately computing log(1 - exp(-|a|))".
        """
        p, q = jnp.exp(log_p), -expm1(log_p)
        likely = p > 0.5
        return cls(p, q, log_p, jnp.where(likely, log(q), jnp.log1p(-jnp.where(likely, 0, p))))

    def complement(self) -> "Split":
        return Split(self.q, self.p, self.log_q, self.log_p)

    def flipped(self, where: Array) -> "Split":
        """With `p` and `q` exchanged where `where` is true."""
        return choose(where, self.complement(), self)

    def balanced(self) -> "Split":
        """With the greater probability and its logarithm taken afresh from the lesser."""
        upper = self.q < self.p
        lesser = self.flipped(upper)
        return Split.of_lesser(lesser.p, lesser.log_p).flipped(upper)

    def entropy(self) -> Array:
        """The binary entropy `-p ln p - q ln q`, with `0 ln 0 = 0`."""
        return -(self.p * finite_or_zero(self.log_p) + self.q * finite_or_zero(self.log_q))


def logit(split: Split) -> Array:
    """`ln(p / q)`, with full relative precision near `p = 1/2`, where `2 p - 1` is exact."""
    return log_ratio(split.p, split.q, 2 * split.p - 1)


def sigmoid_error(logit: Array, p: Array) -> Array:
    """`sigmoid(logit) - p`, for its rounded value `p`, which is at most about 1/2.

    A large count magnifies it. It is one step of Newton's method, `p q (logit - ln p + ln q)`, with
    the logarithms in extended precision.
    """
    logit, p = lax.stop_gradient((logit, p))
    q, q_error = two_sum(jnp.ones_like(p), -p)
    log_q = rounded(jnp.log(q))
    target, dropped = two_sum(logit, log_q)
    residue = (dropped - log_minus(p, target)) + (log_minus(q, log_q) + q_error / q)
    return jnp.where(p > 0, p * q * residue, 0)


def choose(condition: Array, first: Split, second: Split) -> Split:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), first, second)
