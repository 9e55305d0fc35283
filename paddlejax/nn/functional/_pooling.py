"""Max, average and adaptive pooling, for any number of spatial axes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from kernels_pallas import _internal as kernels
from kernels_pallas._internal import Windows
from paddlejax._core.checks import as_floating, check_number, widen
from paddlejax.nn.functional._windows import Layout, Padding, Size

OutputSize = int | Sequence[int | None]


def max_pool(
    layout: Layout,
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None,
    padding: Padding,
    return_mask: bool,
    ceil_mode: bool,
) -> Any:
    """`max_pool2d` at any rank."""
    x = layout.to_channels_last(x)
    _, windows = _pool_windows(layout, x, kernel_size, stride, padding, ceil_mode)
    y = layout.from_channels_last(kernels.max_pool(x, windows))
    return (y, layout.from_channels_last(_argmax(x, windows.reduce))) if return_mask else y


def avg_pool(
    layout: Layout,
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None,
    padding: Padding,
    ceil_mode: bool,
    exclusive: bool,
    divisor_override: float | None,
) -> jax.Array:
    """`avg_pool2d` at any rank."""
    x = layout.to_channels_last(as_floating(x))
    asked, windows = _pool_windows(layout, x, kernel_size, stride, padding, ceil_mode)
    total = windows.reduce(widen(x), 0.0, jax.lax.add)

    def counted(axis: int) -> np.ndarray:
        before, after = asked.padding[axis]
        start = np.arange(windows.output[axis]) * windows.stride[axis] - before
        low, high = (0, asked.image[axis]) if exclusive else (-before, asked.image[axis] + after)
        return np.minimum(start + windows.kernel[axis], high) - np.maximum(start, low)

    if divisor_override is None:
        counts = functools.reduce(np.multiply.outer, map(counted, range(layout.rank)))
        mean = total / counts[..., None].astype(total.dtype)
    else:
        check_number("divisor_override", divisor_override, float(np.finfo(np.float32).tiny))
        mean = total / divisor_override
    return layout.from_channels_last(mean.astype(x.dtype))


def adaptive_avg_pool(layout: Layout, x: ArrayLike, output_size: OutputSize) -> jax.Array:
    """`adaptive_avg_pool2d` at any rank."""
    x, axes = layout.to_channels_last(as_floating(x)), _axes_within_cells(layout)
    cells, inside = _cells(layout, widen(x), output_size)
    cells = cells if inside.all() else jnp.where(inside, cells, 0)
    mean = cells.sum(axes) / inside.sum(axes).astype(cells.dtype)
    return layout.from_channels_last(mean.astype(x.dtype))


def adaptive_max_pool(
    layout: Layout, x: ArrayLike, output_size: OutputSize, return_mask: bool
) -> Any:
    """`adaptive_max_pool2d` at any rank."""
    x = layout.to_channels_last(x)

    def reduce(operands: Any, identities: Any, combine: Callable[..., Any]) -> Any:
        cells = tuple(_cells(layout, operand, output_size)[0] for operand in operands)
        return jax.lax.reduce(cells, identities, combine, _axes_within_cells(layout))

    index = _argmax(x, reduce)
    pixels, flat_index = (jax.lax.collapse(a, 1, layout.rank + 1) for a in (x, index))
    y = jnp.take_along_axis(pixels, flat_index, 1)
    y, index = (layout.from_channels_last(a.reshape(index.shape)) for a in (y, index))
    return (y, index) if return_mask else y


def _pool_windows(
    layout: Layout,
    x: jax.Array,
    kernel_size: Size,
    stride: Size | None,
    padding: Padding,
    ceil_mode: bool,
) -> tuple[Windows, Windows]:
    """The windows as asked for, and with the further padding that `ceil_mode` needs."""
    asked = layout.windows(x, kernel_size, kernel_size if stride is None else stride, padding)
    if any(max(pads) >= size for pads, size in zip(asked.padding, asked.kernel, strict=True)):
        raise ValueError(
            f"padding {asked.padding} must be less than kernel_size {asked.kernel},"
            " or some windows would hold no pixel."
        )

    def extended(axis: int) -> tuple[int, int]:
        (before, after), size = asked.padding[axis], asked.image[axis]
        step, kernel = asked.stride[axis], asked.kernel[axis]
        next_start = asked.output[axis] * step - before
        leftover = (size + before + after - kernel) % step
        # A window that would start past the image has nothing to pool.
        return (before, next_start + kernel - size if leftover and next_start < size else after)

    pads = tuple(map(extended, range(layout.rank))) if ceil_mode else asked.padding
    windows = asked._replace(padding=pads)
    layout.check_fit(windows)
    return asked, windows


def _argmax(x: jax.Array, reduce: Callable[..., Any]) -> jax.Array:
    """The flat pixel index of the first maximum, or NaN, in each group that `reduce` forms."""

    def better(a: tuple[jax.Array, jax.Array], b: tuple[jax.Array, jax.Array]) -> Any:
        a_wins = (a[0] > b[0]) | jnp.isnan(a[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
        return jnp.where(a_wins, a[0], b[0]), jnp.where(a_wins, a[1], b[1])

    image = x.shape[1:-1]
    pixels = jnp.arange(math.prod(image), dtype=jnp.int32).reshape(*image, 1)
    identities = (kernels.lowest(x.dtype), np.int32(np.iinfo(np.int32).max))
    operands = jax.lax.stop_gradient(x), jnp.broadcast_to(pixels, x.shape)
    return reduce(operands, identities, better)[1]


def _axes_within_cells(layout: Layout) -> tuple[int, ...]:
    return tuple(range(2, 2 * layout.rank + 1, 2))


def _cells(layout: Layout, x: jax.Array, output_size: OutputSize) -> tuple[jax.Array, np.ndarray]:
    """Channels-last `x` with each spatial axis split into `[cell, pixel]`, and what is in a cell.

    A cell that is shorter than the longest repeats its last pixel.
    """
    sizes = output_size if isinstance(output_size, Sequence) else (output_size,) * layout.rank
    filled = [x.shape[1 + i % layout.rank] if n is None else n for i, n in enumerate(sizes)]
    inside = []
    for i, count in enumerate(layout.sizes("output_size", filled)):
        axis = 1 + 2 * i
        size, cell = x.shape[axis], np.arange(count)[:, None]
        start, end = cell * size // count, -(-(cell + 1) * size // count)
        pixel = start + np.arange((end - start).max())
        inside.append(pixel < end)
        if size % count:
            x = jnp.take(x, np.minimum(pixel, end - 1), axis, mode="clip")
        else:
            x = x.reshape(*x.shape[:axis], *pixel.shape, *x.shape[axis + 1 :])
    return x, functools.reduce(np.multiply.outer, inside)[None, ..., None]
