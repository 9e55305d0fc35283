"""Max, average and adaptive pooling, for any number of spatial axes."""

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
from paddlejax.nn.functional import _filters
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

    def counted(axis: int) -> tuple[float, ...]:
        before, after = asked.padding[axis]
        start = np.arange(windows.output[axis]) * windows.stride[axis] - before
        low, high = (0, asked.image[axis]) if exclusive else (-before, asked.image[axis] + after)
        end = np.minimum(start + windows.kernel[axis], high)
        return tuple((end - np.maximum(start, low)).tolist())

    if divisor_override is None:
        mean = kernels.average_pool(x, windows, tuple(map(counted, range(layout.rank))))
    else:
        check_number("divisor_override", divisor_override, float(np.finfo(np.float32).tiny))
        mean = kernels.average_pool(widen(x), windows, ((1,),) * layout.rank) / divisor_override
    return layout.from_channels_last(mean.astype(x.dtype))


def adaptive_avg_pool(layout: Layout, x: ArrayLike, output_size: OutputSize) -> jax.Array:
    """`adaptive_avg_pool2d` at any rank."""
    x = layout.to_channels_last(as_floating(x))
    counts, mean = _cell_counts(layout, x, output_size), widen(x)
    if math.prod(counts) == 1:
        mean = mean.mean(range(1, layout.rank + 1), keepdims=True)
    elif tiles := _tiles(x, counts):
        mean = kernels.average_pool(mean, tiles, tuple((size,) for size in tiles.kernel))
    else:
        for axis, count in enumerate(counts, 1):
            if count != x.shape[axis]:
                mean = kernels.resize(mean, axis, (_filters.area(x.shape[axis], count),))
    return layout.from_channels_last(mean.astype(x.dtype))


def adaptive_max_pool(
    layout: Layout, x: ArrayLike, output_size: OutputSize, return_mask: bool
) -> Any:
    """`adaptive_max_pool2d` at any rank."""
    x = layout.to_channels_last(x)
    counts = _cell_counts(layout, x, output_size)
    if not return_mask and (tiles := _tiles(x, counts)):
        return layout.from_channels_last(kernels.max_pool(x, tiles))

    def reduce(operands: Any, identities: Any, combine: Callable[..., Any]) -> Any:
        cells = tuple(_cells(operand, counts) for operand in operands)
        return jax.lax.reduce(cells, identities, combine, range(2, 2 * layout.rank + 1, 2))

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


def _cell_counts(layout: Layout, x: jax.Array, output_size: OutputSize) -> tuple[int, ...]:
    sizes = output_size if isinstance(output_size, Sequence) else (output_size,) * layout.rank
    filled = [x.shape[1 + i % layout.rank] if n is None else n for i, n in enumerate(sizes)]
    return layout.sizes("output_size", filled)


def _tiles(x: jax.Array, counts: tuple[int, ...]) -> Windows | None:
    """The cells as windows, if their counts divide the sides."""
    image = x.shape[1:-1]
    sizes, left = zip(*map(divmod, image, counts), strict=True)
    return None if any(left) else Windows.square(image, 1)._replace(kernel=sizes, stride=sizes)


def _cells(x: jax.Array, counts: tuple[int, ...]) -> jax.Array:
    """Channels-last `x` with each spatial axis split into `[cell, pixel]`.

    A cell that is shorter than the longest repeats its last pixel.
    """
    for i, count in enumerate(counts):
        axis = 1 + 2 * i
        pixels, _ = _filters.cells(x.shape[axis], count)
        if x.shape[axis] % count:
            x = jnp.take(x, pixels, axis, mode="clip")
        else:
            x = x.reshape(*x.shape[:axis], *pixels.shape, *x.shape[axis + 1 :])
    return x
