"""Pooling the features of boxes."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from paddlejax import nn
from paddlejax._core.checks import (
    as_floating,
    check_count,
    check_number,
    check_shape,
    working_dtype,
)
from paddlejax.nn._internal import Layout, Size, sample_linearly

_NCHW = Layout(2, "NCHW")


def roi_align(
    x: ArrayLike,
    boxes: ArrayLike,
    boxes_num: ArrayLike,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> jax.Array:
    """Cut each box into bins, and average bilinear samples that are spread evenly over each bin.

    A sample within a pixel of the image reads its edge, and one further out counts as zero. Only
    `x` gets a gradient. From He et al. (2017), "Mask R-CNN".

    Args:
        x: `[batch, channels, height, width]`.
        boxes: `[boxes, 4]`, as `(x1, y1, x2, y2)`, image after image. One that is not finite gives
            NaN.
        boxes_num: `[batch]`, how many belong to each image. They must add up to `boxes`, and if
            they are traced and do not, the result is NaN.
        output_size: The bins: an integer, or `[rows, columns]`.
        spatial_scale: The pixels of `x` to one unit of `boxes`, such as 1/16.
        sampling_ratio: The samples along each side of a bin. With -1 or 0, its length in pixels,
            rounded up. Every box then takes as long as the largest.
        aligned: Take the centre of pixel `i` to be `i + 1/2`. False takes it to be `i`, and makes
            each box at least a pixel wide and high.

    Returns:
        `[boxes, channels, rows, columns]`.

    >>> x, boxes = np.arange(4.0).reshape(1, 1, 2, 2), np.array([[0.0, 0.0, 2.0, 1.0]])
    >>> roi_align(x, boxes, np.array([1]), 1).tolist()
    [[[[0.5]]]]
    """
    x, boxes = _NCHW.to_channels_last(as_floating(x)), jnp.asarray(boxes)
    bins = _NCHW.sizes("output_size", output_size)
    check_count("sampling_ratio", sampling_ratio, -1)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"boxes must have shape [boxes, 4], got {boxes.shape}.")
    counts = check_shape("boxes_num", boxes_num, x.shape[:1])
    if not any(isinstance(array, jax.core.Tracer) for array in (counts, boxes)):
        known = np.asarray(counts)
        if known.sum() != len(boxes) or (known < 0).any():
            raise ValueError(f"boxes_num must share out {len(boxes)} boxes, got {known.tolist()}.")
    scaled = boxes.astype(working_dtype(x, boxes)) * check_number("spatial_scale", spatial_scale, 0)
    pool = functools.partial(_pool, bins=bins, ratio=sampling_ratio, aligned=bool(aligned))
    if jax.sharding.get_abstract_mesh().explicit_axes:  # A box may lie on another device's image.
        pool = jax.sharding.auto_axes(pool, out_sharding=jax.P(jax.typeof(boxes).sharding.spec[0]))
    return _NCHW.from_channels_last(pool(x, jax.lax.stop_gradient(scaled), counts))


class RoIAlign(nn.Layer):
    """`roi_align` as a layer, with its `output_size` and `spatial_scale`.

    >>> x, boxes = np.arange(4.0).reshape(1, 1, 2, 2), np.array([[0.0, 0.0, 2.0, 1.0]])
    >>> RoIAlign(1)(x, boxes, np.array([1])).tolist()
    [[[[0.5]]]]
    """

    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        self.output_size = _NCHW.sizes("output_size", output_size)
        self.spatial_scale = spatial_scale

    def forward(
        self, x: ArrayLike, boxes: ArrayLike, boxes_num: ArrayLike, aligned: bool = True
    ) -> jax.Array:
        """Pool each box of `x`.

        Args:
            x, boxes, boxes_num, aligned: As for `roi_align`.

        Returns:
            `[boxes, channels, rows, columns]`.
        """
        return roi_align(x, boxes, boxes_num, self.output_size, self.spatial_scale, aligned=aligned)


class _Samples(NamedTuple):
    """Those of each box and bin along one axis. The arrays are `[boxes, 1]` or `[boxes, bins]`."""

    side: int
    start: jax.Array  # Of the bin.
    step: jax.Array
    number: jax.Array
    skipped: jax.Array  # The first so many lie before the image.
    visited: jax.Array  # No more than this many of the rest lie in it.

    @classmethod
    def of(cls, low: jax.Array, length: jax.Array, bins: int, side: int, ratio: int) -> "_Samples":
        width = length / bins
        start = low + jnp.arange(bins, dtype=low.dtype) * width
        if ratio > 0:
            count = jnp.full_like(width, ratio)
            return cls(side, start, width / ratio, count, jnp.zeros_like(width), count)
        # This is ceil(width). But XLA multiplies by 1 / bins, which makes 21 / 7 more than 3.
        count = jnp.maximum(jnp.ceil((jnp.ceil(length) - 0.5) / bins), 0)
        step = jnp.where(count > 0, width / count, 1)
        # Several samples lie over half a pixel apart, so even a huge box has few in the image.
        skipped = jnp.clip(jnp.floor((-1 - start) / step) - 1, 0, count)
        return cls(side, start, step, count, skipped, jnp.minimum(count, 2 * side + 6))

    def places(self, turn: jax.Array) -> jax.Array:
        """Of each bin's sample at this turn. One that counts as zero is put far outside."""
        index = self.skipped + turn
        place = self.start + (index + 0.5) * self.step
        counted = (turn < self.visited) & (index < self.number)
        counted &= (place >= -1) & (place <= self.side)
        return jnp.where(counted, jnp.clip(place, 0, self.side - 1), -2)


@functools.partial(jax.jit, static_argnames=("bins", "ratio", "aligned"))
def _pool(
    x: jax.Array,
    boxes: jax.Array,
    counts: jax.Array,
    bins: tuple[int, int],
    ratio: int,
    aligned: bool,
) -> jax.Array:
    """With the channels last, and the boxes in pixels."""
    ends, total = jnp.cumsum(counts), boxes.shape[0]
    image = (jnp.arange(total)[:, None] >= ends).sum(1)[:, None, None]
    valid = jnp.isfinite(boxes).all(1) & (counts.sum() == total) & (counts >= 0).all()
    boxes = jnp.where(valid[:, None], boxes, 0) - aligned / 2
    lengths = boxes[:, 2:] - boxes[:, :2]
    lengths = lengths if aligned else jnp.maximum(lengths, 1)
    rows = _Samples.of(boxes[:, 1:2], lengths[:, 1:], bins[0], x.shape[1], ratio)
    columns = _Samples.of(boxes[:, :1], lengths[:, :1], bins[1], x.shape[2], ratio)

    def sample(turn: jax.Array, x: jax.Array) -> jax.Array:
        row, column = jnp.divmod(turn, jnp.maximum(columns.visited, 1).astype(turn.dtype))
        places = rows.places(row)[:, :, None], columns.places(column)[:, None]
        return sample_linearly(x, places, image)

    turns = (rows.visited * columns.visited).max(initial=0).astype(jnp.int32)
    sums = _sum_of_linear(sample, turns, x.astype(boxes.dtype))
    divisor = jnp.where(valid[:, None], jnp.maximum(rows.number * columns.number, 1), jnp.nan)
    return (sums / divisor[:, :, None, None]).astype(x.dtype)


def _sum_of_linear(
    term: Callable[[jax.Array, jax.Array], jax.Array], count: jax.Array, x: jax.Array
) -> jax.Array:
    """`A x`, the sum of `term(i, x)` for `i` below a traced `count`. Each term is linear in `x`.

    JAX cannot transpose such a loop, and a `custom_vjp` would forbid forward mode. But a linear
    solve takes a transpose, and `(x, A x)` is the solution of `[[I, 0], [-A, I]] z = (x, 0)`.
    """
    y = jnp.zeros_like(term(count, x))

    # One flat vector, since JAX cannot transpose a solve of which some leaf goes unused.
    def joined(*parts: jax.Array) -> jax.Array:
        return jnp.concatenate([part.ravel() for part in parts])

    def parted(z: jax.Array) -> tuple[jax.Array, jax.Array]:
        return z[: x.size].reshape(x.shape), z[x.size :].reshape(y.shape)

    def solve(_: object, z: jax.Array) -> jax.Array:
        x, y = parted(z)
        return joined(x, jax.lax.fori_loop(0, count, lambda i, y: y + term(i, x), y))

    def solve_transposed(_: object, z: jax.Array) -> jax.Array:
        def add(i: jax.Array, x: jax.Array) -> jax.Array:
            return x + jax.linear_transpose(functools.partial(term, i), x)(y)[0]

        x, y = parted(z)
        return joined(jax.lax.fori_loop(0, count, add, x), y)

    # The matrix itself would serve only derivatives in `A`, which has none.
    z = jax.lax.custom_linear_solve(lambda z: z, joined(x, y), solve, solve_transposed)
    return parted(z)[1]
