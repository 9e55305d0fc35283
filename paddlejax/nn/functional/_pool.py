"""Max, average and adaptive pooling."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, check_number, widen
from paddlejax.nn.functional import _max_pool_cpu
from paddlejax.nn.functional._windows import (
    Padding,
    Size,
    Windows,
    as_pair,
    from_channels_last,
    to_channels_last,
)

OutputSize = int | Sequence[int | None]


def max_pool2d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
) -> Any:
    """The maximum of each window. Of equal maxima, the first gets the gradient.

    `stride` defaults to `kernel_size`, and `padding` is as for `conv2d`. `ceil_mode` keeps a last
    window that overhangs the image. With `return_mask` the result is a pair, whose second array
    holds `row * width + column` of each maximum.

    >>> max_pool2d(jnp.arange(16.0).reshape(1, 1, 4, 4), 2).ravel().tolist()
    [5.0, 7.0, 13.0, 15.0]
    """
    x = to_channels_last(x, data_format)
    _, windows = _pool_windows(x, kernel_size, stride, padding, ceil_mode, data_format)
    y = from_channels_last(_max_pool(x, windows), data_format)
    if not return_mask:
        return y

    def reduce(operands: Any, starts: Any, combine: Callable[..., Any]) -> Any:
        return _reduce_windows(operands, starts, combine, windows)

    return y, from_channels_last(_first_maximum(x, reduce), data_format)


def avg_pool2d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
) -> jax.Array:
    """The mean of each window, padding left out unless `exclusive=False`.

    `divisor_override` divides each window's sum instead. The rest is as for `max_pool2d`.

    >>> avg_pool2d(jnp.arange(16.0).reshape(1, 1, 4, 4), 2).ravel().tolist()
    [2.5, 4.5, 10.5, 12.5]
    """
    x = to_channels_last(as_floating(x), data_format)
    asked, windows = _pool_windows(x, kernel_size, stride, padding, ceil_mode, data_format)
    total = _reduce_windows(widen(x), 0.0, jax.lax.add, windows)

    def counted(axis: int) -> np.ndarray:
        before, after = asked.padding[axis]
        start = np.arange(windows.output[axis]) * windows.stride[axis] - before
        low, high = (0, asked.image[axis]) if exclusive else (-before, asked.image[axis] + after)
        return np.minimum(start + windows.kernel[axis], high) - np.maximum(start, low)

    if divisor_override is None:
        mean = total / np.outer(counted(0), counted(1))[..., None].astype(total.dtype)
    else:
        check_number("divisor_override", divisor_override, float(np.finfo(np.float32).tiny))
        mean = total / divisor_override
    return from_channels_last(mean.astype(x.dtype), data_format)


def adaptive_avg_pool2d(
    x: ArrayLike, output_size: OutputSize, data_format: str = "NCHW"
) -> jax.Array:
    """Means over a grid of `output_size` cells. None in place of a side keeps the input's.

    Cell `i` of `n` covers pixels `floor(i * size / n)` up to `ceil((i + 1) * size / n)`.

    >>> adaptive_avg_pool2d(jnp.arange(16.0).reshape(1, 1, 4, 4), 1).ravel().tolist()
    [7.5]
    """
    x = to_channels_last(as_floating(x), data_format)
    cells, inside = _cells(widen(x), output_size)
    mean = jnp.where(inside, cells, 0).sum((2, 4)) / inside.sum((2, 4)).astype(cells.dtype)
    return from_channels_last(mean.astype(x.dtype), data_format)


def adaptive_max_pool2d(
    x: ArrayLike, output_size: OutputSize, return_mask: bool = False, data_format: str = "NCHW"
) -> Any:
    """Maxima over the cells of `adaptive_avg_pool2d`. `return_mask` is as for `max_pool2d`.

    >>> adaptive_max_pool2d(jnp.arange(4.0).reshape(1, 1, 2, 2), 1).tolist()
    [[[[3.0]]]]
    """
    x = to_channels_last(x, data_format)

    def reduce(operands: Any, starts: Any, combine: Callable[..., Any]) -> Any:
        cells = tuple(_cells(operand, output_size)[0] for operand in operands)
        return jax.lax.reduce(cells, starts, combine, (2, 4))

    index = _first_maximum(x, reduce)
    batch, height, width, channels = x.shape
    pixels = x.reshape(batch, height * width, channels)
    y = jnp.take_along_axis(pixels, index.reshape(batch, math.prod(index.shape[1:3]), channels), 1)
    y, index = (from_channels_last(a.reshape(index.shape), data_format) for a in (y, index))
    return (y, index) if return_mask else y


def _pool_windows(
    x: jax.Array,
    kernel_size: Size,
    stride: Size | None,
    padding: Padding,
    ceil_mode: bool,
    data_format: str,
) -> tuple[Windows, Windows]:
    """The windows as asked for, and with the further padding that `ceil_mode` needs."""
    stride = kernel_size if stride is None else stride
    asked = Windows.of(x.shape[1:3], kernel_size, stride, padding, data_format)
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

    windows = asked._replace(padding=(extended(0), extended(1))) if ceil_mode else asked
    windows.check_fit()
    return asked, windows


def _reduce_windows(x: Any, start: Any, combine: Callable[..., Any], windows: Windows) -> Any:
    padding = ((0, 0), *windows.padding, (0, 0))
    return jax.lax.reduce_window(
        x, start, combine, (1, *windows.kernel, 1), (1, *windows.stride, 1), padding
    )


def _lowest(dtype: np.dtype) -> np.ndarray:
    return np.array(-np.inf if jnp.issubdtype(dtype, jnp.floating) else jnp.iinfo(dtype).min, dtype)


@functools.partial(jax.jit, static_argnums=1)
def _max_pool(x: jax.Array, windows: Windows) -> jax.Array:
    def plain(x: jax.Array) -> jax.Array:
        return _reduce_windows(x, _lowest(x.dtype), jax.lax.max, windows)

    if not _max_pool_cpu.serves(windows, x.dtype):
        return plain(x)
    on_cpu = functools.partial(_max_pool_cpu.max_pool, windows=windows)
    return jax.lax.platform_dependent(x, cpu=on_cpu, default=plain)


def _pixel_index(x: jax.Array) -> jax.Array:
    _, height, width, _ = x.shape
    return jnp.broadcast_to(
        jnp.arange(height * width, dtype=jnp.int32).reshape(height, width, 1), x.shape
    )


def _first_maximum(x: jax.Array, reduce: Callable[..., Any]) -> jax.Array:
    """The index of the first maximum, or NaN, in each of the groups that `reduce` forms."""

    def better(a: tuple[jax.Array, jax.Array], b: tuple[jax.Array, jax.Array]) -> Any:
        a_wins = (a[0] > b[0]) | jnp.isnan(a[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
        return jnp.where(a_wins, a[0], b[0]), jnp.where(a_wins, a[1], b[1])

    starts = (_lowest(x.dtype), np.int32(np.iinfo(np.int32).max))
    return reduce((jax.lax.stop_gradient(x), _pixel_index(x)), starts, better)[1]


def _cells(x: jax.Array, output_size: OutputSize) -> tuple[jax.Array, np.ndarray]:
    """NHWC `x` as `[batch, cell row, row, cell column, column, channel]`, and what is in a cell.

    A cell that is shorter than the longest repeats its last pixel.
    """
    sizes = output_size if isinstance(output_size, Sequence) else (output_size, output_size)
    filled = [x.shape[1 + i % 2] if size is None else size for i, size in enumerate(sizes)]
    inside = []
    for axis, count in zip((1, 3), as_pair("output_size", filled), strict=True):
        size, cell = x.shape[axis], np.arange(count)[:, None]
        start, end = cell * size // count, -(-(cell + 1) * size // count)
        pixel = start + np.arange((end - start).max())
        inside.append(pixel < end)
        if size % count:
            x = jnp.take(x, np.minimum(pixel, end - 1), axis, mode="clip")
        else:
            x = x.reshape(*x.shape[:axis], *pixel.shape, *x.shape[axis + 1 :])
    return x, np.multiply.outer(*inside)[None, ..., None]
