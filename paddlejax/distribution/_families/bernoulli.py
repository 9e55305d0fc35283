"""The Bernoulli distribution."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import (
    NUMBER,
    POSITIVE,
    PROBABILITY,
    Numbers,
    SampleShape,
    Shape,
    as_shape,
    check_key,
    only_one,
    parameters,
)
from paddlejax.distribution._exponential_family import ExponentialFamily
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import Point, finite_or_zero
from paddlejax.distribution._special.logs import deviance, deviance_from_log, expm1
from paddlejax.distribution._special.split import Split, choose, logit


class Bernoulli(ScalarFamily, ExponentialFamily):
    """A coin that gives 1.0 with probability `p`, and else 0.0. Give `probs` or `logits`.

    Args:
        probs: `p`, from 0 to 1. Its shape is the batch shape.
        name: A label, as in Paddle. It affects no result.
        logits: `ln(p / (1 - p))`, which may be infinite.

    >>> print(f"{Bernoulli(logits=-200.0).log_prob(1.0):.1f}")  # The chance itself underflows.
    -200.0
    """

    _constraints: ClassVar = {"probs": PROBABILITY, "logits": NUMBER}
    _discrete = True
    _probs: Array | None
    _logits: Array | None

    def __init__(
        self,
        probs: Numbers | None = None,
        name: str | None = None,
        *,
        logits: Numbers | None = None,
    ) -> None:
        kind, given = only_one(type(self).__name__, probs=probs, logits=logits)
        (array,) = self._read(**{kind: given})
        self._probs, self._logits = (array, None) if kind == "probs" else (None, array)
        self.name = name or type(self).__name__

    @property
    def probs(self) -> Array:
        return self.mean

    @property
    @statistic
    def logits(self) -> Array:
        return logit(self._odds) if self._logits is None else self._logits

    @property
    @statistic
    def mean(self) -> Array:
        return self._odds.p

    @property
    @statistic
    def variance(self) -> Array:
        return self._odds.p * self._odds.q

    @property
    @statistic
    def mode(self) -> Array:
        return (self.logits > 0).astype(self.dtype)

    @statistic
    def entropy(self) -> Array:
        """The binary entropy, `-p ln p - (1 - p) ln(1 - p)`."""
        return self._odds.entropy() if self._logits is None else _entropy(self._logits)

    def rsample(self, key: Array, shape: SampleShape = (), temperature: Numbers = 1.0) -> Array:
        """Draws from the binary Concrete (Gumbel-sigmoid) relaxation, as logits, as in Paddle.

            x = (logits + ln U - ln(1 - U)) / temperature,  U uniform

        Maddison, Mnih and Teh (2017), "The Concrete distribution: a continuous relaxation of
        discrete random variables".

        Args:
            key: A JAX random key.
            shape: How many independent draws to make from each member of the batch.
            temperature: Positive. As it tends to 0, `sigmoid(x)` tends to a Bernoulli draw.

        Returns:
            `x`, of shape `shape + batch_shape`, differentiable in the parameters.
        """
        check_key(key)
        (temperature,) = parameters("Bernoulli", {"temperature": POSITIVE}, temperature=temperature)
        level = noise.uniform(key, as_shape("shape", shape) + self.batch_shape, self.dtype)
        relaxed = self.logits + level.log_p - level.log_q
        return relaxed / jnp.where(temperature > 0, temperature, jnp.nan).astype(self.dtype)

    @property
    def natural_parameters(self) -> Point:
        if self._logits is not None:
            return (self.logits,)
        # In plain logarithms, whose rounding `bregman_kl` can follow.
        odds, even = self._odds, abs(self.probs - 0.5) < 0.25
        p = jnp.where(even, self.probs, 0.5)
        return (jnp.where(even, jnp.log1p((2 * p - 1) / (1 - p)), odds.log_p - odds.log_q),)

    def log_normalizer(self, *natural: Array) -> Array:
        return -Split.from_logit(natural[0]).log_q

    @property
    def _odds(self) -> Split:
        if self._logits is not None:
            return Split.from_logit(self._logits)
        assert self._probs is not None
        return Split.of(self._probs)

    def _bounds(self) -> tuple[float, float]:
        return 0, 1

    def _draw(self, key: Array, shape: Shape) -> Array:
        level, odds = noise.uniform(key, shape, self.dtype), self._odds
        return jnp.where(odds.p < 0.5, level.p < odds.p, level.q > odds.q).astype(self.dtype)

    def _log_prob(self, x: Array) -> Array:
        return self._odds.flipped(x == 0).log_p

    def _support_values(self) -> Array:
        return jnp.arange(2, dtype=self.dtype)

    def _cdf(self, x: Array) -> Array:
        return self._tails(x).p

    def _survival(self, x: Array) -> Array:
        return self._tails(x).q

    def _tails(self, x: Array) -> Split:
        return choose(x == 0, self._odds.complement(), Split.of(jnp.ones_like(x)))

    def _icdf(self, level: Array) -> Array:
        odds = self._odds
        return jnp.where(level == 1, odds.log_p > -jnp.inf, level > odds.q).astype(self.dtype)


@jax.custom_jvp
def _entropy(logits: Array) -> Array:
    return Split.from_logit(logits).entropy()


@_entropy.defjvp
def _entropy_jvp(primals: Point, tangents: Point) -> tuple[Array, Array]:
    """`dH/dlogit = -logit p (1 - p)`. The product rule's terms would cancel near 0."""
    odds = Split.from_logit(primals[0])
    return _entropy(primals[0]), tangents[0] * (-finite_or_zero(primals[0]) * odds.p * odds.q)


def bernoulli_kl(p: Array, q: Array) -> Array:
    """`p ln(p / q) + (1 - p) ln((1 - p) / (1 - q))`, as deviances: `D(p, q) + D(1 - p, 1 - q)`."""
    return deviance(p, q, q - p) + deviance(1 - p, 1 - q, p - q)


@closed_kl(Bernoulli)
def coins_kl(p: Bernoulli, q: Bernoulli) -> Array:
    """The two deviances of `bernoulli_kl`. From close logits, their ratios are taken by

        q / p = 1 + (1 - q) expm1(logit q - logit p)

    since the probabilities themselves are rounded.
    """
    if p._probs is not None and q._probs is not None:
        return bernoulli_kl(p._probs, q._probs)
    first, second, step = p._odds, q._odds, q.logits - p.logits
    near = abs(step) < 1
    step = jnp.where(near, step, 0)

    def outcome(first: Split, second: Split, step: Array) -> Array:
        growth = second.q * expm1(step)
        log_change = jnp.where(near, jnp.log1p(growth), second.log_p - first.log_p)
        # Two chances near 1 differ as their complements do, which have the digits.
        change = jnp.where(first.p + second.p > 1, first.q - second.q, second.p - first.p)
        term = deviance_from_log(first.p, jnp.where(near, first.p * growth, change), log_change)
        return jnp.where(log_change == -jnp.inf, jnp.inf, term)

    return outcome(first, second, step) + outcome(first.complement(), second.complement(), -step)
