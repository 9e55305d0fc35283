"""The Concrete, or Gumbel-softmax, distribution."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import (
    POSITIVE,
    ROUNDING_ALLOWED,
    Numbers,
    Shape,
    common_shape,
)
from paddlejax.distribution._distribution import expanded
from paddlejax.distribution._ends import inner_ends
from paddlejax.distribution._families.one_hot import OverClasses
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import clip, divide, finite_or_zero
from paddlejax.distribution._special.logs import log_ratio
from paddlejax.distribution._special.simplex import log_softmax


class RelaxedOneHotCategorical(OverClasses):
    """The Concrete, or Gumbel-softmax, relaxation of a one-hot vector. Give `probs` or `logits`.

        x = softmax((logits + g) / T),  g standard Gumbel
        p(x) = (K - 1)! T^(K - 1) Π w / x,  w = softmax(logits - T ln x)

    The largest entry of a draw is distributed as the class is, at any temperature. A masked class
    is exactly 0 in every draw, and the density is that of the others. At a low temperature small
    entries underflow, and are held at the least float. `rsample_and_log_prob` scores them as they
    were, so use it for an ELBO. The moments, the mode, the entropy and the KL divergence have no
    closed form. Maddison, Mnih and Teh (2017), "The Concrete distribution: a continuous relaxation
    of discrete random variables".

    Args:
        temperature: `T`, positive. It broadcasts against the batch.
        probs: `[*batch, K]` weights, none negative and not all 0.
        logits: `[*batch, K]` unnormalised log probabilities. `-inf` masks a class.

    >>> relaxed = RelaxedOneHotCategorical(1.0, logits=[0.0, 0.0, 0.0])
    >>> print(f"{relaxed.prob([0.25, 0.25, 0.5]):.4f}")
    2.0480
    """

    _constraints: ClassVar = {"temperature": POSITIVE}

    def __init__(
        self, temperature: Numbers, *, probs: Numbers | None = None, logits: Numbers | None = None
    ) -> None:
        classes = self._read_classes(probs, logits)
        (scalar,) = self._read(temperature=temperature)
        batch = common_shape(
            type(self).__name__, temperature=scalar.shape, **{"the batch": classes.batch_shape}
        )
        # A Python number takes the classes' dtype, as it would in arithmetic.
        dtype = classes.dtype if isinstance(temperature, int | float) else scalar.dtype
        self.temperature = jnp.broadcast_to(scalar, batch).astype(dtype)
        self._categorical = expanded(classes, batch)

    @property
    def _possible(self) -> Array:
        return self._categorical.logits > -jnp.inf

    def _is_valid(self) -> Array:
        return super()._is_valid() & self._categorical._is_valid()

    def _inner_ends(self) -> Array:
        return inner_ends(0, 1, self.batch_shape + self.event_shape, self.dtype)

    def _supports(self, x: Array) -> Array:
        signs = jnp.where(self._possible, x > 0, x == 0).all(-1)
        return signs & (abs(x.sum(-1) - 1) <= ROUNDING_ALLOWED)

    def _widened(self, x: Array, rounding: float) -> Array:
        total = x.sum(-1, keepdims=True)
        return x / lax.stop_gradient(jnp.where(abs(total - 1) <= rounding, total, 1))

    def _stand_in(self) -> float:
        return 1 / self.event_shape[0]

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._scored_draw(key, shape)[0]

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        """`w` is `softmax(-g)`, so the density needs no logarithm of a rounded draw."""
        possible, logits = self._possible, self._centered
        # Flat, because XLA does not vectorise a short last axis.
        waits = noise.exponential(key, (math.prod(shape + self.event_shape),), self.dtype)
        gumbel = lax.optimization_barrier(-jnp.log(waits)).reshape(shape + self.event_shape)
        scores = jnp.where(possible, logits + gumbel, -jnp.inf)
        scores = finite_or_zero(scores - lax.stop_gradient(scores.max(-1, keepdims=True)))
        scores = jnp.where(possible, divide(scores, self.temperature[..., None]), -jnp.inf)
        weights = jnp.exp(scores)
        x = clip(weights / weights.sum(-1, keepdims=True), jnp.finfo(self.dtype).tiny, 1)
        return jnp.where(possible, x, 0), self._log_density(-gumbel, log_softmax(scores))

    def _log_prob(self, x: Array) -> Array:
        greatest = lax.stop_gradient(x.max(-1, keepdims=True))
        # Measured from the greatest, since a high temperature magnifies the error of ln x.
        log_share = finite_or_zero(log_ratio(x, greatest, x - greatest))
        scores = self._centered - self.temperature[..., None] * log_share
        return self._log_density(scores, log_share + jnp.log(greatest))

    @property
    def _centered(self) -> Array:
        """The logits less their greatest, and 0 for a masked class."""
        logits = self._categorical.logits
        return finite_or_zero(logits - lax.stop_gradient(logits.max(-1, keepdims=True)))

    def _log_density(self, scores: Array, log_x: Array) -> Array:
        """Given `w = softmax(scores)` and `ln x`, of which the masked entries are ignored."""
        possible = self._possible
        # The cheaper form serves, since the sum needs no digits of the likeliest class.
        log_w = jax.nn.log_softmax(jnp.where(possible, scores, -jnp.inf))
        shares = jnp.where(possible, finite_or_zero(log_w) - log_x, 0).sum(-1)
        freedom = possible.sum(-1) - 1
        log_factorials = [math.lgamma(k + 1) for k in range(self.event_shape[0])]
        ways = jnp.asarray(log_factorials, self.dtype).at[freedom].get(mode="clip")
        return ways + freedom.astype(self.dtype) * jnp.log(self.temperature) + shares
