"""A matmul or a convolution with a weight, as plain matrix products `inputs @ matrix`."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from paddlejax.asp._traced.views import Joined, View, views_in


class Product(NamedTuple):
    """One whose `matrix[k, n]` is `leaf.flat[base + rows[k] + columns[n]]`."""

    path: str
    base: int
    rows: np.ndarray
    columns: np.ndarray
    channels: np.ndarray  # Those of `rows` along which runs lie: a convolution's input channels.
    inputs: Callable[[], jax.Array]  # `[..., rows]`, where the program is run.

    @property
    def key(self) -> tuple[Any, ...]:
        return self.path, self.base, self.rows.tobytes(), self.columns.tobytes()

    def axes(self, shape: Sequence[int]) -> tuple[int, int] | None:
        """The leaf's input and output axes, counted from the end, if it has such.

        Of several that are summed over, the input axis is the one that the sum steps along first.
        """

        def moving(offsets: np.ndarray) -> list[int]:
            places = np.array(np.unravel_index(self.base + offsets, shape))
            moved = places != places[:, :1]
            order = np.argsort(moved.argmax(1), kind="stable")
            return [int(axis) - len(shape) for axis in order if moved[axis].any()]

        summed, outputs = moving(self.rows), moving(self.columns)
        if {*summed} & {*outputs} or len(np.unique(self.rows)) < len(self.rows):
            return None
        still = [axis for axis in range(-1, -len(shape) - 1, -1) if axis not in summed + outputs]
        still.sort(key=lambda axis: shape[axis] > 1)
        inputs = moving(self.channels) or [axis for axis in still if shape[axis] == 1]
        outputs += [axis for axis in still if axis not in inputs[:1]]
        return (inputs[0], outputs[0]) if inputs and outputs else None


def products_of(equation: Any, operands: Sequence[Any]) -> list[Product] | None:
    """Those of an equation that multiplies data by weights, or else None."""
    name, sides = equation.primitive.name, [i for i, x in enumerate(operands) if views_in(x)]
    if name == "dot_general" and len(sides) == 1:
        (side,) = sides
        (summed, batch), weight = equation.params["dimension_numbers"], operands[side]
        if isinstance(weight, Joined) and weight.axis in (*summed[side], *batch[side]):
            return None
        order = np.argsort(summed[side]).tolist()
        own, other = (([summed[i][j] for j in order], batch[i]) for i in (side, 1 - side))
        return [p for x in views_in(weight) for p in _of_matmul(x, own, operands[1 - side], other)]
    if name == "conv_general_dilated" and sides == [1] and isinstance(operands[1], View):
        is_plain = equation.params["batch_group_count"] == 1
        return _of_convolution(operands[1], operands[0], equation.params) if is_plain else None
    return None


def _of_matmul(view: View, axes: Any, x: Any, axes_of_x: Any) -> list[Product]:
    (summed, batch), rank = axes, len(view.steps)
    rows = view.offsets(summed)
    columns = view.offsets([axis for axis in range(rank) if axis not in (*summed, *batch)])
    shared = view.offsets(batch)

    def inputs(members: np.ndarray) -> jax.Array:
        inner, outer = axes_of_x
        free = [axis for axis in range(x.ndim) if axis not in (*inner, *outer)]
        shape = len(shared), *(x.shape[axis] for axis in free), len(rows)
        moved = jnp.transpose(x, [*outer, *free, *inner]).reshape(shape)
        return moved if len(members) == len(shared) else moved[members]

    # Members of a batch may share a matrix, as under `vmap`.
    members = {int(offset): np.flatnonzero(shared == offset) for offset in np.unique(shared)}
    return [
        Product(view.path, view.base + offset, rows, columns, rows, functools.partial(inputs, own))
        for offset, own in members.items()
    ]


def _of_convolution(view: View, x: Any, params: Any) -> list[Product]:
    outputs, channels, *spatial = params["dimension_numbers"].rhs_spec
    taps, size = [len(view.steps[axis]) for axis in spatial], len(view.steps[channels])
    rows = view.offsets([*spatial, channels])
    geometry = tuple(
        tuple(params[name])
        for name in ("padding", "lhs_dilation", "rhs_dilation", "window_strides")
    )

    def inputs(group: int) -> jax.Array:
        batch, features, *pixels = params["dimension_numbers"].lhs_spec
        image = jnp.transpose(x, [batch, *pixels, features])
        return _patches(image[..., group * size : (group + 1) * size], tuple(taps), geometry)

    return [
        Product(
            view.path,
            view.base + int(columns[0]),
            rows,
            columns - columns[0],
            view.steps[channels],
            functools.partial(inputs, group),
        )
        for group, columns in enumerate(
            np.split(view.steps[outputs], params["feature_group_count"])
        )
    ]


@functools.partial(jax.jit, static_argnums=(1, 2))
def _patches(image: jax.Array, taps: tuple[int, ...], geometry: Any) -> jax.Array:
    """im2col, from `[batch, *pixels, channels]` to `[batch, *windows, taps * channels]`."""
    padding, spread, dilation, stride = geometry
    edges = [(low, high, gap - 1) for (low, high), gap in zip(padding, spread, strict=True)]
    image = lax.pad(image, jnp.zeros((), image.dtype), [(0, 0, 0), *edges, (0, 0, 0)])
    spans = np.subtract(image.shape[1:-1], np.multiply(np.subtract(taps, 1), dilation))
    corners = np.multiply(list(itertools.product(*map(range, taps))), dilation)
    shifted = [image[:, *map(slice, corner, corner + spans, stride)] for corner in corners]
    return jnp.stack(shifted, -2).reshape(*shifted[0].shape[:-1], math.prod(taps) * image.shape[-1])
