"""The binomial distribution."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import COUNT, NUMBER, PROBABILITY, Numbers, Shape, only_one
from paddlejax.distribution._distribution import check_enumerable
from paddlejax.distribution._families.bernoulli import Bernoulli, coins_kl
from paddlejax.distribution._families.trials import Trials
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._pytree import default
from paddlejax.distribution._quantiles import discrete_quantile
from paddlejax.distribution._sampling import counts
from paddlejax.distribution._special.count_entropy import binomial_entropy
from paddlejax.distribution._special.exact import divide_or_zero, not_negative, product_minus, times
from paddlejax.distribution._special.logs import deviance_from_log, log_ratio
from paddlejax.distribution._special.masses import binomial_expectation, binomial_log_mass
from paddlejax.distribution._special.split import Split, choose, sigmoid_error
from paddlejax.distribution._special.tails import beta_tails


class Binomial(ScalarFamily, Trials):
    """The number of successes, as a float, in `n` independent trials of chance `p`.

        P(k) = C(n, k) p^k (1 - p)^(n - k)

    Args:
        total_count: `n`, a whole number from 0. It is held as a float, and gets no gradient.
        probs: `p`, from 0 to 1. It and `n` broadcast to the batch shape.
        logits: `ln(p / (1 - p))`, which may be infinite. Give it or `probs`.

    >>> print(f"{Binomial(4, 0.5).prob(2):.4f}")  # 6 / 16
    0.3750
    >>> print(f"{Binomial(4, logits=200.0).log_prob(0):.1f}")  # As probs, it would round to 1.
    -800.0
    """

    _constraints: ClassVar = {"total_count": COUNT, "probs": PROBABILITY, "logits": NUMBER}
    _discrete, _reparameterized = True, False

    def __init__(
        self, total_count: Numbers, probs: Numbers | None = None, logits: Numbers | None = None
    ) -> None:
        kind, given = only_one(type(self).__name__, probs=probs, logits=logits)
        self.total_count, vars(self)[kind] = self._read(total_count=total_count, **{kind: given})
        self._remember_count(total_count)

    # The one that was given is an attribute, which hides the property of its name.

    @default
    def probs(self) -> Array:
        return self._coin.probs

    @default
    def logits(self) -> Array:
        return self._coin.logits

    @property
    @statistic
    def mean(self) -> Array:
        return self._trials * self._odds.p

    @property
    @statistic
    def variance(self) -> Array:
        return self._trials * self._odds.p * self._odds.q

    @property
    @statistic
    def mode(self) -> Array:
        return jnp.minimum(jnp.floor((self._trials + 1) * self._odds.p), self._trials)

    @statistic
    def entropy(self) -> Array:
        """`-Σ P(k) ln P(k)`, or at a large variance its asymptotic expansion."""
        likely, logits = self._odds.p > 0.5, self._coin.logits
        rare = self._odds.flipped(likely).p
        certain = (rare == 0) | (self._trials == 0)
        given = (self._trials, 1), (rare, 0.5), (jnp.where(likely, -logits, logits), 0)
        entropy = binomial_entropy(*(jnp.where(certain, stand_in, x) for x, stand_in in given))
        return jnp.where(certain, 0, entropy)

    @property
    def _trials(self) -> Array:
        return lax.stop_gradient(self.total_count)

    @property
    def _has_logits(self) -> bool:
        return "logits" in vars(self)

    @property
    def _coin(self) -> Bernoulli:
        return Bernoulli(logits=self.logits) if self._has_logits else Bernoulli(self.probs)

    @property
    def _odds(self) -> Split:
        return self._coin._odds

    @property
    def _rounding(self) -> Array | float:
        """What rounding took from the lesser of `p` and `1 - p`."""
        if not self._has_logits:
            return 0.0
        likely = self._odds.p > 0.5
        lesser = self._odds.flipped(likely).p
        return sigmoid_error(jnp.where(likely, -self.logits, self.logits), lesser)

    def _excess(self, k: Array) -> Array:
        """`n p - k`, without cancellation."""
        n = self._trials
        if not self._has_logits:
            return product_minus(n, self.probs, k)
        likely = self._odds.p > 0.5
        excess = product_minus(n, self._odds.flipped(likely).p, jnp.where(likely, n - k, k))
        return (excess + n * self._rounding) * jnp.where(likely, -1, 1)

    def _bounds(self) -> tuple[float, Array]:
        return 0, self._trials

    def _support_values(self) -> Array:
        count = self._common_count()
        check_enumerable(self, count + 1)
        return jnp.arange(count + 1, dtype=self.dtype)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return counts.binomial(key, shape, self._trials, self._odds.p, self._odds.q)

    def _log_prob(self, x: Array) -> Array:
        n = self._trials
        if not self._has_logits:
            return binomial_log_mass(x, n, self.probs, self._excess(x))
        # It counts the rarer outcome. Before its chance underflows, ln P is linear in the logit.
        likely = self._odds.p > 0.5
        k, logits = jnp.where(likely, n - x, x), jnp.where(likely, -self.logits, self.logits)
        least = 3 * math.log(jnp.finfo(x.dtype).eps)
        beyond = (logits < least) & (k > 0)
        rare = self._replace(logits=jnp.where(beyond, least, logits))
        log_mass = binomial_log_mass(k, n, rare._odds.p, rare._excess(k))
        return log_mass + times(k, jnp.where(beyond, logits - least, 0))

    def _icdf(self, level: Array) -> Array:
        return discrete_quantile(self._tails, level)

    def _tails(self, k: Array) -> Split:
        """The cdf by the incomplete beta function: `P(X > k) = I_p(k + 1, n - k)`."""
        left = self._trials - k
        tails = beta_tails(k + 1, jnp.maximum(left, 1), self._odds, self._rounding).complement()
        return choose(left > 0, tails, Split.of(jnp.ones_like(tails.p)))


@closed_kl(Binomial)
def _kl(p: Binomial, q: Binomial) -> Array:
    """For equal counts, `n KL(Bernoulli(p) || Bernoulli(q))`, as the trials are independent."""

    def equal(p: Binomial, q: Binomial) -> Array:
        return times(p._trials, coins_kl(p._coin, q._coin))

    def mixed(p: Binomial, q: Binomial) -> Array:
        return jnp.where(p._trials == q._trials, equal(p, q), _unequal_kl(p, q))

    differ = (p._trials != q._trials).any()
    return lax.cond(differ, jax.checkpoint(mixed), jax.checkpoint(equal), p, q)


def _unequal_kl(p: Binomial, q: Binomial) -> Array:
    """`KL(Binomial(n, p) || Binomial(m, q))`, which is infinite if `n > m` and `p > 0`.

    The binomials of `m` trials are an exponential family, so the Pythagorean identity splits the
    divergence at the member with the same mean, `r = n p / m`:

        KL = D(n p, m q) + D(m - n p, m (1 - q)) + KL(Binomial(n, p) || Binomial(m, r))

    The last term has no closed form, and is summed over the support.
    """
    n, m = p._trials, q._trials
    fewer = jnp.minimum(n, m)
    mean, failures = fewer * p._odds.p, fewer * p._odds.q + (m - fewer)
    shift = q._excess(mean) - lax.stop_gradient(p._excess(mean))
    means = _deviance(mean, m, q._odds, shift) + _deviance(
        failures, m, q._odds.complement(), -shift
    )
    matched = divide_or_zero(mean, m)

    def log_change(k: Array, excess: Array, log_mass: Array) -> Array:
        return log_mass - binomial_log_mass(k, m, matched, excess)

    kl = means + not_negative(binomial_expectation(log_change, fewer, p._odds))
    impossible = (n > m) & (p._odds.log_p > -jnp.inf)
    return jnp.where(impossible, jnp.inf, kl)


def _deviance(x: Array, trials: Array, odds: Split, excess: Array) -> Array:
    """`D(x, trials p)`, even where `p` underflows."""
    by_parts = odds.log_p + log_ratio(trials, x, trials - x)
    log_share = jnp.where(odds.p == 0, by_parts, log_ratio(trials * odds.p, x, excess))
    return deviance_from_log(x, excess, log_share)
