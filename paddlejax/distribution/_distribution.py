"""The interface that every distribution has, and the double dispatch of its KL divergence."""

import functools
import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from paddlejax._core.checks import working_dtype
from paddlejax.distribution._arguments import Numbers, SampleShape, Shape, as_shape, common_shape
from paddlejax.distribution._ends import unbounded
from paddlejax.distribution._indexing import BatchIndex
from paddlejax.distribution._pytree import Pytree, default
from paddlejax.distribution._sharding import on_any_mesh
from paddlejax.distribution._special.logs import log

Rule = TypeVar("Rule", bound=Callable[[Any, Any], Array])
_KL_RULES: dict[tuple[type, type], Callable[[Any, Any], Array]] = {}
# Kept apart, since these load late and must not replace a rule that a user has registered.
BUILT_IN_KL: dict[tuple[type, type], Callable[[Any, Any], Array]] = {}


class Distribution(Pytree):
    """A batch of probability distributions, and a pytree.

    A subclass defines the members it has. Its attributes are the leaves, except those named in
    `static_fields`. Shapes that are stored, or passed to this constructor as in Paddle, are wrong
    once `vmap` has returned the distribution. Properties that read the leaves stay right.

    Args:
        batch_shape: The shape of the batch. By default, the leaves' broadcast shape less the event
            axes.
        event_shape: The shape of one draw. By default, a scalar.

    >>> class Point(Distribution):
    ...     def __init__(self, value):
    ...         self.value = value
    ...
    ...     def rsample(self, key, shape=()):
    ...         return jnp.broadcast_to(self.value, (*shape, *self.batch_shape))
    >>> points = jax.vmap(Point)(jnp.array([1.0, 2.0]))
    >>> points.batch_shape, points.sample(jax.random.key(0)).tolist()
    ((2,), [1.0, 2.0])
    """

    static_fields: ClassVar[tuple[str, ...]] = (
        "name",
        "_fixed_batch_shape",
        "_fixed_event_shape",
        "batch_shape",
        "event_shape",
        "dtype",
    )
    _fixed_batch_shape: Shape | None = None
    _fixed_event_shape: Shape = ()
    _discrete = False

    def __init__(
        self, batch_shape: Sequence[int] | None = None, event_shape: Sequence[int] = ()
    ) -> None:
        if batch_shape is not None:
            self._fixed_batch_shape = as_shape("batch_shape", batch_shape)
        if len(event_shape):
            self._fixed_event_shape = as_shape("event_shape", event_shape)

    @default
    def batch_shape(self) -> Shape:
        """The shape of the batch of independent distributions."""
        if self._fixed_batch_shape is not None:
            return self._fixed_batch_shape
        shape = jnp.broadcast_shapes(*map(np.shape, jax.tree.leaves(self)))
        return shape[: len(shape) - len(self.event_shape)]

    @default
    def event_shape(self) -> Shape:
        """The shape of one draw from one of them."""
        return self._fixed_event_shape

    @default
    def dtype(self) -> np.dtype:
        """The float type of its results."""
        return working_dtype(jnp.result_type(*jax.tree.leaves(self), float))

    @default
    def mean(self) -> Array:
        """The mean, of shape `batch_shape + event_shape`."""
        raise self._lacks("mean")

    @default
    def variance(self) -> Array:
        """The variance of each entry of a draw."""
        raise self._lacks("variance")

    @default
    def stddev(self) -> Array:
        """The square root of `variance`."""
        return jnp.sqrt(self.variance)

    @default
    def mode(self) -> Array:
        """A likeliest value, or NaN where the density is unbounded in several places."""
        raise self._lacks("mode")

    def sample(self, key: Array, shape: SampleShape = ()) -> Array:
        """Draws through which no gradient flows.

        Args:
            key: A JAX random key.
            shape: How many independent draws to make from each member of the batch.

        Returns:
            An array of shape `shape + batch_shape + event_shape`.
        """
        if type(self).rsample is Distribution.rsample:
            raise self._lacks("sample")
        return jax.lax.stop_gradient(self.rsample(key, shape))

    def rsample(self, key: Array, shape: SampleShape = ()) -> Array:
        """Like `sample`, but reparameterised, so differentiable in the parameters."""
        raise self._lacks("rsample")

    def rsample_and_log_prob(self, key: Array, shape: SampleShape = ()) -> tuple[Array, Array]:
        """Draws and their log densities.

        The density is that of the draw before it was rounded. So it is right where `log_prob` of
        the result is not: for a scale below the spacing of floats, or a `tanh` that saturates.
        """
        if self._discrete:
            raise self._lacks("rsample_and_log_prob, because its draws are discrete")
        x = self.rsample(key, shape)
        return x, self.log_prob(x)

    def sample_and_log_prob(self, key: Array, shape: SampleShape = ()) -> tuple[Array, Array]:
        """The draws of `sample`, and their log densities or log masses.

        No gradient flows through the draws. That of the second result is the score, `∇ ln p(x)` at
        a fixed `x`, which REINFORCE needs. For the pathwise gradient, use `rsample_and_log_prob`.
        """
        x = self.sample(key, shape)
        return x, self.log_prob(x)

    def enumerate_support(self, expand: bool = True) -> Array:
        """Every value of a finite support, along a new first axis.

        Args:
            expand: Whether to repeat the values over the batch, or leave its axes of length 1.

        Returns:
            An array of shape `(count,) + batch_shape + event_shape`.
        """
        values, batch = self._support_values(), tuple(self.batch_shape)
        values = jnp.expand_dims(values, range(1, 1 + len(batch)))
        whole = (len(values), *batch, *self.event_shape)
        return jnp.broadcast_to(values, whole) if expand else values

    def log_prob(self, value: Numbers) -> Array:
        """The log density or log mass. It is `-inf` off the support.

        Args:
            value: `[..., *event_shape]`, whose leading axes broadcast against the batch.

        Returns:
            One number for each event, in that broadcast shape.
        """
        raise self._lacks("log_prob")

    def prob(self, value: Numbers) -> Array:
        """The density or mass."""
        return jnp.exp(self.log_prob(value))

    def cdf(self, value: Numbers) -> Array:
        """The probability of a draw that is at most `value`."""
        raise self._lacks("cdf")

    def log_cdf(self, value: Numbers) -> Array:
        """The logarithm of `cdf`. A built-in family's is right where `cdf` underflows."""
        return log(self.cdf(value))

    def survival(self, value: Numbers) -> Array:
        """The probability of a draw above `value`: `1 - cdf`, with the digits of the upper tail."""
        return 1 - self.cdf(value)

    def log_survival(self, value: Numbers) -> Array:
        """The logarithm of `survival`. A built-in family's is right where that underflows."""
        return log(self.survival(value))

    def icdf(self, value: Numbers) -> Array:
        """The quantile function: the least point of the support at which `cdf` reaches `value`."""
        raise self._lacks("icdf")

    def entropy(self) -> Array:
        """The entropy in nats, of shape `batch_shape`."""
        raise self._lacks("entropy")

    def kl_divergence(self, other: "Distribution") -> Array:
        """`KL(self || other)`. See the function `kl_divergence`."""
        return kl_divergence(self, other)

    def __getitem__(self, index: Any) -> Self:
        """The members of the batch that `index` selects, by NumPy's rules."""
        return self._indexed(BatchIndex(index, tuple(self.batch_shape)))

    # Indexing alone would make Python, and every library that asks it, see a sequence.
    __iter__ = None

    def _indexed(self, index: BatchIndex) -> Self:
        """`index` of the leaves. It may stand for the first axes only of this batch."""

        def select(part: Any) -> Any:
            if isinstance(part, Distribution):
                return part._indexed(index)
            if np.ndim(part) <= len(self.batch_shape) * (not self.event_shape):
                return index.of_trailing(part, len(self.batch_shape))
            if not index.fits(part):
                raise self._lacks(
                    f"indexing, because a leaf of shape {np.shape(part)} does not begin with the "
                    f"batch shape {index.batch_shape}"
                )
            return index(part)

        result = jax.tree.map(
            select, self, is_leaf=lambda part: part is not self and isinstance(part, Distribution)
        )
        if self._fixed_batch_shape is not None:
            result._fixed_batch_shape = index.shape_of(self._fixed_batch_shape)
        if "batch_shape" in vars(self):
            vars(result)["batch_shape"] = index.shape_of(tuple(self.batch_shape))
        return result

    def _support_values(self) -> Array:
        """The values of a finite support, `[count, *event_shape]`."""
        raise self._lacks("enumerate_support")

    def _is_valid(self) -> Array:
        """For each member of the batch, whether its parameters meet their constraints."""
        return jnp.asarray(True)

    def _inner_ends(self) -> Array:
        """For each entry of a draw, the least and the greatest float that is safe to score."""
        return unbounded((*self.batch_shape, *self.event_shape), self.dtype)

    def _lacks(self, member: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {member}.")


D = TypeVar("D", bound=Distribution)


@functools.singledispatch
def expanded(distribution: Any, batch_shape: Shape) -> Any:
    """The distribution with its batch broadcast, in the leaves whose shapes begin with it."""
    old = tuple(distribution.batch_shape)
    if old == batch_shape:
        return distribution

    def expand(leaf: Any) -> Any:
        shape = np.shape(leaf)
        fits = shape[: len(old)] == old
        return jnp.broadcast_to(leaf, batch_shape + shape[len(old) :]) if fits else leaf

    return jax.tree.map(expand, distribution)


def check_enumerable(distribution: Distribution, count: int) -> None:
    if count * math.prod(distribution.event_shape) > 2**24:
        raise ValueError(
            f"{type(distribution).__name__}: enumerate_support lists at most 2**24 numbers, and "
            "this support has more."
        )


def value_batch_shape(distribution: Distribution, shape: Shape) -> Shape:
    """The shape of `log_prob` for a value of this shape, if the two fit together."""
    owner, event = type(distribution).__name__, distribution.event_shape
    batch = shape[: max(len(shape) - len(event), 0)]
    if shape and shape != batch + tuple(event):
        raise ValueError(f"{owner}: value must end in the event shape {event}, got shape {shape}.")
    return common_shape(owner, **{"the values": batch, "the batch": distribution.batch_shape})


def at_values(member: Callable[[D, Array], Array], distribution: D, value: Array) -> Array:
    """`member(distribution, value)`, sharded as the batch and the values are."""
    rank = len(value_batch_shape(distribution, value.shape))
    return on_any_mesh(
        member,
        (distribution, rank - len(distribution.batch_shape)),
        (value, rank + len(distribution.event_shape) - value.ndim),
    )


def register_kl(cls_p: type, cls_q: type) -> Callable[[Rule], Rule]:
    """A decorator that makes `function(p, q)` the KL divergence between two classes.

    It serves their subclasses too, unless a more specific pair is registered.

    Args:
        cls_p: The class of `p`, a subclass of `Distribution`.
        cls_q: The class of `q`.

    Returns:
        A decorator that registers a function and returns it unchanged.

    >>> from paddlejax.distribution import Distribution, Poisson
    >>> class Always(Distribution):
    ...     def __init__(self, count):
    ...         self.count = count
    >>> @register_kl(Always, Poisson)
    ... def surprise(p, q):
    ...     return -q.log_prob(p.count)
    >>> print(f"{kl_divergence(Always(0), Poisson(2.5)):.4f}")
    2.5000
    """
    for name, cls in [("cls_p", cls_p), ("cls_q", cls_q)]:
        if not (isinstance(cls, type) and issubclass(cls, Distribution)):
            raise TypeError(f"{name} must be a subclass of Distribution, got {cls!r}.")

    def register(rule: Rule) -> Rule:
        _KL_RULES[cls_p, cls_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Array:
    """The Kullback-Leibler divergence `KL(p || q) = E[ln p(x) - ln q(x)]`, for `x` drawn from `p`.

    The most specific registered pair of classes decides. Of two equally specific pairs, the one
    nearer to `p`'s class does. With none, it raises a `NotImplementedError` that shows how to
    estimate the divergence.

    Args:
        p: The distribution that the expectation is over.
        q: One with the same event shape.

    Returns:
        The divergence in nats, with the two batch shapes broadcast.

    >>> from paddlejax.distribution import Normal
    >>> print(f"{kl_divergence(Normal(0, 1), Normal(0, 1 + 2**-20)):.4e}")
    9.0949e-13
    """
    for name, argument in [("p", p), ("q", q)]:
        if not isinstance(argument, Distribution):
            raise TypeError(f"{name} must be a Distribution, got {type(argument).__name__}.")
    if type(p) is not type(q):
        importlib.import_module("paddlejax.distribution._cross_kl")
    for cls_p in type(p).__mro__:
        for cls_q in type(q).__mro__:
            if rule := _KL_RULES.get((cls_p, cls_q)) or BUILT_IN_KL.get((cls_p, cls_q)):
                return rule(p, q)
    raise unknown_pair(p, q)


def unknown_pair(p: Distribution, q: Distribution, reason: str = "") -> NotImplementedError:
    first, second = type(p).__name__, type(q).__name__
    return NotImplementedError(
        f"No KL divergence is known from {first} to {second}{reason}. "
        f"To add one, decorate a function of (p, q) with @register_kl({first}, {second}). "
        "Or estimate it by Monte Carlo:\n"
        "    x, log_p = p.sample_and_log_prob(key, (10_000,))\n"
        "    kl = (log_p - q.log_prob(x)).mean(0)\n"
        "For its gradient, draw with rsample_and_log_prob, if p has that."
    )


def joint_batch_shape(p: Distribution, q: Distribution) -> Shape:
    """The shape of `KL(p || q)`, if they fit together."""
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"A KL divergence needs equal event shapes, got {p.event_shape} and {q.event_shape}."
        )
    return common_shape("kl_divergence", p=p.batch_shape, q=q.batch_shape)
