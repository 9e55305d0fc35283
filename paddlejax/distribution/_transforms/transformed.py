"""The distribution of a transformed draw."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from paddlejax._core.checks import is_inexact, working_dtype
from paddlejax.distribution._arguments import Numbers, SampleShape, Shape, as_numbers, sum_last
from paddlejax.distribution._distribution import (
    Distribution,
    at_values,
    expanded,
    joint_batch_shape,
    kl_divergence,
    register_kl,
    unknown_pair,
    value_batch_shape,
)
from paddlejax.distribution._ends import held_inside
from paddlejax.distribution._independent import Independent
from paddlejax.distribution._indexing import BatchIndex
from paddlejax.distribution._special.exact import capped, finite_or_zero
from paddlejax.distribution._transforms.base import Transform, applied, as_transforms
from paddlejax.distribution._transforms.composite import ChainTransform, log_det
from paddlejax.distribution._transforms.elementwise import AbsTransform
from paddlejax.distribution._transforms.tails import CDF, LOG_CDF, Tail, pushed_tail


def _at_values(member: Callable[[Any, Numbers], Array]) -> Callable[[Any, Numbers], Array]:
    """Let a member take values and parameters however each is sharded."""

    @functools.wraps(member)
    def anywhere(self: Distribution, value: Numbers) -> Array:
        y = jnp.asarray(as_numbers("value", value))
        return at_values(member, self, y)

    return anywhere


class TransformedDistribution(Distribution):
    """The distribution of `y = f(x)` for `x` drawn from `base`: its pushforward under `f`.

    The density follows from the change-of-variables formula:

        ln p(y) = ln base(x) - ln |det ∂y/∂x|,  x = f⁻¹(y)

    `AbsTransform` sums the densities at `y` and `-y`. A discrete base keeps its masses, with no
    Jacobian. `cdf`, `survival` and `icdf` need scalar events. The moments, mode and entropy need
    affine transforms.

    Args:
        base: The distribution of `x`.
        transforms: The parts of `f`, from first to last. Their parameters and the base are
            broadcast against each other, so the members of the batch stay independent.

    >>> from paddlejax.distribution import Normal, TanhTransform
    >>> squashed = TransformedDistribution(Normal(0.0, 1.0), [TanhTransform()])
    >>> jax.jit(squashed.log_prob)([0.5, 2.0])
    Array([-0.78212..., -inf], dtype=float32)
    """

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(f"base must be a Distribution, got {type(base).__name__}.")
        chain = ChainTransform(_unchained(as_transforms(transforms)))
        event = tuple(base.event_shape)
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
    def dtype(self) -> np.dtype:
        return working_dtype(jnp.result_type(self.base.dtype, *jax.tree.leaves(self.transforms)))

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
        return self._affine_chain("mode").forward(_unmarked(self.base.mode))

    def entropy(self) -> Array:
        """The base's entropy, plus the constant `ln |det ∂y/∂x|` if the base is continuous."""
        if self._discrete:
            self._one_to_one_chain("entropy")
            return self._checked(sum_last(self.base.entropy(), self._joined_rank))
        chain, entropy = self._affine_chain("entropy"), self.base.entropy()
        stretch = log_det(chain, jnp.zeros(self._base_shape, self.dtype), len(self.batch_shape))
        return sum_last(entropy, self._joined_rank) + stretch

    def sample(self, key: Array, shape: SampleShape = ()) -> Array:
        return lax.stop_gradient(self._pushed(_unmarked(self.base.sample(key, shape))))

    def rsample(self, key: Array, shape: SampleShape = ()) -> Array:
        return self._pushed(self.base.rsample(key, shape))

    def rsample_and_log_prob(self, key: Array, shape: SampleShape = ()) -> tuple[Array, Array]:
        if not self._chain._injective:
            return super().rsample_and_log_prob(key, shape)
        x, log_prob = self.base.rsample_and_log_prob(key, shape)
        log_prob = sum_last(log_prob, self._joined_rank)
        return self._pushed(x), log_prob - log_det(self._chain, x, log_prob.ndim)

    def enumerate_support(self, expand: bool = True) -> Array:
        """The images of the base's values. Parameters of the transforms keep the batch expanded."""
        chain = self._one_to_one_chain("enumerate_support")
        elementwise = all(t._rises for t in self.transforms)
        base = Independent(self.base, self._joined_rank)
        return chain.forward(base.enumerate_support(expand or not elementwise))

    @_at_values
    def log_prob(self, value: Numbers) -> Array:
        y = self._read(value)
        batch_rank = y.ndim - len(self.event_shape)
        if not self._discrete:
            return self._log_prob(self.transforms, y, batch_rank)
        count, exact = self._nearest_count(y, "log_prob")
        log_mass = sum_last(self.base.log_prob(count), self._joined_rank)
        missed = sum_last(~exact & ~jnp.isnan(y), len(self.event_shape)) > 0
        return self._checked(jnp.where(missed, -jnp.inf, log_mass))

    @_at_values
    def cdf(self, value: Numbers) -> Array:
        return self._tail(CDF, value)

    @_at_values
    def log_cdf(self, value: Numbers) -> Array:
        return self._tail(LOG_CDF, value)

    @_at_values
    def survival(self, value: Numbers) -> Array:
        return self._tail(CDF.other(), value)

    @_at_values
    def log_survival(self, value: Numbers) -> Array:
        return self._tail(LOG_CDF.other(), value)

    @_at_values
    def icdf(self, value: Numbers) -> Array:
        if self.event_shape:
            raise self._lacks("icdf, because its events are not scalars")
        chain, level = self._one_to_one_chain("icdf"), self._read(value)
        # Counted from the other end, a step of a discrete cdf belongs to the next count.
        nudge = 16 * float(jnp.finfo(level.dtype).eps) * self._discrete
        mirrored = capped((1 - level) * (1 + nudge), 1)
        x = _unmarked(self.base.icdf(jnp.where(self._falls(chain), mirrored, level)))
        return jnp.where((level >= 0) & (level <= 1), chain.forward(x), jnp.nan)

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

    def _pushed(self, x: Array) -> Array:
        """The image of draws. One that rounds onto an edge of the support is held just inside."""
        y = self._chain.forward(x)
        return y if self._discrete else held_inside(y, self._inner_ends())

    def _inner_ends(self) -> Array:
        return lax.stop_gradient(self._chain)._map_ends(self.base._inner_ends())

    def _affine_chain(self, member: str) -> ChainTransform:
        if not self._chain._affine:
            raise self._lacks(f"{member} in closed form, because its transforms are not affine")
        return self._chain

    def _one_to_one_chain(self, member: str) -> ChainTransform:
        if not self._chain._injective:
            raise self._lacks(f"{member}, because its transforms are not one-to-one")
        return self._chain

    def _checked(self, result: Array) -> Array:
        """NaN where a transform's parameters are invalid, for a result that does not read them."""
        probe = self._chain.forward(jnp.full(self._base_shape, 0.5, self.dtype))
        return jnp.where(sum_last(jnp.isnan(probe), len(self.event_shape)) > 0, jnp.nan, result)

    def _falls(self, transform: Transform) -> Array:
        """Whether an elementwise transform is decreasing, from the slope of each part at 1."""
        ones, falls = jnp.ones(self._base_shape, self.dtype), jnp.asarray(False)
        for part in _unchained([transform]):
            falls ^= lax.stop_gradient(jax.jvp(part.forward, (ones,), (ones,))[1]) < 0
        return falls

    def _nearest_count(self, y: Array, member: str) -> tuple[Array, Array]:
        """The whole number nearest to the inverse, and whether it maps to `y` but for rounding."""
        chain = lax.stop_gradient(self._one_to_one_chain(member))
        count = jnp.round(chain.inverse(lax.stop_gradient(y)))
        image = chain.forward(count)
        size = abs(y) + finite_or_zero(abs(chain.forward(count + 1) - image))
        return count, abs(image - y) <= 8 * jnp.finfo(y.dtype).eps * size

    def _read(self, value: Numbers) -> Array:
        y = jnp.asarray(as_numbers("value", value))
        batch = value_batch_shape(self, y.shape)
        return jnp.broadcast_to(y.astype(jnp.result_type(y, self.dtype)), batch + self.event_shape)

    def _log_prob(self, transforms: list[Transform], y: Array, batch_rank: int) -> Array:
        if not transforms:
            each = self.base.log_prob(y)
            return sum_last(each, each.ndim - batch_rank)
        *earlier, last = transforms
        if isinstance(last, AbsTransform) and y.ndim == batch_rank:
            right, left = (self._log_prob(earlier, x, batch_rank) for x in (y, -y))
            neither = (y < 0) | ((left == -jnp.inf) & (right == -jnp.inf))
            return jnp.where(neither, -jnp.inf, jnp.logaddexp(left, jnp.where(neither, 0, right)))
        if not last._injective:
            raise self._lacks(f"log_prob, because {type(last).__name__} is not one-to-one")
        y, side = last._into_image(y)
        x = last.inverse(y)
        result = self._log_prob(earlier, x, batch_rank)
        outside = (sum_last(abs(side), side.ndim - batch_rank) > 0) | (result == -jnp.inf)
        stretch = log_det(last, x, batch_rank)
        return jnp.where(outside & ~jnp.isnan(result), -jnp.inf, result - stretch)

    def _tail(self, tail: Tail, value: Numbers) -> Array:
        if self.event_shape:
            raise self._lacks(f"{tail.member}, because its events are not scalars")
        y = self._read(value)
        for part in self.transforms:
            if not (part._injective or isinstance(part, AbsTransform)):
                raise self._lacks(f"{tail.member}, because {type(part).__name__} is not one-to-one")
        between = pushed_tail(self.base, self.transforms, y, self._falls)(tail)
        if not self._discrete:
            return between
        (count, exact), falls = self._nearest_count(y, tail.member), self._falls(self._chain)
        at_count = jnp.where(
            falls, tail.other().of(self.base, count - 1), tail.of(self.base, count)
        )
        return jnp.where(exact, at_count, between)

    def _indexed(self, index: BatchIndex) -> Self:
        chain = self._chain._indexed(index, len(self._base_shape))
        return self._replace(base=self.base._indexed(index), transforms=chain.transforms)


@applied.register
def _pushed_forward(base: Distribution, transform: Transform) -> TransformedDistribution:
    return TransformedDistribution(base, [transform])


def _unchained(transforms: Sequence[Transform]) -> list[Transform]:
    nested = (_unchained(t.transforms) if type(t) is ChainTransform else [t] for t in transforms)
    return [t for part in nested for t in part]


def _unmarked(x: Array) -> Array:
    """NaN for the -1 that marks an invalid integer result, which a transform would disguise."""
    return x if is_inexact(x) else jnp.where(x == -1, jnp.nan, x)


@register_kl(TransformedDistribution, TransformedDistribution)
def _kl(p: TransformedDistribution, q: TransformedDistribution) -> Array:
    """`KL(f(p) || f(q)) = KL(p || q)`, since the divergence is invariant under a bijection `f`.

    Transforms whose parameters differ raise an error, or give NaN if they are traced.
    """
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
    kl = sum_last(kl_divergence(p.base, q.base), p._joined_rank)
    return p._checked(jnp.where(same, kl, jnp.nan)).astype(jnp.result_type(p.dtype, q.dtype))
