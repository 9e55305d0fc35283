"""Pooling of volumes."""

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


def max_pool3d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """`max_pool2d` with three spatial axes.

    Args:
        x: `[batch, channels, depth, height, width]`, or with the channels last for `"NDHWC"`.
        kernel_size, stride, padding, ceil_mode: The windows, as for `max_pool2d`.
        return_mask: Also return each maximum's `(slice * height + row) * width + column`, as int32.
        data_format: `"NCDHW"` or `"NDHWC"`.

    Returns:
        The pooled volumes in `data_format`, or with `return_mask` a pair of such.

    >>> import jax.numpy as jnp
    >>> max_pool3d(jnp.arange(8.0).reshape(1, 1, 2, 2, 2), 2).tolist()
    [[[[[7.0]]]]]
    """
    return max_pool(Layout(3, data_format), x, kernel_size, stride, padding, return_mask, ceil_mode)


def avg_pool3d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> jax.Array:
    """`avg_pool2d` with three spatial axes.

    Args:
        x: `[batch, channels, depth, height, width]`, or with the channels last for `"NDHWC"`.
        kernel_size, stride, padding, ceil_mode: The windows, as for `max_pool2d`.
        exclusive, divisor_override: What a window's sum is divided by, as for `avg_pool2d`.
        data_format: `"NCDHW"` or `"NDHWC"`.

    Returns:
        The pooled volumes in `data_format`.

    >>> import jax.numpy as jnp
    >>> avg_pool3d(jnp.arange(8.0).reshape(1, 1, 2, 2, 2), 2).tolist()
    [[[[[3.5]]]]]
    """
    options = kernel_size, stride, padding, ceil_mode, exclusive, divisor_override
    return avg_pool(Layout(3, data_format), x, *options)


def adaptive_avg_pool3d(
    x: ArrayLike, output_size: OutputSize, data_format: str = "NCDHW", name: str | None = None
) -> jax.Array:
    """`adaptive_avg_pool2d` with three spatial axes.

    Args:
        x: `[batch, channels, depth, height, width]`, or with the channels last for `"NDHWC"`.
        output_size: The number of cells: an integer, or three, of which None keeps a side.
        data_format: `"NCDHW"` or `"NDHWC"`.

    Returns:
        `[batch, channels, *output_size]` in `data_format`.

    >>> import jax.numpy as jnp
    >>> adaptive_avg_pool3d(jnp.arange(8.0).reshape(1, 1, 2, 2, 2), 1).tolist()
    [[[[[3.5]]]]]
    """
    return adaptive_avg_pool(Layout(3, data_format), x, output_size)


def adaptive_max_pool3d(
    x: ArrayLike,
    output_size: OutputSize,
    return_mask: bool = False,
    name: str | None = None,
    *,
    data_format: str = "NCDHW",
) -> Any:
    """`adaptive_max_pool2d` with three spatial axes.

    Args:
        x: `[batch, channels, depth, height, width]`, or with the channels last for `"NDHWC"`.
        output_size: The number of cells: an integer, or three, of which None keeps a side.
        return_mask: Also return each maximum's `(slice * height + row) * width + column`, as int32.
        data_format: `"NCDHW"` or `"NDHWC"`.

    Returns:
        `[batch, channels, *output_size]` in `data_format`, or with `return_mask` a pair of such.

    >>> import jax.numpy as jnp
    >>> adaptive_max_pool3d(jnp.arange(8.0).reshape(1, 1, 2, 2, 2), 1).tolist()
    [[[[[7.0]]]]]
    """
    return adaptive_max_pool(Layout(3, data_format), x, output_size, return_mask)
