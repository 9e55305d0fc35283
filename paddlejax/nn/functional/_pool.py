"""Pooling of images."""

from typing import Any

import jax
from jax.typing import ArrayLike

from paddlejax.nn.functional._pooling import (
    OutputSize,
    adaptive_avg_pool,
    adaptive_max_pool,
    avg_pool,
    max_pool,
)
from paddlejax.nn.functional._windows import Layout, Padding, Size


def max_pool2d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """The maximum of each window. Of equal maxima, the first gets the gradient.

    Args:
        x: `[batch, channels, height, width]`, or `[batch, height, width, channels]` for `"NHWC"`.
        kernel_size: The window's size: an integer, or one for each spatial axis.
        stride: The step from one window to the next. Default: `kernel_size`.
        padding: As for `conv2d`, but less than `kernel_size`. It is never the maximum.
        return_mask: Also return where each maximum is.
        ceil_mode: Keep a last window that overhangs the padded image, if it holds a pixel.
        data_format: `"NCHW"` or `"NHWC"`.

    Returns:
        `[batch, channels, new height, new width]` in `data_format`, with the sides of `conv2d`.
        With `return_mask`, a pair of that and each maximum's `row * width + column`, as int32.

    >>> import jax.numpy as jnp
    >>> max_pool2d(jnp.arange(4.0).reshape(1, 1, 2, 2), 2).tolist()
    [[[[3.0]]]]
    """
    return max_pool(Layout(2, data_format), x, kernel_size, stride, padding, return_mask, ceil_mode)


def avg_pool2d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> jax.Array:
    """The mean of each window, summed in at least float32.

    Args:
        x: `[batch, channels, height, width]`, or `[batch, height, width, channels]` for `"NHWC"`.
        kernel_size, stride, padding, ceil_mode: The windows, as for `max_pool2d`.
        exclusive: Divide by the number of real pixels. False counts the padding too, though not
            what `ceil_mode` adds to it.
        divisor_override: A number to divide each window's sum by instead.
        data_format: `"NCHW"` or `"NHWC"`.

    Returns:
        `[batch, channels, new height, new width]` in `data_format`.

    >>> import jax.numpy as jnp
    >>> avg_pool2d(jnp.arange(4.0).reshape(1, 1, 2, 2), 2).tolist()
    [[[[1.5]]]]
    """
    options = kernel_size, stride, padding, ceil_mode, exclusive, divisor_override
    return avg_pool(Layout(2, data_format), x, *options)


def adaptive_avg_pool2d(
    x: ArrayLike, output_size: OutputSize, data_format: str = "NCHW", name: str | None = None
) -> jax.Array:
    """Means over a grid of cells, which overlap where their number does not divide a side.

    Cell `i` of `n` covers pixels `floor(i * size / n)` up to `ceil((i + 1) * size / n)`.

    Args:
        x: `[batch, channels, height, width]`, or `[batch, height, width, channels]` for `"NHWC"`.
        output_size: The number of cells: an integer, or `[rows, columns]`, in which None keeps the
            input's side.
        data_format: `"NCHW"` or `"NHWC"`.

    Returns:
        `[batch, channels, rows, columns]` in `data_format`.

    >>> import jax.numpy as jnp
    >>> adaptive_avg_pool2d(jnp.arange(4.0).reshape(1, 1, 2, 2), 1).tolist()
    [[[[1.5]]]]
    """
    return adaptive_avg_pool(Layout(2, data_format), x, output_size)


def adaptive_max_pool2d(
    x: ArrayLike,
    output_size: OutputSize,
    return_mask: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """Maxima over the cells of `adaptive_avg_pool2d`.

    Args:
        x: `[batch, channels, height, width]`, or `[batch, height, width, channels]` for `"NHWC"`.
        output_size: The number of cells, as for `adaptive_avg_pool2d`.
        return_mask: Also return where each maximum is.
        data_format: `"NCHW"` or `"NHWC"`.

    Returns:
        `[batch, channels, rows, columns]` in `data_format`. With `return_mask`, a pair of that and
        each maximum's `row * width + column` in the input, as int32.

    >>> import jax.numpy as jnp
    >>> adaptive_max_pool2d(jnp.arange(4.0).reshape(1, 1, 2, 2), 1).tolist()
    [[[[3.0]]]]
    """
    return adaptive_max_pool(Layout(2, data_format), x, output_size, return_mask)
