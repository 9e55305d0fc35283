"""Two-dimensional convolution."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_count, check_shape
from paddlejax.nn.functional._conv_forms import convolve
from paddlejax.nn.functional._windows import (
    Padding,
    Size,
    Windows,
    from_channels_last,
    to_channels_last,
)


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: str = "NCHW",
) -> jax.Array:
    """Cross-correlate images with `weight [out, in / groups, kh, kw]`, in either `data_format`.

    `padding` is `"SAME"`, `"VALID"`, an integer, `[height, width]`, `[top, bottom, left, right]`,
    or a `[before, after]` pair for each of the four axes.

    >>> conv2d(jnp.ones((1, 3, 8, 8)), jnp.ones((16, 3, 3, 3)), stride=2, padding=1).shape
    (1, 16, 4, 4)
    """
    x, weight = to_channels_last(x, data_format), jnp.asarray(weight)
    check_count("groups", groups)
    if weight.ndim != 4 or weight.shape[0] % groups:
        raise ValueError(
            f"weight must be [out, in / groups, kh, kw] with out a multiple of groups={groups},"
            f" got {weight.shape}."
        )
    if x.shape[-1] != weight.shape[1] * groups:
        raise ValueError(
            f"A weight {weight.shape} in {groups} group(s) takes {weight.shape[1] * groups}"
            f" channels, but the input has {x.shape[-1]} when read as {data_format}."
        )
    windows = Windows.of(x.shape[1:3], weight.shape[2:], stride, padding, data_format, dilation)
    windows.check_fit()
    dtype = jnp.result_type(x, weight)
    y = convolve(x.astype(dtype), weight.astype(dtype), windows, groups)
    if bias is not None:
        y += check_shape("bias", bias, weight.shape[:1])
    return from_channels_last(y, data_format)
