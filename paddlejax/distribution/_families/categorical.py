"""The categorical distribution."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from paddlejax.distribution._arguments import (
    WEIGHTS,
    Constraint,
    Numbers,
    Shape,
    as_floats,
    check_rank,
    only_one,
)
from paddlejax.distribution._exponential_family import ExponentialFamily
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._sampling.categorical import categorical
from paddlejax.distribution._special.exact import Point, finite_or_zero
from paddlejax.distribution._special.simplex import (
    log_softmax,
    proportions,
    softmax_entropy,
    softmax_kl,
    weights_kl,
)
from paddlejax.distribution._special.split import Split

_LOGITS = Constraint(lambda x: abs(x.max(-1)) < math.inf, "finite or -inf, and not all -inf")


class Categorical(ScalarFamily, ExponentialFamily):
    """A choice among `K` classes, numbered from 0. Give `logits` or `probs`.

        P(k) = softmax(logits)[k] = probs[k] / Σ probs

    Draws, the mode and `icdf` are int32. The moments are those of the class's index.

    Args:
        logits: `[*batch, K]` unnormalised log probabilities. `-inf` masks a class.
        name: A label, as in Paddle. It affects no result.
        probs: `[*batch, K]` weights, none negative and not all 0.

    >>> Categorical([1.0, -float("inf"), 0.0]).entropy()
    Array(0.58220..., dtype=float32)
    """

    _constraints: ClassVar = {"logits": _LOGITS, "probs": WEIGHTS}
    _discrete, _reparameterized = True, False
    _probs: Array | None
    _logits: Array | None

    def __init__(
        self,
        logits: Numbers | None = None,
        name: str | None = None,
        *,
        probs: Numbers | None = None,
    ) -> None:
        owner = type(self).__name__
        kind, given = only_one(owner, logits=logits, probs=probs)
        (values,) = as_floats(owner, **{kind: given})
        check_rank(owner, kind, values.shape, 1)
        self._constraints[kind].check(owner, kind, values)
        array = jnp.asarray(values)
        self._logits, self._probs = (array, None) if kind == "logits" else (None, array)
        self.name = name or owner

    @property
    def batch_shape(self) -> Shape:
        return self._given.shape[:-1]

    @property
    def logits(self) -> Array:
        """The logits as they were given, or else the logarithms of the probabilities."""
        return self._log_probs() if self._logits is None else self._logits

    def probs(self, value: Numbers | None = None) -> Array:
        """The probability of `value`, or with no value that of every class."""
        return self._all_probs() if value is None else self.prob(value)

    @property
    @statistic
    def mean(self) -> Array:
        return (self._all_probs() * self._classes).sum(-1)

    @property
    @statistic
    def variance(self) -> Array:
        offsets = self._classes - self.mode[..., None]
        probs = self._all_probs()
        return (probs * (offsets - (probs * offsets).sum(-1, keepdims=True)) ** 2).sum(-1)

    @property
    @statistic
    def mode(self) -> Array:
        return self._given.argmax(-1).astype(jnp.int32)

    @statistic
    def entropy(self) -> Array:
        """`-Σ P(k) ln P(k)`, to which a masked class adds nothing."""
        if self._logits is not None:
            return softmax_entropy(self._logits)
        share = proportions(self._given)
        return -(share.p * finite_or_zero(share.log_p)).sum(-1)

    @property
    def natural_parameters(self) -> Point:
        # Large logits are brought near 0. Ordinary ones stay, since a shift would round them.
        return (self.logits - 64 * jnp.round(self.logits.max(-1, keepdims=True) / 64),)

    def log_normalizer(self, *natural: Array) -> Array:
        return jax.nn.logsumexp(natural[0], -1)

    @property
    def _given(self) -> Array:
        given = self._probs if self._logits is None else self._logits
        assert given is not None
        return given

    @property
    def _classes(self) -> Array:
        return jnp.arange(self._given.shape[-1], dtype=self.dtype)

    @statistic
    def _all_probs(self) -> Array:
        return proportions(self._given).p if self._logits is None else jnp.exp(self._log_probs())

    @statistic
    def _log_probs(self) -> Array:
        return proportions(self._given).log_p if self._logits is None else log_softmax(self._logits)

    def _bounds(self) -> tuple[float, float]:
        return 0, self._given.shape[-1] - 1

    def _draw(self, key: Array, shape: Shape) -> Array:
        return categorical(key, shape, self._all_probs())

    def _log_prob(self, x: Array) -> Array:
        return _pick(self._log_probs(), x)

    def _cdf(self, x: Array) -> Array:
        return _pick(self._cumulative(), x)

    def _tails(self, x: Array) -> Split:
        """Sums of the probabilities from each end, or of their logarithms where those underflow."""
        probs, axis = self._all_probs(), self._given.ndim - 1
        info = jnp.finfo(self.dtype)
        # With -inf in it, the gradient of a running log-sum-exp is NaN.
        log_probs = jnp.maximum(self._log_probs(), info.min)

        def tail(probs: Array, log_probs: Array, reverse: bool) -> tuple[Array, Array]:
            total = _pick(lax.cumsum(probs, axis, reverse), x)
            remote = _pick(lax.cumlogsumexp(log_probs, axis, reverse), x)
            sizeable = total > info.tiny / info.eps**2
            remote = jnp.where(remote == info.min, -jnp.inf, remote)
            return total, jnp.where(sizeable, jnp.log(jnp.where(sizeable, total, 1)), remote)

        below, log_below = tail(probs, log_probs, False)
        above, log_above = tail(_later(probs, 0), _later(log_probs, info.min), True)
        return Split(below, above, log_below, log_above).balanced()

    def _support_values(self) -> Array:
        return jnp.arange(self._given.shape[-1], dtype=jnp.int32)

    def _icdf(self, level: Array) -> Array:
        possible, level = self._log_probs() > -jnp.inf, level[..., None]
        is_last = jnp.cumsum(possible, -1) == possible.sum(-1, keepdims=True)
        reached = jnp.where(level == 1, is_last, self._cumulative() >= level)
        return (reached & possible).argmax(-1).astype(jnp.int32)

    def _cumulative(self) -> Array:
        """The cdf of each class. From 1/2 on it is 1 less the upper tail, to end at exactly 1."""
        probs = self._all_probs()
        below = jnp.cumsum(probs, -1)
        above = lax.cumsum(_later(probs, 0), probs.ndim - 1, reverse=True)
        return jnp.where(below < 0.5, below, 1 - above)


def _later(table: Array, last: ArrayLike) -> Array:
    """For each class, the entry of the next."""
    return jnp.concatenate([table[..., 1:], jnp.full_like(table[..., :1], last)], -1)


def _pick(table: Array, classes: Array) -> Array:
    index = classes.astype(jnp.int32)[..., None]
    rank = max(table.ndim, index.ndim)
    table, index = (jnp.expand_dims(x, tuple(range(rank - x.ndim))) for x in (table, index))
    return jnp.take_along_axis(table, index, -1, mode="promise_in_bounds")[..., 0]


@closed_kl(Categorical)
def _kl(p: Categorical, q: Categorical) -> Array:
    """`Σ p ln(p / q)`, as a sum of the deviances `D(p, q)`, none of which is negative."""
    if len(p._classes) != len(q._classes):
        raise ValueError(
            "A KL divergence needs the same number of classes, "
            f"got {len(p._classes)} and {len(q._classes)}."
        )
    if p._probs is not None and q._probs is not None:
        return weights_kl(p._probs, q._probs)
    return softmax_kl(p.logits, q.logits)
