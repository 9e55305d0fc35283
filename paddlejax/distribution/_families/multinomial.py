"""The multinomial distribution."""

import itertools
import math
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from paddlejax.distribution._arguments import (
    COUNT,
    WEIGHTS,
    Numbers,
    Shape,
    as_floats,
    check_rank,
    common_shape,
)
from paddlejax.distribution._distribution import check_enumerable
from paddlejax.distribution._families.trials import Trials
from paddlejax.distribution._family import Family, closed_kl, statistic
from paddlejax.distribution._sampling import counts
from paddlejax.distribution._special.exact import times
from paddlejax.distribution._special.logs import HALF_LOG_2PI, deviance
from paddlejax.distribution._special.masses import binomial_expectation, too_wide_to_sum
from paddlejax.distribution._special.simplex import (
    is_greatest,
    proportion_deviance,
    proportions,
    weights_kl,
)
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.stirling import factorial_remainder


class Multinomial(Family, Trials):
    """How often each of `K` classes occurs, as floats, in `n` independent draws.

        P(x) = n! Π p^x / x!

    Args:
        total_count: `n`, whole numbers that broadcast against the batch. It is held as a float, and
            gets no gradient.
        probs: `[*batch, K]` weights, which are divided by their sum to give `p`.

    >>> Multinomial(8, [1.0, 1.0, 2.0]).mean.tolist()
    [2.0, 2.0, 4.0]
    """

    _constraints: ClassVar = {"total_count": COUNT, "weights": WEIGHTS}
    _discrete, _reparameterized = True, False

    def __init__(self, total_count: Numbers, probs: Numbers) -> None:
        owner = type(self).__name__
        count, weights = as_floats(owner, total_count=total_count, probs=probs)
        check_rank(owner, "probs", weights.shape, 1)
        COUNT.check(owner, "total_count", count)
        WEIGHTS.check(owner, "probs", weights)
        batch = common_shape(owner, total_count=count.shape, probs=weights.shape[:-1])
        self.total_count = jnp.broadcast_to(count, batch)
        self._weights = jnp.broadcast_to(weights, batch + weights.shape[-1:])
        self._remember_count(total_count)

    @property
    def batch_shape(self) -> Shape:
        return self.total_count.shape

    @property
    def event_shape(self) -> Shape:
        return self._weights.shape[-1:]

    @property
    @statistic
    def probs(self) -> Array:
        return proportions(self._weights).p

    @property
    @statistic
    def mean(self) -> Array:
        return self._trials * proportions(self._weights).p

    @property
    @statistic
    def variance(self) -> Array:
        share = proportions(self._weights)
        return self._trials * share.p * share.q

    @property
    @statistic
    def mode(self) -> Array:
        """A likeliest outcome, which is the Jefferson (D'Hondt) apportionment of the `n` draws.

        From `x = floor(n p)`, each draw left over goes to the class with the greatest
        `p / (x + 1)`.
        """
        probs = lax.stop_gradient(proportions(self._weights).p)
        # A rounded mean must not pass a whole number that the true one falls short of.
        start = jnp.floor(self._trials * probs * (1 - 2 * jnp.finfo(self.dtype).eps))
        left = self._trials - start.sum(-1, keepdims=True)

        def award(state: tuple[Array, Array]) -> tuple[Array, Array]:
            mode, left = state
            best = is_greatest(probs / (mode + 1), -1)
            # Only counts too large for the dtype leave more than one draw for each class.
            step = jnp.clip(left // self.event_shape[0], 1, left)
            return mode + best * step, left - step

        return lax.while_loop(lambda state: (state[1] > 0).any(), award, (start, left))[0]

    @statistic
    def entropy(self) -> Array:
        """`-E[ln P(x)]`, as one expectation for each class, over its `k ~ Binomial(n, p)`:

            H = Σ E[S(k) + k ln(k / (n p)) + n p - k] - S(n),  S(k) = ln k! - (k ln k - k)

        `S(n)` is subtracted inside the likeliest class's expectation, which keeps a tiny entropy's
        digits. A class with a large mean takes an expansion to first order in `1 / (n p)`.
        """
        # With the classes first, the long batch axis is the one that gets vectorised.
        odds = Split(*(jnp.moveaxis(x, -1, 0) for x in proportions(self._weights)))
        n = jnp.broadcast_to(self._trials[..., 0], odds.p.shape)
        likeliest, whole = is_greatest(odds.p, 0), factorial_remainder(n)

        def term(k: Array, excess: Array, _: Array) -> Array:
            remainder = factorial_remainder(k) - jnp.where(likeliest, whole, 0)
            return jnp.where(likeliest & (k == n), 0, remainder) + deviance(k, n * odds.p, excess)

        wide = too_wide_to_sum(n * odds.p)
        mean = jnp.where(wide, n * odds.p, 1)
        own = jnp.log(mean) / 2 + HALF_LOG_2PI + 1 / mean / 12
        limit = jnp.where(likeliest, odds.log_p / 2 + odds.q / mean / 12, own)
        limit += odds.q * (0.5 + (odds.p - 2) / mean / 12)
        return jnp.where(wide, limit, binomial_expectation(term, n, odds)).sum(0)

    @property
    def _trials(self) -> Array:
        return lax.stop_gradient(self.total_count)[..., None]

    def _supports(self, x: Array) -> Array:
        # From 2**24 on, a float32 sum of counts is rounded.
        slack = jnp.floor(self.total_count * jnp.finfo(x.dtype).epsneg) * 4
        return COUNT.holds(x).all(-1) & (abs(x.sum(-1) - self.total_count) <= slack)

    def _support_values(self) -> Array:
        """By stars and bars: the counts are the gaps between `K - 1` of `n + K - 1` places."""
        bars = self.event_shape[0] - 1
        places = self._common_count() + bars
        check_enumerable(self, math.comb(places, bars))
        chosen = np.array(list(itertools.combinations(range(places), bars)))
        return jnp.asarray(np.diff(chosen, prepend=-1, append=places) - 1, self.dtype)

    def _stand_in(self) -> float:
        return 0.0

    def _draw(self, key: Array, shape: Shape) -> Array:
        return counts.multinomial(key, shape, self._trials[..., 0], self._weights)

    def _log_prob(self, x: Array) -> Array:
        """The saddle-point form: `ln P(x) = S(n) - Σ S(x) - Σ D(x, n p)`."""
        ways = factorial_remainder(self._trials[..., 0]) - factorial_remainder(x).sum(-1)
        ways = jnp.where((x > 0).sum(-1) > 1, ways, 0)
        return ways - proportion_deviance(x, self._weights)


@closed_kl(Multinomial)
def _kl(p: Multinomial, q: Multinomial) -> Array:
    """`n Σ p ln(p / q)`. With different counts the supports are disjoint, so it is infinite."""
    n = p._trials[..., 0]
    return jnp.where(n == q.total_count, times(n, weights_kl(p._weights, q._weights)), jnp.inf)
