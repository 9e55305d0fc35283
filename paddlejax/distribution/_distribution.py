"""The interface that every distribution has."""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from paddlejax._core.checks import working_dtype
from paddlejax.distribution._arguments import Numbers, SampleShape, Shape, as_shape, common_shape
from paddlejax.distribution._kl import kl_divergence
from paddlejax.distribution._pytree import Pytree, default


class Distribution(Pytree):
    """A batch of probability distributions, and a pytree.

    A subclass defines the members it has. Its attributes are the leaves, except those named in
    `static_fields`. Unless it says otherwise, its events are scalars and its batch shape is that
    of its leaves. Shapes that are stored, or passed to this constructor as in Paddle, are wrong
    once `vmap` has returned the distribution. Properties that read the leaves stay right.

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

    def __init__(self, batch_shape: Sequence[int] | None = None, event_shape: Sequence[int] = ()):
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
        """Draws of shape `shape + batch_shape + event_shape`, through which no gradient flows."""
        if type(self).rsample is Distribution.rsample:
            raise self._lacks("sample")
        return jax.lax.stop_gradient(self.rsample(key, shape))

    def rsample(self, key: Array, shape: SampleShape = ()) -> Array:
        """Like `sample`, but differentiable in the parameters."""
        raise self._lacks("rsample")

    def rsample_and_log_prob(self, key: Array, shape: SampleShape = ()) -> tuple[Array, Array]:
        """Draws and their log densities. Transforms are not inverted, so a `tanh` may saturate."""
        if self._discrete:
            raise self._lacks("rsample_and_log_prob, because its draws are discrete")
        x = self.rsample(key, shape)
        return x, self.log_prob(x)

    def log_prob(self, value: Numbers) -> Array:
        """The log density or log mass. It is `-inf` off the support."""
        raise self._lacks("log_prob")

    def prob(self, value: Numbers) -> Array:
        """The density or mass."""
        return jnp.exp(self.log_prob(value))

    def cdf(self, value: Numbers) -> Array:
        """The probability of a draw that is at most `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Numbers) -> Array:
        """The least point of the support at which `cdf` reaches `value`."""
        raise self._lacks("icdf")

    def entropy(self) -> Array:
        """The entropy in nats, of shape `batch_shape`."""
        raise self._lacks("entropy")

    def kl_divergence(self, other: "Distribution") -> Array:
        """`KL(self || other)`. See the function `kl_divergence`."""
        return kl_divergence(self, other)

    def _is_valid(self) -> Array:
        """For each member of the batch, whether its parameters meet their constraints."""
        return jnp.asarray(True)

    def _lacks(self, member: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {member}.")


D = TypeVar("D", bound=Distribution)


def expanded(distribution: D, batch_shape: Shape) -> D:
    """The distribution with its batch broadcast, in the leaves whose shapes begin with it."""
    old = tuple(distribution.batch_shape)
    if old == batch_shape:
        return distribution

    def expand(leaf: Any) -> Any:
        shape = np.shape(leaf)
        fits = shape[: len(old)] == old
        return jnp.broadcast_to(leaf, batch_shape + shape[len(old) :]) if fits else leaf

    return jax.tree.map(expand, distribution)


def value_batch_shape(distribution: Distribution, shape: Shape) -> Shape:
    """The shape of `log_prob` for a value of this shape, if the two fit together."""
    owner, event = type(distribution).__name__, distribution.event_shape
    batch = shape[: max(len(shape) - len(event), 0)]
    if shape and shape != batch + tuple(event):
        raise ValueError(f"{owner}: value must end in the event shape {event}, got shape {shape}.")
    return common_shape(owner, **{"the values": batch, "the batch": distribution.batch_shape})
