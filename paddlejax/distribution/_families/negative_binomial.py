"""The negative binomial distribution."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import NONNEGATIVE, Constraint, Numbers, Shape, only_one
from paddlejax.distribution._families.bernoulli import Bernoulli
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._pytree import default
from paddlejax.distribution._quantiles import discrete_quantile
from paddlejax.distribution._sampling import counts
from paddlejax.distribution._sampling.gamma import gamma
from paddlejax.distribution._special import waiting
from paddlejax.distribution._special.exact import clip_finite, divide, two_sum
from paddlejax.distribution._special.logs import HALF_LOG_2PI, expm1
from paddlejax.distribution._special.masses import beta_excess, too_wide_to_sum
from paddlejax.distribution._special.split import Split, choose, sigmoid_error
from paddlejax.distribution._special.tails import beta_tails

_CHANCE = Constraint(lambda x: (x >= 0) & (x < 1), "at least 0 and under 1")
_LOGIT = Constraint(lambda x: x < math.inf, "finite or -inf")


class NegativeBinomial(ScalarFamily):
    """The number of successes, as a float, before `n` failures. Give `probs` or `logits`.

        P(k) = Γ(n + k) / (Γ(n) k!) p^k (1 - p)^n

    This is torch's convention, in which the mean is `n p / (1 - p)`. SciPy's `nbinom` and our
    `Geometric` take `1 - p`. A draw is a Poisson count whose rate is a gamma variate.

    Args:
        total_count: `n`, at least 0 and not necessarily whole. It has a gradient.
        probs: The chance of success `p`, from 0 and under 1. It and `n` broadcast to the batch
            shape.
        logits: `ln(p / (1 - p))`, which is `ln(mean / n)`.

    >>> print(f"{NegativeBinomial(1e7, 0.5).log_prob(1e7):.4f}")
    -9.3246
    """

    _constraints: ClassVar = {"total_count": NONNEGATIVE, "probs": _CHANCE, "logits": _LOGIT}
    _discrete, _reparameterized = True, False

    def __init__(
        self, total_count: Numbers, probs: Numbers | None = None, logits: Numbers | None = None
    ) -> None:
        kind, given = only_one(type(self).__name__, probs=probs, logits=logits)
        self.total_count, vars(self)[kind] = self._read(total_count=total_count, **{kind: given})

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
        return self.total_count * self._ratio

    @property
    @statistic
    def variance(self) -> Array:
        return self.total_count * self._ratio * (1 + self._ratio)

    @property
    @statistic
    def stddev(self) -> Array:
        return jnp.sqrt(self.total_count * self._ratio) * jnp.sqrt(1 + self._ratio)

    @property
    @statistic
    def mode(self) -> Array:
        return jnp.floor(jnp.maximum(self.total_count - 1, 0) * self._ratio)

    @statistic
    def entropy(self) -> Array:
        """`-Σ P(k) ln P(k)`, or at a large `n p` its Edgeworth expansion, for the variance `v`:

        H ≈ ln(2πe v) / 2 - (1 + p)² / (12 n p)
        """
        n, odds, mean = self.total_count, self._odds, self.total_count * self._ratio
        wide = too_wide_to_sum(n * odds.p)
        spread = jnp.where(wide, n * odds.p, 1)
        limit = jnp.log(spread) / 2 - odds.log_q + (0.5 + HALF_LOG_2PI)
        limit -= (1 + odds.p) ** 2 / spread / 12
        narrow = ~wide & (mean > 0)
        summed = waiting.entropy(jnp.where(narrow, n, 1), jnp.where(narrow, mean, 1))
        return jnp.where(wide, limit, jnp.where(narrow, summed, 0))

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
    def _ratio(self) -> Array:
        """`p / (1 - p)`."""
        return jnp.exp(self.logits) if self._has_logits else divide(self.probs, 1 - self.probs)

    @property
    def _rounding(self) -> Array | float:
        """What rounding took from the lesser of `p` and `1 - p`."""
        if not self._has_logits:
            return 0.0
        return sigmoid_error(-abs(self.logits), jnp.minimum(self._odds.p, self._odds.q))

    def _bounds(self) -> tuple[float, float]:
        return 0, math.inf

    def _draw(self, key: Array, shape: Shape) -> Array:
        rate_key, count_key = jax.random.split(key)
        body, log_shrink = gamma(shape, rate_key, self.total_count)
        rate = clip_finite(body * jnp.exp(log_shrink) * clip_finite(self._ratio))
        return counts.poisson(count_key, shape, rate)

    def _log_prob(self, x: Array) -> Array:
        n, odds = self.total_count, self._odds
        likely = odds.p > 0.5
        rare, common = jnp.where(likely, n, x), jnp.where(likely, x, n)
        excess = beta_excess(rare, common, odds.flipped(likely).p) + (n + x) * self._rounding
        return waiting.log_mass(x, n, odds, jnp.where(likely, -excess, excess))

    def _icdf(self, level: Array) -> Array:
        return discrete_quantile(self._tails, level)

    def _tails(self, k: Array) -> Split:
        """The cdf is the regularised incomplete beta function `I_(1 - p)(n, k + 1)`."""
        n, odds = self.total_count, self._odds
        # From 2**24 on, k + 1 is rounded. What it loses acts as this change in the chance.
        count, dropped = two_sum(k, jnp.ones_like(k))
        shift = lax.stop_gradient(dropped * jnp.where(odds.p > 0.5, odds.q, -odds.q) / (n + count))
        tails = beta_tails(count, jnp.where(n > 0, n, 1), odds, self._rounding + shift).complement()
        return choose(n > 0, tails, Split.of(jnp.ones_like(tails.p)))


@closed_kl(NegativeBinomial)
def _kl(p: NegativeBinomial, q: NegativeBinomial) -> Array:
    """From `n` failures at the chance `a`, with the mean `μ`, to `m` at the chance `b`.

    The distributions of `m` failures are an exponential family, so the Pythagorean identity splits
    the divergence at the member `r` with the mean `μ`:

        KL = D(μ, (m + μ) b) + D(m, (m + μ) (1 - b)) + KL(p || r)

    The last term is 0 for equal counts. Otherwise it is summed over the support.
    """
    n, m, odds, mean = p.total_count, q.total_count, q._odds, p.total_count * p._ratio
    step = p.logits - q.logits
    close = (abs(step) < 1) & (abs(m - n) < n / 2)
    if p._has_logits or q._has_logits:
        change = -odds.p * expm1(jnp.where(close, step, 0))
    else:
        change = divide(q.probs - p.probs, 1 - p.probs)
    excess = jnp.where(close, (m - n) * odds.p + n * change, m * odds.p - mean * odds.q)
    means = waiting.deviances(mean, m, odds, excess)

    unequal = (n != m) & (mean > 0) & (m > 0)
    given = (jnp.where(unequal, x, 1) for x in (n, m, mean))
    rest = lax.cond(unequal.any(), waiting.same_mean_kl, lambda n, *_: jnp.zeros_like(n), *given)
    return jnp.where((m == 0) & (mean > 0), jnp.inf, means + jnp.where(unequal, rest, 0))
