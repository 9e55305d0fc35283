"""Layers that join other layers."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike
from numpy.lib.array_utils import normalize_axis_index


class Sequential(nnx.List):
    """Layers called in turn. Their keys start with their position, as in `0.weight`."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        for position, layer in enumerate(layers):
            if not callable(layer):
                raise TypeError(f"Sequential takes layers, but argument {position} is {layer!r}.")
        super().__init__(layers)

    def __call__(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x


class Flatten(nnx.Module):
    """Merge the axes from `start_axis` to `stop_axis`, both included."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def __call__(self, x: ArrayLike) -> jax.Array:
        x = jnp.asarray(x)
        start = normalize_axis_index(self.start_axis, x.ndim, "start_axis")
        stop = normalize_axis_index(self.stop_axis, x.ndim, "stop_axis") + 1
        if start >= stop:
            raise ValueError(f"start_axis lies after stop_axis for shape {x.shape}.")
        return x.reshape(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])
