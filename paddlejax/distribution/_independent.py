"""Treating batch axes as event axes."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from paddlejax._core.checks import check_count
from paddlejax.distribution._arguments import Numbers, SampleShape, Shape, as_numbers, sum_last
from paddlejax.distribution._distribution import (
    Distribution,
    check_enumerable,
    expanded,
    joint_batch_shape,
    kl_divergence,
    register_kl,
    unknown_pair,
    value_batch_shape,
)


class Independent(Distribution):
    """A product distribution: `base`, with its last batch axes counted as part of the event.

    Log densities, entropies and KL divergences are summed over those axes.

    Args:
        base: The distribution of the factors.
        reinterpreted_batch_rank: How many of its last batch axes join the event.

    >>> from paddlejax.distribution import Normal
    >>> policy = Independent(Normal(np.zeros((5, 3)), 1.0), 1)
    >>> policy.batch_shape, policy.event_shape
    ((5,), (3,))
    """

    static_fields = ("reinterpreted_batch_rank",)

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(f"base must be a Distribution, got {type(base).__name__}.")
        check_count("reinterpreted_batch_rank", reinterpreted_batch_rank, 0)
        if reinterpreted_batch_rank > len(base.batch_shape):
            raise ValueError(
                f"reinterpreted_batch_rank is {reinterpreted_batch_rank}, "
                f"but the batch shape of base is only {base.batch_shape}."
            )
        self.base, self.reinterpreted_batch_rank = base, int(reinterpreted_batch_rank)

    @property
    def batch_shape(self) -> Shape:
        shape = self.base.batch_shape
        return shape[: len(shape) - self.reinterpreted_batch_rank]

    @property
    def event_shape(self) -> Shape:
        return self.base.batch_shape[len(self.batch_shape) :] + self.base.event_shape

    @property
    def dtype(self) -> np.dtype:
        return self.base.dtype

    @property
    def mean(self) -> Array:
        return self.base.mean

    @property
    def variance(self) -> Array:
        return self.base.variance

    @property
    def stddev(self) -> Array:
        return self.base.stddev

    @property
    def mode(self) -> Array:
        return self.base.mode

    def sample(self, key: Array, shape: SampleShape = ()) -> Array:
        return self.base.sample(key, shape)

    def rsample(self, key: Array, shape: SampleShape = ()) -> Array:
        return self.base.rsample(key, shape)

    def rsample_and_log_prob(self, key: Array, shape: SampleShape = ()) -> tuple[Array, Array]:
        x, log_prob = self.base.rsample_and_log_prob(key, shape)
        return x, sum_last(log_prob, self.reinterpreted_batch_rank)

    def log_prob(self, value: Numbers) -> Array:
        return sum_last(self._factors(self.base.log_prob, value), self.reinterpreted_batch_rank)

    def cdf(self, value: Numbers) -> Array:
        """The probability that every entry of a draw is at most that of `value`."""
        return jnp.exp(self.log_cdf(value))  # A product has no derivative on a sharded batch.

    def log_cdf(self, value: Numbers) -> Array:
        return self._factors(self.base.log_cdf, value).sum(self._joined_axes)

    def survival(self, value: Numbers) -> Array:
        """The probability that every entry is above that of `value`, which is not `1 - cdf`."""
        return jnp.exp(self.log_survival(value))

    def log_survival(self, value: Numbers) -> Array:
        return self._factors(self.base.log_survival, value).sum(self._joined_axes)

    def enumerate_support(self, expand: bool = True) -> Array:
        """The Cartesian product of the factors' supports, in lexicographic order."""
        values, rank = self.base.enumerate_support(expand), len(self.batch_shape)
        joined = self.event_shape[: self.reinterpreted_batch_rank]
        count, factors = len(values), math.prod(joined)
        check_enumerable(self, count ** min(factors, 64))
        digits = np.arange(count**factors)[:, None] // count ** np.arange(factors)[::-1] % count
        choices = digits.reshape(
            len(digits), *[1] * rank, *joined, *[1] * len(self.base.event_shape)
        )
        return jnp.take_along_axis(values, choices, 0)

    def entropy(self) -> Array:
        return sum_last(self.base.entropy(), self.reinterpreted_batch_rank)

    @property
    def _joined_axes(self) -> tuple[int, ...]:
        return tuple(range(-self.reinterpreted_batch_rank, 0))

    def _factors(self, member: Callable[[Numbers], Array], value: Numbers) -> Array:
        value_batch_shape(self, np.shape(as_numbers("value", value)))
        return member(value)

    def _inner_ends(self) -> Array:
        return self.base._inner_ends()

    @property
    def _discrete(self) -> bool:  # type: ignore[override]
        return self.base._discrete


@expanded.register
def _expanded(product: Independent, batch_shape: Shape) -> Independent:
    joined = product.base.batch_shape[len(product.batch_shape) :]
    return product._replace(base=expanded(product.base, (*batch_shape, *joined)))


@register_kl(Independent, Independent)
def _kl(p: Independent, q: Independent) -> Array:
    joint_batch_shape(p, q)
    (p_base, rank), (q_base, q_rank) = _innermost(p), _innermost(q)
    if rank != q_rank:
        raise unknown_pair(p, q, f", which reinterpret {rank} and {q_rank} axes")
    return sum_last(kl_divergence(p_base, q_base), rank)


def _innermost(distribution: Distribution) -> tuple[Distribution, int]:
    if not isinstance(distribution, Independent):
        return distribution, 0
    base, rank = _innermost(distribution.base)
    return base, rank + distribution.reinterpreted_batch_rank
