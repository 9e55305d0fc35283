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
from paddlejax.distribution._special.exact import divide_or_zero, not_negative, product_minus, times
from paddlejax.distribution._special.logs import HALF_LOG_2PI, deviance
from paddlejax.distribution._special.masses import (
    binomial_expectation,
    binomial_log_mass,
    too_wide_to_sum,
)
from paddlejax.distribution._special.split import Split, choose
from paddlejax.distribution._special.tails import beta_tails


class Binomial(ScalarFamily):
    """The number of successes, as a float, in `n` independent trials of chance `p`.

        P(k) = C(n, k) p^k (1 - p)^(n - k)

    Args:
        total_count: `n`, a whole number from 0. It is held as a float, and gets no gradient.
        probs: `p`, from 0 to 1. The two broadcast to the batch shape.

    >>> print(f"{Binomial(4, 0.5).prob(2):.4f}")  # 6 / 16
    0.3750
    """

    _constraints: ClassVar = {"total_count": COUNT, "probs": PROBABILITY}
    _discrete, _reparameterized = True, False

    def __init__(self, total_count: Numbers, probs: Numbers) -> None:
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
        """`-Σ P(k) ln P(k)`, or at a large variance `v = n p (1 - p)` its Edgeworth expansion:

        H ≈ ln(2πe v) / 2 - (1 - 2 p)² / (12 v)
        """
        n, odds = self._trials, Split.of(self.probs)
        wide = too_wide_to_sum(n * odds.p * odds.q)
        variance = jnp.where(wide, n * odds.p * odds.q, 1)
        limit = (
            jnp.log(variance) / 2 + (0.5 + HALF_LOG_2PI) - (odds.p - odds.q) ** 2 / variance / 12
        )
        return jnp.where(
            wide, limit, -binomial_expectation(lambda k, excess, log_mass: log_mass, n, odds)
        )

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
        """The cdf by the incomplete beta function: `P(X > k) = I_p(k + 1, n - k)`."""
        left = self._trials - k
        tails = beta_tails(k + 1, jnp.maximum(left, 1), Split.of(self.probs)).complement()
        return choose(left > 0, tails, Split.of(jnp.ones_like(tails.p)))


@closed_kl(Binomial)
def _kl(p: Binomial, q: Binomial) -> Array:
    parameters = p._trials, p.probs, q._trials, q.probs
    return lax.cond(
        (p._trials == q._trials).all(), _equal_kl, jax.checkpoint(_unequal_kl), *parameters
    )


def _equal_kl(n: Array, p: Array, m: Array, q: Array) -> Array:
    """`n KL(Bernoulli(p) || Bernoulli(q))`, since the trials are independent."""
    return times(n, bernoulli_kl(p, q))


def _unequal_kl(n: Array, p: Array, m: Array, q: Array) -> Array:
    """`KL(Binomial(n, p) || Binomial(m, q))`, which is infinite if `n > m` and `p > 0`.

    The binomials of `m` trials are an exponential family, so the Pythagorean identity splits the
    divergence at the member with the same mean, `r = n p / m`:

        KL = D(n p, m q) + D(m - n p, m (1 - q)) + KL(Binomial(n, p) || Binomial(m, r))

    The last term has no closed form, and is summed over the support.
    """
    impossible, equal = (n > m) & (p > 0), n == m
    fewer = jnp.minimum(n, m)
    mean, failures = fewer * p, fewer * (1 - p) + (m - fewer)
    shift = jnp.where(
        equal,
        m * (q - p),
        product_minus(m, q, mean) - lax.stop_gradient(product_minus(fewer, p, mean)),
    )
    means = deviance(mean, m * q, shift) + deviance(failures, m * (1 - q), -shift)
    matched = divide_or_zero(mean, m)

    def log_change(k: Array, excess: Array, log_mass: Array) -> Array:
        return log_mass - binomial_log_mass(k, m, matched, excess)

    spread = not_negative(binomial_expectation(log_change, fewer, Split.of(p)))
    return jnp.where(impossible, jnp.inf, means + jnp.where(equal, 0, spread))
