"""Transforms made of other transforms."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax._core.checks import check_count, is_integer
from paddlejax.distribution._arguments import Shape, sum_last
from paddlejax.distribution._indexing import BatchIndex
from paddlejax.distribution._transforms.base import Transform, applied, as_transforms


class ChainTransform(Transform):
    """A composition of transforms. By the chain rule, their log-determinants add.

    Args:
        transforms: A list, applied from first to last.

    >>> from paddlejax.distribution import AffineTransform, ExpTransform
    >>> float(ChainTransform([ExpTransform(), AffineTransform(1.0, 2.0)]).forward(0.0))
    3.0
    """

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = as_transforms(transforms)

    @property
    def domain_event_rank(self) -> int:
        rank = 0
        for t in reversed(self.transforms):
            rank = max(rank - t.codomain_event_rank, 0) + t.domain_event_rank
        return rank

    @property
    def codomain_event_rank(self) -> int:
        change = sum(t.codomain_event_rank - t.domain_event_rank for t in self.transforms)
        return self.domain_event_rank + change

    @property
    def _injective(self) -> bool:
        return all(t._injective for t in self.transforms)

    @property
    def _affine(self) -> bool:
        return all(t._affine for t in self.transforms)

    def _forward(self, x: Array) -> Array:
        return functools.reduce(lambda x, t: t.forward(x), self.transforms, x)

    def _inverse(self, y: Array) -> Array:
        for t in reversed(self.transforms):
            y = jax.tree.map(t.inverse, y)  # After AbsTransform it is a pair.
        return y

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        # A later transform may broadcast, and each copy of an entry then counts.
        x = jnp.broadcast_to(x, self.inverse_shape(self.forward_shape(x.shape)))
        batch_rank = x.ndim - self.domain_event_rank
        total = jnp.zeros(x.shape[:batch_rank], x.dtype)
        for t in self.transforms:
            total += log_det(t, x, batch_rank)
            x = t.forward(x)
        return total

    def _forward_shape(self, shape: Shape) -> Shape:
        return functools.reduce(lambda shape, t: t.forward_shape(shape), self.transforms, shape)

    def _inverse_shape(self, shape: Shape) -> Shape:
        return functools.reduce(
            lambda shape, t: t.inverse_shape(shape), self.transforms[::-1], shape
        )

    def _into_image(self, y: Array) -> tuple[Array, Array]:
        x = jnp.broadcast_to(y, self.forward_shape(self.inverse_shape(y.shape)))
        batch_rank = x.ndim - self.codomain_event_rank
        outside = jnp.zeros(x.shape[:batch_rank], bool)
        for t in reversed(self.transforms):
            x, side = t._into_image(x)
            outside |= sum_last(abs(side), side.ndim - batch_rank) > 0
            x = t.inverse(x)
        whole = jnp.expand_dims(outside, tuple(range(-self.codomain_event_rank, 0)))
        return jnp.where(whole, self.forward(lax.stop_gradient(x)), y), outside.astype(jnp.int32)

    def _map_ends(self, ends: Array) -> Array:
        return functools.reduce(lambda ends, t: t._map_ends(ends), self.transforms, ends)

    def _bound_to(self, shape: Shape) -> Self:
        bound = []
        for t in self.transforms:
            bound.append(t._bound_to(shape))
            shape = t.forward_shape(shape)
        return self._replace(transforms=bound)

    def _indexed(self, index: BatchIndex, rank: int) -> Self:
        chosen = []
        for t in self.transforms:
            chosen.append(t._indexed(index, rank))
            rank += t.codomain_event_rank - t.domain_event_rank
        return self._replace(transforms=chosen)


@applied.register
def _chained(second: Transform, first: Transform) -> ChainTransform:
    return ChainTransform([first, second])


class IndependentTransform(Transform):
    """`base`, on larger events. The Jacobian is block diagonal, so the log-determinants are summed.

    Args:
        base: The transform of each block.
        reinterpreted_batch_rank: How many more last axes count as part of the event.

    >>> from paddlejax.distribution import ExpTransform
    >>> float(IndependentTransform(ExpTransform(), 1).forward_log_det_jacobian([1.0, 2.0]))
    3.0
    """

    static_fields = ("reinterpreted_batch_rank",)

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        if not isinstance(base, Transform):
            raise TypeError(f"base must be a Transform, got {type(base).__name__}.")
        check_count("reinterpreted_batch_rank", reinterpreted_batch_rank, 0)
        self.base, self.reinterpreted_batch_rank = base, int(reinterpreted_batch_rank)

    @property
    def domain_event_rank(self) -> int:
        return self.base.domain_event_rank + self.reinterpreted_batch_rank

    @property
    def codomain_event_rank(self) -> int:
        return self.base.codomain_event_rank + self.reinterpreted_batch_rank

    @property
    def _injective(self) -> bool:
        return self.base._injective

    @property
    def _affine(self) -> bool:
        return self.base._affine

    def _forward(self, x: Array) -> Array:
        return self.base.forward(x)

    def _inverse(self, y: Array) -> Array:
        return self.base.inverse(y)

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        x = jnp.broadcast_to(x, self.inverse_shape(self.forward_shape(x.shape)))
        return log_det(self.base, x, x.ndim - self.domain_event_rank)

    def _forward_shape(self, shape: Shape) -> Shape:
        return self.base.forward_shape(shape)

    def _inverse_shape(self, shape: Shape) -> Shape:
        return self.base.inverse_shape(shape)

    def _into_image(self, y: Array) -> tuple[Array, Array]:
        y, side = self.base._into_image(y)
        return y, jnp.sign(sum_last(abs(side), self.reinterpreted_batch_rank))

    def _map_ends(self, ends: Array) -> Array:
        return self.base._map_ends(ends)

    def _bound_to(self, shape: Shape) -> Self:
        return self._replace(base=self.base._bound_to(shape))


class StackTransform(Transform):
    """Applies a different elementwise transform to each slice along an axis.

    Args:
        transforms: One elementwise transform for each slice.
        axis: The axis to slice. In a `TransformedDistribution` it counts the distribution's axes,
            not those of its draws.

    >>> from paddlejax.distribution import ExpTransform, SigmoidTransform
    >>> StackTransform([ExpTransform(), SigmoidTransform()]).forward([0.0, 0.0]).tolist()
    [1.0, 0.5]
    """

    static_fields = ("axis",)

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        self.transforms = as_transforms(transforms)
        if not self.transforms or any(t.domain_event_rank for t in self.transforms):
            raise ValueError(
                "transforms must hold at least one transform, each of them elementwise."
            )
        if not is_integer(axis):
            raise TypeError(f"axis must be an integer, got {axis!r}.")
        self.axis = int(axis)

    @property
    def _injective(self) -> bool:
        return all(t._injective for t in self.transforms)

    @property
    def _affine(self) -> bool:
        return all(t._affine for t in self.transforms)

    def _forward(self, x: Array) -> Array:
        return self._each(lambda t, part: t.forward(part), x)

    def _inverse(self, y: Array) -> Array:
        return self._each(lambda t, part: t.inverse(part), y)

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        return self._each(lambda t, part: log_det(t, part, part.ndim), x)

    def _forward_shape(self, shape: Shape) -> Shape:
        part, axis = self._sliced(shape)
        part = jnp.broadcast_shapes(*(t.forward_shape(part) for t in self.transforms))
        axis += len(part) + 1
        return *part[:axis], len(self.transforms), *part[axis:]

    _inverse_shape = _forward_shape

    def _into_image(self, y: Array) -> tuple[Array, Array]:
        return self._each(lambda t, part: t._into_image(part), y)

    def _map_ends(self, ends: Array) -> Array:
        return self._each(lambda t, part: t._map_ends(part), ends)

    def _bound_to(self, shape: Shape) -> Self:
        part, axis = self._sliced(shape)
        return self._replace(transforms=[t._bound_to(part) for t in self.transforms], axis=axis)

    def _indexed(self, index: BatchIndex, rank: int) -> Self:
        if self.axis % rank < len(index.batch_shape):
            raise NotImplementedError(
                "A batch that StackTransform slices cannot be indexed. Index the base instead."
            )
        return super()._indexed(index, rank - 1)

    def _sliced(self, shape: Shape) -> tuple[Shape, int]:
        """The shape of a slice, and the axis counted from the end."""
        if not -len(shape) <= self.axis < len(shape) or shape[self.axis] != len(self.transforms):
            raise ValueError(
                f"StackTransform needs {len(self.transforms)} slices along axis {self.axis}, "
                f"got shape {shape}."
            )
        axis = self.axis % len(shape)
        return shape[:axis] + shape[axis + 1 :], axis - len(shape)

    def _each(self, apply: Callable[[Transform, Array], Any], x: Array) -> Any:
        axis = self._sliced(x.shape)[1]
        parts = jnp.unstack(jnp.broadcast_to(x, self._forward_shape(x.shape)), axis=axis)
        results = [apply(t, part) for t, part in zip(self.transforms, parts, strict=True)]
        if len(set(map(jax.tree.structure, results))) > 1:
            raise NotImplementedError("Only some slices are one-to-one, so there is no inverse.")
        return jax.tree.map(lambda *pieces: jnp.stack(pieces, axis), *results)


def log_det(transform: Transform, x: Array, batch_rank: int) -> Array:
    """The forward log-determinant, summed down to the first `batch_rank` axes of `x`."""
    events = x.shape[: x.ndim - transform.domain_event_rank]
    each = jnp.broadcast_to(transform.forward_log_det_jacobian(x), events)
    return sum_last(each, len(events) - batch_rank)
