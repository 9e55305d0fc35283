"""The binomial distribution."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import COUNT, PROBABILITY, Numbers, Shape
from paddlejax.distribution._families.bernoulli import bernoulli_kl
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._quantiles import cdf_from, discrete_quantile
from paddlejax.distribution._sampling import counts
from paddlejax.distribution._special.exact import finite_or_zero, not_negative, product_minus
from paddlejax.distribution._special.logs import deviance
from paddlejax.distribution._special.masses import (
    binomial_expectation,
    binomial_log_mass,
    multinomial_entropy,
)
from paddlejax.distribution._special.split import Split, choose
from paddlejax.distribution._special.stirling import factorial_remainder
from paddlejax.distribution._special.tails import beta_tails


class Binomial(ScalarFamily):
    """The number of successes, as a float, in `total_count` trials of chance `probs`.

    `total_count` is held as a float too, and gets no gradient.
    """

    _constraints: ClassVar = {"total_count": COUNT, "probs": PROBABILITY}
    _discrete, _reparameterized = True, False

    def __init__(self, total_count: Numbers, probs: Numbers):
        self.total_count, self.probs = self._read(total_count=total_count, probs=probs)

    @property
    @statistic
    def mean(self) -> Array:
        return self._trials * self.probs

    @property
    @statistic
    def variance(self) -> Array:
        return self._trials * self.probs * (1 - self.probs)

    @property
    @statistic
    def mode(self) -> Array:
        return jnp.minimum(jnp.floor((self._trials + 1) * self.probs), self._trials)

    @statistic
    def entropy(self) -> Array:
        odds = Split.of(self.probs)
        both = jax.tree.map(lambda x, y: jnp.stack([x, y], -1), odds, odds.complement())
        return multinomial_entropy(self._trials, both)

    @property
    def _trials(self) -> Array:
        return lax.stop_gradient(self.total_count)

    def _bounds(self) -> tuple[float, Array]:
        return 0, self._trials

    def _draw(self, key: Array, shape: Shape) -> Array:
        return counts.binomial(key, shape, self._trials, self.probs, 1 - self.probs)

    def _log_prob(self, x: Array) -> Array:
        n, p = self._trials, self.probs
        return binomial_log_mass(x, n, p, product_minus(n, p, x))

    def _cdf(self, x: Array) -> Array:
        return cdf_from(self._tails(x))

    def _icdf(self, level: Array) -> Array:
        return discrete_quantile(self._tails, level)

    def _tails(self, k: Array) -> Split:
        left = self._trials - k
        tails = beta_tails(k + 1, jnp.maximum(left, 1), Split.of(self.probs)).complement()
        return choose(left > 0, tails, Split.of(jnp.ones_like(tails.p)))


@closed_kl(Binomial)
def _kl(p: Binomial, q: Binomial) -> Array:
    n, m = p._trials, q._trials
    per_trial = bernoulli_kl(p.probs, q.probs)
    equal = jnp.where(
        per_trial == jnp.inf, jnp.where(n > 0, jnp.inf, 0), n * finite_or_zero(per_trial)
    )
    unequal = lax.cond((n != m).any(), _unequal_kl, lambda *_: equal, n, p.probs, m, q.probs)
    return jnp.where(n == m, equal, unequal)


def _unequal_kl(n: Array, p: Array, m: Array, q: Array) -> Array:
    """The deviances of the mean counts, plus the divergence to `m` trials with the same mean."""
    impossible = (n > m) & (p > 0)
    n = jnp.minimum(n, m)
    mean, failures, extra = n * p, n * (1 - p), m - n
    shift = product_minus(m, q, mean) - lax.stop_gradient(product_minus(n, p, mean))
    means = deviance(mean, m * q, shift) + deviance(failures + extra, m * (1 - q), -shift)

    def log_change(k: Array, excess: Array) -> Array:
        def failure_terms(trials: Array, expected: Array) -> Array:
            ways = factorial_remainder(trials) - factorial_remainder(trials - k)
            return ways - deviance(trials - k, expected, -excess)

        return failure_terms(n, failures) - failure_terms(m, failures + extra)

    spread = not_negative(binomial_expectation(log_change, n, Split.of(p)))
    return jnp.where(impossible, jnp.inf, means + spread)
