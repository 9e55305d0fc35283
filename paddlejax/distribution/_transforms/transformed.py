"""The distribution of a transformed draw."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import Numbers, SampleShape, Shape, as_numbers, sum_last
from paddlejax.distribution._distribution import Distribution, expanded, value_batch_shape
from paddlejax.distribution._kl import joint_batch_shape, kl_divergence, register_kl, unknown_pair
from paddlejax.distribution._transforms.base import Transform, as_transforms
from paddlejax.distribution._transforms.composite import ChainTransform, log_det
from paddlejax.distribution._transforms.elementwise import AbsTransform


class TransformedDistribution(Distribution):
    """The distribution of a draw from `base` that has gone through `transforms`, first to last.

    The base and the transforms' parameters are broadcast against each other, so the members of the
    batch stay independent. `cdf` and `icdf` need scalar events. The moments, mode and entropy need
    affine transforms. A discrete base keeps its masses, with no Jacobian.

    >>> from paddlejax.distribution import Normal, TanhTransform
    >>> TransformedDistribution(Normal(0.0, 1.0), [TanhTransform()]).log_prob([0.5, 2.0])
    Array([-0.78212..., -inf], dtype=float32)
    """

    def __init__(self, base: Distribution, transforms: Sequence[Transform]):
        if not isinstance(base, Distribution):
            raise TypeError(f"base must be a Distribution, got {type(base).__name__}.")
        chain, event = (
            ChainTransform(_unchained(as_transforms(transforms))),
            tuple(base.event_shape),
        )
        needed = chain.inverse_shape(chain.forward_shape(tuple(base.batch_shape) + event))
        self.base = expanded(base, needed[: len(needed) - len(event)])
        if self._base_shape != needed:
            raise ValueError(
                f"The transforms broadcast to shape {needed}, but base cannot be broadcast from "
                f"batch shape {base.batch_shape} and event shape {event}. Build it at that shape."
            )
        self.transforms = chain._bound_to(needed).transforms

    @property
    def batch_shape(self) -> Shape:
        rank = max(len(self.base.event_shape), self._chain.domain_event_rank)
        return self._base_shape[: len(self._base_shape) - rank]

    @property
    def event_shape(self) -> Shape:
        return self._chain.forward_shape(self._base_shape)[len(self.batch_shape) :]

    @property
    def mean(self) -> Array:
        return self._affine_chain("mean").forward(self.base.mean)

    @property
    def variance(self) -> Array:
        self._affine_chain("variance")
        return self.stddev**2

    @property
    def stddev(self) -> Array:
        chain, spread = self._affine_chain("stddev"), self.base.stddev
        return abs(jax.jvp(chain.forward, (jnp.zeros_like(spread),), (spread,))[1])

    @property
    def mode(self) -> Array:
        return self._affine_chain("mode").forward(self.base.mode)

    def entropy(self) -> Array:
        chain = self._chain if self._discrete and self._chain._injective else None
        chain = chain or self._affine_chain("entropy")
        entropy = sum_last(self.base.entropy(), self._joined_rank)
        if self._discrete:
            return entropy
        return entropy + log_det(chain, jnp.zeros(self._base_shape, self.dtype), entropy.ndim)

    def sample(self, key: Array, shape: SampleShape = ()) -> Array:
        return lax.stop_gradient(self._chain.forward(self.base.sample(key, shape)))

    def rsample(self, key: Array, shape: SampleShape = ()) -> Array:
        return self._chain.forward(self.base.rsample(key, shape))

    def rsample_and_log_prob(self, key: Array, shape: SampleShape = ()) -> tuple[Array, Array]:
        """Draws and their log densities, with no inverse.

        Use it where a draw can round onto the edge of the support, as `tanh` does from 9 on.
        """
        if self._discrete:
            raise self._lacks("rsample_and_log_prob, because its draws are discrete")
        x = self.base.rsample(key, shape)
        log_prob = sum_last(self.base.log_prob(x), self._joined_rank)
        return self._chain.forward(x), log_prob - log_det(self._chain, x, log_prob.ndim)

    def log_prob(self, value: Numbers) -> Array:
        y = self._read(value)
        return self._log_prob(self.transforms, y, y.ndim - len(self.event_shape))

    def cdf(self, value: Numbers) -> Array:
        if self.event_shape:
            raise self._lacks("cdf, because its events are not scalars")
        return self._below(self.transforms, self._read(value), strictly=jnp.asarray(False))

    def icdf(self, value: Numbers) -> Array:
        if self.event_shape or not self._chain._injective:
            raise self._lacks("icdf, which needs scalar events and one-to-one transforms")
        level, falls, shape = self._read(value), jnp.asarray(False), self._base_shape
        for t in self.transforms:
            falls ^= _falls(t, jnp.ones(shape, level.dtype))
        x = self.base.icdf(jnp.where(falls, 1 - level, level))
        return jnp.where((level >= 0) & (level <= 1), self._chain.forward(x), jnp.nan)

    @property
    def _chain(self) -> ChainTransform:
        return ChainTransform(self.transforms)

    @property
    def _base_shape(self) -> Shape:
        return (*self.base.batch_shape, *self.base.event_shape)

    @property
    def _joined_rank(self) -> int:
        """How many of the base's batch axes the transforms make part of the event."""
        return len(self.base.batch_shape) - len(self.batch_shape)

    @property
    def _discrete(self) -> bool:  # type: ignore[override]
        return self.base._discrete

    def _affine_chain(self, member: str) -> ChainTransform:
        if not self._chain._affine:
            raise self._lacks(f"{member} in closed form, because its transforms are not affine")
        return self._chain

    def _read(self, value: Numbers) -> Array:
        y = jnp.asarray(as_numbers("value", value))
        batch = value_batch_shape(self, y.shape)
        return jnp.broadcast_to(y.astype(jnp.result_type(y, self.dtype)), batch + self.event_shape)

    def _log_prob(self, transforms: list[Transform], y: Array, batch_rank: int) -> Array:
        if not transforms:
            each = self.base.log_prob(_snapped(y) if self._discrete else y)
            return sum_last(each, each.ndim - batch_rank)
        *earlier, last = transforms
        if isinstance(last, AbsTransform) and y.ndim == batch_rank:
            right, left = (self._log_prob(earlier, x, batch_rank) for x in (y, -y))
            left = jnp.where((y == 0) & self._discrete, -jnp.inf, left)
            neither = (y < 0) | ((left == -jnp.inf) & (right == -jnp.inf))
            return jnp.where(neither, -jnp.inf, jnp.logaddexp(left, jnp.where(neither, 0, right)))
        if not last._injective:
            raise self._lacks(f"log_prob, because {type(last).__name__} is not one-to-one")
        y, side = last._into_image(y)
        x = last.inverse(y)
        result = self._log_prob(earlier, x, batch_rank)
        outside = (sum_last(abs(side), side.ndim - batch_rank) > 0) | (result == -jnp.inf)
        stretch = 0 if self._discrete else log_det(last, x, batch_rank)
        return jnp.where(outside & ~jnp.isnan(result), -jnp.inf, result - stretch)

    def _below(self, transforms: list[Transform], y: Array, strictly: Array) -> Array:
        """The chance of a draw that is at most `y`, or strictly less, after these transforms."""
        if not transforms:
            if self._discrete:
                y = jnp.where(strictly, jnp.ceil(_snapped(y)) - 1, _snapped(y))
            return self.base.cdf(y)
        *earlier, last = transforms
        if isinstance(last, AbsTransform):
            within = self._below(earlier, y, strictly) - self._below(earlier, -y, ~strictly)
            return jnp.maximum(within, 0)
        if not last._injective:
            raise self._lacks(f"cdf, because {type(last).__name__} is not one-to-one")
        y, side = last._into_image(y)
        falls = _falls(last, jnp.ones_like(y))
        chance = self._below(earlier, last.inverse(y), strictly ^ falls)
        return jnp.where(
            (side == 0) | jnp.isnan(chance), jnp.where(falls, 1 - chance, chance), side > 0
        )


def _unchained(transforms: Sequence[Transform]) -> list[Transform]:
    nested = (_unchained(t.transforms) if type(t) is ChainTransform else [t] for t in transforms)
    return [t for part in nested for t in part]


def _falls(transform: Transform, ones: Array) -> Array:
    """Whether an elementwise transform is decreasing, from its slope at 1."""
    return lax.stop_gradient(jax.jvp(transform.forward, (ones,), (ones,))[1]) < 0


def _snapped(x: Array) -> Array:
    """The whole number that `x` would be but for the rounding of a transform and its inverse."""
    whole = jnp.round(x)
    return jnp.where(abs(x - whole) <= 16 * jnp.finfo(x.dtype).eps * (1 + abs(whole)), whole, x)


@register_kl(TransformedDistribution, TransformedDistribution)
def _kl(p: TransformedDistribution, q: TransformedDistribution) -> Array:
    """That of the bases, if both go through the same one-to-one map. Under `jit`, else NaN."""
    shape = joint_batch_shape(p, q)
    if len({jax.tree.structure(p.transforms), jax.tree.structure(q.transforms)}) > 1:
        raise unknown_pair(p, q, ", whose transforms differ")
    if not p._chain._injective:
        raise unknown_pair(p, q, ", whose transforms are not one-to-one")
    if p._joined_rank != q._joined_rank:
        raise unknown_pair(p, q, ", whose bases have different event shapes")
    same = jnp.ones(shape, bool)
    for first, second in zip(*map(jax.tree.leaves, (p.transforms, q.transforms)), strict=True):
        equal = jnp.equal(first, second)
        if not isinstance(equal, jax.core.Tracer) and not equal.all():
            raise unknown_pair(p, q, ", whose transforms have different parameters")
        batched = equal.shape[: len(shape)] == shape
        same &= equal.all(tuple(range(len(shape), equal.ndim)) if batched else None)
    return jnp.where(same, sum_last(kl_divergence(p.base, q.base), p._joined_rank), jnp.nan)
