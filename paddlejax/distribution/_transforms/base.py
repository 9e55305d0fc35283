"""The interface that every transform has."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from paddlejax._core.checks import is_inexact, working_dtype
from paddlejax.distribution._arguments import Numbers, Shape, as_numbers, as_shape, sum_last
from paddlejax.distribution._ends import inward, unbounded
from paddlejax.distribution._indexing import BatchIndex
from paddlejax.distribution._pytree import Pytree


class Transform(Pytree):
    """A bijector: a map with an inverse and the log-determinant of its Jacobian, and a pytree.

    As in Paddle, a subclass defines `_forward`, `_inverse`, and `_forward_log_det_jacobian` or
    `_inverse_log_det_jacobian`. The other follows from the inverse function theorem:

        ln |det ∂x/∂y| = -ln |det ∂y/∂x|

    One that acts on whole vectors sets `domain_event_rank` and `codomain_event_rank`. A value whose
    inverse is NaN counts as outside the image.

    >>> class Double(Transform):
    ...     def _forward(self, x):
    ...         return 2 * x
    ...
    ...     def _inverse(self, y):
    ...         return y / 2
    ...
    ...     def _forward_log_det_jacobian(self, x):
    ...         return jnp.full_like(x, np.log(2))
    >>> print(f"{Double().inverse(6.0)} {Double().inverse_log_det_jacobian(6.0):.4f}")
    3.0 -0.6931
    """

    @property
    def domain_event_rank(self) -> int:
        """How many last axes of the input it treats as one."""
        return 0

    @property
    def codomain_event_rank(self) -> int:
        """How many last axes of the output it treats as one."""
        return self.domain_event_rank

    def __call__(self, input: Any) -> Any:
        """Transform an array or a distribution. `first(second)` chains the two in that order."""
        return applied(input, self)

    def forward(self, x: Numbers) -> Array:
        """The image `y` of `x`."""
        return self._forward(self._read("x", x, self.domain_event_rank))

    def inverse(self, y: Numbers) -> Array:
        """The `x` that maps to `y`."""
        return self._inverse(self._read("y", y, self.codomain_event_rank))

    def forward_log_det_jacobian(self, x: Numbers) -> Array:
        """`ln |det ∂y/∂x|`, with one value for each event of `x`."""
        if not self._injective:
            raise NotImplementedError(
                f"{type(self).__name__} is not one-to-one, so it has no forward log-determinant."
            )
        return self._forward_log_det_jacobian(self._read("x", x, self.domain_event_rank))

    def inverse_log_det_jacobian(self, y: Numbers) -> Array:
        """`ln |det ∂x/∂y|`, with one value for each event of `y`."""
        return self._inverse_log_det_jacobian(self._read("y", y, self.codomain_event_rank))

    def forward_shape(self, shape: Sequence[int]) -> Shape:
        """The shape of `forward`'s result, for an input of this shape."""
        return self._forward_shape(self._checked(as_shape("shape", shape), self.domain_event_rank))

    def inverse_shape(self, shape: Sequence[int]) -> Shape:
        """The shape of `inverse`'s result, for an input of this shape."""
        return self._inverse_shape(
            self._checked(as_shape("shape", shape), self.codomain_event_rank)
        )

    def _forward(self, x: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} defines no _forward.")

    def _inverse(self, y: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} defines no _inverse.")

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        names = "inverse_log_det_jacobian", "_inverse_log_det_jacobian"
        if all(getattr(type(self), name) is getattr(Transform, name) for name in names):
            raise NotImplementedError(
                f"{type(self).__name__} defines no _forward_log_det_jacobian."
            )
        return -self.inverse_log_det_jacobian(self.forward(x))

    def _inverse_log_det_jacobian(self, y: Array) -> Array:
        return -self.forward_log_det_jacobian(self.inverse(y))

    def _forward_shape(self, shape: Shape) -> Shape:
        return self._traced_shape(self.forward, shape)

    def _inverse_shape(self, shape: Shape) -> Shape:
        return self._traced_shape(self.inverse, shape)

    def _traced_shape(self, direction: Callable[[Array], Array], shape: Shape) -> Shape:
        if not self.domain_event_rank and not any(map(np.ndim, jax.tree.leaves(self))):
            return shape
        return jax.eval_shape(direction, jax.ShapeDtypeStruct(shape, np.float32)).shape

    # What TransformedDistribution needs to know.

    _rises = False  # Whether it is known to be increasing, whatever its parameters.

    @property
    def _injective(self) -> bool:
        return True

    @property
    def _affine(self) -> bool:
        """Whether it only shifts, scales and moves entries."""
        return False

    def _into_image(self, y: Array) -> tuple[Array, Array]:
        """`y` with a harmless value in each event that no `x` maps to, and where those were.

        That is -1 for an event below the image, 1 for one above or beside it, and else 0.
        """
        if self._affine:
            return y, jnp.zeros(y.shape[: y.ndim - self.codomain_event_rank], jnp.int32)
        x = lax.stop_gradient(self.inverse(y))
        lost = sum_last(jnp.isnan(x), self.domain_event_rank) > 0
        outside = lost & (sum_last(jnp.isnan(y), self.codomain_event_rank) == 0)
        inner = lax.stop_gradient(self.forward(jnp.full_like(x, 0.5)))
        whole = jnp.expand_dims(outside, tuple(range(-self.codomain_event_rank, 0)))
        direction = 1 if self.codomain_event_rank else jnp.where(y < inner, -1, 1)
        return jnp.where(whole, inner, y), outside * direction

    def _map_ends(self, ends: Array) -> Array:
        """The inner ends of the output, from those of the input."""
        if self._affine:
            return inward(self.forward(ends))
        return unbounded(self.forward_shape(ends.shape[1:]), ends.dtype)

    def _bound_to(self, shape: Shape) -> Self:
        """For inputs that end in `shape`: parameters broadcast, and axes counted from the end."""
        return self

    def _indexed(self, index: BatchIndex, rank: int) -> Self:
        """For the chosen members of a batch of inputs that have `rank` axes in all."""

        def select(part: Any) -> Any:
            if isinstance(part, Transform):
                return part._indexed(index, rank)
            return index.of_trailing(part, rank)

        return jax.tree.map(
            select, self, is_leaf=lambda part: part is not self and isinstance(part, Transform)
        )

    def _read(self, name: str, value: Numbers, rank: int) -> Array:
        array = jnp.asarray(as_numbers(name, value))
        self._checked(array.shape, rank)
        floats = [leaf for leaf in jax.tree.leaves(self) if is_inexact(leaf)]
        return array.astype(working_dtype(jnp.result_type(array, *floats, float)))

    def _checked(self, shape: Shape, rank: int) -> Shape:
        if len(shape) < rank:
            raise ValueError(
                f"{type(self).__name__} needs at least {rank} axes, got shape {shape}."
            )
        return shape


@functools.singledispatch
def applied(input: Any, transform: Transform) -> Any:
    """`transform(input)`. `composite` and `transformed` add the inputs that are not arrays."""
    return transform.forward(input)


def as_transforms(transforms: Sequence[Transform]) -> list[Transform]:
    if not isinstance(transforms, Sequence) or not all(
        isinstance(t, Transform) for t in transforms
    ):
        raise TypeError(f"transforms must be a list of Transform objects, got {transforms!r:.80}.")
    return list(transforms)
