"""Pooling of sequences."""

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


def max_pool1d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
    *,
    data_format: str = "NCL",
) -> Any:
    """`max_pool2d` with one spatial axis.

    Args:
        x: `[batch, channels, length]`, or `[batch, length, channels]` for `"NLC"`.
        kernel_size, stride, padding, ceil_mode: The windows, as for `max_pool2d`.
        return_mask: Also return each maximum's position in the input, as int32.
        data_format: `"NCL"` or `"NLC"`.

    Returns:
        `[batch, channels, new length]` in `data_format`, or with `return_mask` a pair of such.

    >>> import jax.numpy as jnp
    >>> max_pool1d(jnp.array([[[1.0, 4.0, 3.0, 2.0]]]), 2).tolist()
    [[[4.0, 3.0]]]
    """
    return max_pool(Layout(1, data_format), x, kernel_size, stride, padding, return_mask, ceil_mode)


def avg_pool1d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    *,
    data_format: str = "NCL",
) -> jax.Array:
    """`avg_pool2d` with one spatial axis. As in Paddle, `exclusive` comes before `ceil_mode` here.

    Args:
        x: `[batch, channels, length]`, or `[batch, length, channels]` for `"NLC"`.
        kernel_size, stride, padding, ceil_mode: The windows, as for `max_pool2d`.
        exclusive: Divide by the number of real values. False counts the padding too.
        data_format: `"NCL"` or `"NLC"`.

    Returns:
        `[batch, channels, new length]` in `data_format`.

    >>> import jax.numpy as jnp
    >>> avg_pool1d(jnp.array([[[1.0, 4.0, 3.0, 1.0]]]), 2).tolist()
    [[[2.5, 2.0]]]
    """
    options = kernel_size, stride, padding, ceil_mode, exclusive, None
    return avg_pool(Layout(1, data_format), x, *options)


def adaptive_avg_pool1d(
    x: ArrayLike, output_size: OutputSize, name: str | None = None, *, data_format: str = "NCL"
) -> jax.Array:
    """`adaptive_avg_pool2d` with one spatial axis.

    Args:
        x: `[batch, channels, length]`, or `[batch, length, channels]` for `"NLC"`.
        output_size: The number of cells.
        data_format: `"NCL"` or `"NLC"`.

    Returns:
        `[batch, channels, output_size]` in `data_format`.

    >>> import jax.numpy as jnp
    >>> adaptive_avg_pool1d(jnp.array([[[1.0, 2.0, 4.0]]]), 2).tolist()
    [[[1.5, 3.0]]]
    """
    return adaptive_avg_pool(Layout(1, data_format), x, output_size)


def adaptive_max_pool1d(
    x: ArrayLike,
    output_size: OutputSize,
    return_mask: bool = False,
    name: str | None = None,
    *,
    data_format: str = "NCL",
) -> Any:
    """`adaptive_max_pool2d` with one spatial axis.

    Args:
        x: `[batch, channels, length]`, or `[batch, length, channels]` for `"NLC"`.
        output_size: The number of cells.
        return_mask: Also return each maximum's position in the input, as int32.
        data_format: `"NCL"` or `"NLC"`.

    Returns:
        `[batch, channels, output_size]` in `data_format`, or with `return_mask` a pair of such.

    >>> import jax.numpy as jnp
    >>> adaptive_max_pool1d(jnp.array([[[1.0, 2.0, 4.0]]]), 2).tolist()
    [[[2.0, 4.0]]]
    """
    return adaptive_max_pool(Layout(1, data_format), x, output_size, return_mask)
