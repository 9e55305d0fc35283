"""The categorical distribution over one-hot vectors."""

import jax
import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import Numbers, Shape, only_one
from paddlejax.distribution._distribution import kl_divergence
from paddlejax.distribution._families.categorical import Categorical
from paddlejax.distribution._family import Family, closed_kl, statistic
from paddlejax.distribution._special.exact import finite_or_zero
from paddlejax.distribution._special.logs import expm1


class OverClasses(Family):
    """A distribution of vectors that have an entry for each class of a `Categorical`."""

    _categorical: Categorical

    @property
    def batch_shape(self) -> Shape:
        return self._categorical.batch_shape

    @property
    def event_shape(self) -> Shape:
        return self._categorical._given.shape[-1:]

    @property
    def probs(self) -> Array:
        """The probability of each class."""
        return self._categorical.probs()

    @property
    def logits(self) -> Array:
        """The logarithms of `probs`."""
        return self._categorical._log_probs()

    def _read_classes(self, probs: Numbers | None, logits: Numbers | None) -> Categorical:
        only_one(type(self).__name__, probs=probs, logits=logits)
        return Categorical(logits, probs=probs)


class OneHotCategorical(OverClasses):
    """A choice among `K` classes, as a vector of floats with a single 1. Give `probs` or `logits`.

    Args:
        probs: `[*batch, K]` weights, none negative and not all 0.
        logits: `[*batch, K]` unnormalised log probabilities. `-inf` masks a class.

    >>> print(f"{OneHotCategorical(probs=[1.0, 1.0, 2.0]).prob([0, 0, 1]):.4f}")
    0.5000
    """

    _discrete, _reparameterized = True, False

    def __init__(self, *, probs: Numbers | None = None, logits: Numbers | None = None) -> None:
        self._categorical = self._read_classes(probs, logits)

    @property
    def mean(self) -> Array:
        return self.probs

    @property
    @statistic
    def variance(self) -> Array:
        return self.probs * -expm1(self.logits)

    @property
    @statistic
    def mode(self) -> Array:
        return self._one_hot(self._categorical.mode)

    def entropy(self) -> Array:
        """`-Σ p ln p`, to which a masked class adds nothing."""
        return self._categorical.entropy()

    def _is_valid(self) -> Array:
        return self._categorical._is_valid()

    def _one_hot(self, classes: Array) -> Array:
        return jax.nn.one_hot(classes, self.event_shape[0], dtype=self.dtype)

    def _support_values(self) -> Array:
        return jnp.eye(self.event_shape[0], dtype=self.dtype)

    def _supports(self, x: Array) -> Array:
        # Any entry but 0 or 1 counts double, so that one sum tests all.
        return jnp.where(x == 0, 0, jnp.where(x == 1, 1, 2)).astype(x.dtype).sum(-1) == 1

    def _stand_in(self) -> float:
        return 0.0

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._one_hot(self._categorical._draw(key, shape))

    def _log_prob(self, x: Array) -> Array:
        """`Σ x ln p`. It has that gradient in `x` too, for a straight-through estimator."""
        logits = self.logits
        return jnp.where((logits == -jnp.inf) & (x == 1), logits, finite_or_zero(logits) * x).sum(
            -1
        )


@closed_kl(OneHotCategorical)
def _kl(p: OneHotCategorical, q: OneHotCategorical) -> Array:
    return kl_divergence(p._categorical, q._categorical)
