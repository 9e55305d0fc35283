"""The binary Concrete, or Gumbel-sigmoid, distribution."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import (
    NUMBER,
    POSITIVE,
    PROBABILITY,
    Numbers,
    Shape,
    only_one,
)
from paddlejax.distribution._families.bernoulli import Bernoulli
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._pytree import default
from paddlejax.distribution._roots import bisect, implicit_root
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special import logistic
from paddlejax.distribution._special.exact import clip, divide, finite_or_zero
from paddlejax.distribution._special.logs import log_ratio
from paddlejax.distribution._special.split import Split, logit


class RelaxedBernoulli(ScalarFamily):
    """The binary Concrete relaxation of a coin, between 0 and 1. Give `probs` or `logits`.

        x = sigmoid((logits + v) / T),  v standard logistic
        cdf(x) = sigmoid(T ln(x / (1 - x)) - logits)

    A draw is above 1/2 with the coin's probability, at any temperature. One that would round to 0
    or 1 is held just inside. `rsample_and_log_prob` scores it as it was, so use that for an ELBO.
    The moments, the entropy and the KL divergence are by quadrature. Below a temperature of 1 the
    density is unbounded at both ends, and the mode is NaN. Maddison, Mnih and Teh (2017), "The
    Concrete distribution: a continuous relaxation of discrete random variables".

    Args:
        temperature: `T`, positive. It and the coin's parameter broadcast to the batch shape.
        probs: The coin's probability `p`, from 0 to 1.
        logits: `ln(p / (1 - p))`, which may be infinite.

    >>> print(f"{RelaxedBernoulli(0.1, probs=0.25).survival(0.5):.4f}")
    0.2500
    """

    _constraints: ClassVar = {"temperature": POSITIVE, "probs": PROBABILITY, "logits": NUMBER}

    def __init__(
        self, temperature: Numbers, *, probs: Numbers | None = None, logits: Numbers | None = None
    ) -> None:
        kind, given = only_one(type(self).__name__, probs=probs, logits=logits)
        self.temperature, vars(self)[kind] = self._read(temperature=temperature, **{kind: given})

    # The one that was given is an attribute, which hides the property of its name.

    @default
    def probs(self) -> Array:
        return Bernoulli(logits=self.logits).probs

    @default
    def logits(self) -> Array:
        return Bernoulli(self.probs).logits

    @property
    @statistic
    def mean(self) -> Array:
        return logistic.sigmoid_moments(self.logits, self.temperature)[0]

    @property
    @statistic
    def variance(self) -> Array:
        return logistic.sigmoid_moments(self.logits, self.temperature)[1]

    @property
    @statistic
    def mode(self) -> Array:
        """Above a temperature of 1, its logit solves `T tanh((T u - logits) / 2) = tanh(u / 2)`."""
        peaked = (self.temperature > 1) & jnp.isfinite(self.logits)
        t, logits = jnp.where(peaked, self.temperature, 2), finite_or_zero(self.logits)

        def descent(u: Array) -> Array:
            return t * jnp.tanh((t * u - logits) / 2) - jnp.tanh(u / 2)

        peak = Split.from_logit(implicit_root(descent, lambda u: bisect(descent, u), logits)).p
        one_end = (self.temperature == 1) | jnp.isinf(self.logits)
        return jnp.where(peaked, peak, jnp.where(one_end, (1 + jnp.sign(self.logits)) / 2, jnp.nan))

    @statistic
    def entropy(self) -> Array:
        """That of the logit `u`, `2 - ln T`, plus the mean of `ln sigmoid'(u)`."""
        squash = logistic.mean_log_density(self.logits, self.temperature)
        return 2 - jnp.log(self.temperature) + squash

    def _bounds(self) -> tuple[float, float]:
        return 0, 1

    def _supports(self, x: Array) -> Array:
        return (x > 0) & (x < 1)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._scored_draw(key, shape)[0]

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        level, info = noise.uniform(key, shape, self.dtype), jnp.finfo(self.dtype)
        u = self._placed(level)
        log_prob = jnp.log(self.temperature) + level.log_p + level.log_q - logistic.log_density(u)
        return clip(Split.from_logit(u).p, info.tiny, 1 - info.epsneg), log_prob

    def _placed(self, level: Split) -> Array:
        """The logit of the quantile."""
        return divide(self.logits + logit(level), self.temperature)

    def _log_prob(self, x: Array) -> Array:
        """`ln T + ln sigmoid'(v) - ln sigmoid'(u)`, for `u = logit x` and `v = T u - logits`.

        `ln sigmoid'(v)` is `-|v| - 2 log1p(exp(-|v|))`, and `|u| - |v|` is gathered in `u`.
        """
        t, logits, u = self.temperature, finite_or_zero(self.logits), logit(Split.of(x))
        v = t * u - logits
        u_sign, v_sign = (jnp.where(y > 0, 1, -1).astype(x.dtype) for y in (u, v))
        bends = jnp.log((1 + jnp.exp(-u_sign * u)) / (1 + jnp.exp(-v_sign * v)))
        log_prob = jnp.log(t) + ((u_sign - v_sign * t) * u + v_sign * logits) + 2 * bends
        return jnp.where(jnp.isinf(self.logits), -jnp.inf, log_prob)

    def _tails(self, x: Array) -> Split:
        return Split.from_logit(self.temperature * logit(Split.of(x)) - self.logits)

    def _icdf(self, level: Array) -> Array:
        return Split.from_logit(self._placed(Split.of(level))).p


@closed_kl(RelaxedBernoulli)
def _kl(p: RelaxedBernoulli, q: RelaxedBernoulli) -> Array:
    """That of the logits' logistic distributions, since it is invariant under a bijection."""
    finite = jnp.isfinite(p.logits) & jnp.isfinite(q.logits)
    if "probs" in vars(p) and "probs" in vars(q):
        a, b = p.probs, q.probs
        step = log_ratio(a, b, a - b) - log_ratio(1 - a, 1 - b, b - a)
    else:
        step = p.logits - q.logits
    stretch = divide(q.temperature - p.temperature, p.temperature)
    shift = jnp.where(finite, stretch * finite_or_zero(p.logits) + step, 0)
    kl = logistic.logistic_kl(shift, q.temperature, p.temperature)
    return jnp.where(finite, kl, jnp.where(p.logits == q.logits, 0, jnp.inf))
