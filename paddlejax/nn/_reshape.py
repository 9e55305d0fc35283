"""Layers that change no value."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from numpy.lib.array_utils import normalize_axis_index

from paddlejax.nn._layer import Layer


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for another layer.

    >>> Identity(64, bias_attr=False)("anything")
    'anything'
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Layer):
    """Merge the axes from `start_axis` to `stop_axis`, both included.

    >>> Flatten()(jnp.ones((2, 3, 4))).shape
    (2, 12)
    """

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, x: ArrayLike) -> jax.Array:
        x = jnp.asarray(x)
        start = normalize_axis_index(self.start_axis, x.ndim, "start_axis")
        stop = normalize_axis_index(self.stop_axis, x.ndim, "stop_axis") + 1
        if start >= stop:
            raise ValueError(f"start_axis lies after stop_axis for shape {x.shape}.")
        return x.reshape(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])


class Unflatten(Layer):
    """Split an axis into several. One size of `shape` may be -1.

    >>> Unflatten(1, (2, -1))(jnp.ones((1, 6))).shape
    (1, 2, 3)
    """

    def __init__(self, axis: int, shape: Sequence[int], name: str | None = None) -> None:
        self.axis, self.shape = axis, tuple(shape)

    def forward(self, input: ArrayLike) -> jax.Array:
        x = jnp.asarray(input)
        axis = normalize_axis_index(self.axis, x.ndim, "axis")
        known = math.prod(size for size in self.shape if size != -1)
        sizes = (x.shape[axis] // known if size == -1 else size for size in self.shape)
        return x.reshape(*x.shape[:axis], *sizes, *x.shape[axis + 1 :])
