"""Convolution."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._internal import Convolution
from paddlejax._core.checks import check_count, check_shape
from paddlejax.nn.functional._windows import Layout, Padding, Size


def conv1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> jax.Array:
    """Cross-correlate sequences with `weight`: `conv2d` with one spatial axis.

    Args:
        x: `[batch, in, length]`, or `[batch, length, in]` for `"NLC"`.
        weight: `[out, in / groups, k]`, in either `data_format`.
        bias: `[out]`, or None.
        stride: The step from one window to the next.
        padding: `"SAME"`, `"VALID"`, an integer, `[before, after]`, or such a pair for each of the
            three axes.
        dilation: The step from one kernel position to the next.
        groups: The number of runs of channels that are convolved apart from each other.
        data_format: `"NCL"` or `"NLC"`.

    Returns:
        `[batch, out, new length]` in `data_format`, with the length that `conv2d` gives a side.

    >>> conv1d(jnp.array([[[1.0, 2.0, 3.0]]]), jnp.ones((1, 1, 2)), padding=[1, 0]).tolist()
    [[[1.0, 3.0, 5.0]]]
    """
    layout = Layout(1, data_format)
    y = convolution(layout, x, weight, bias, stride, padding, dilation, groups).output()
    return layout.from_channels_last(y)


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> jax.Array:
    """Cross-correlate images with `weight`. For pixel `i` and kernel position `j`, both pairs:

        y[o, i] = bias[o] + sum over c, j of weight[o, c, j] * padded[c, i * stride + j * dilation]

    where `c` runs over the input channels in the group of output channel `o`.

    Args:
        x: `[batch, in, height, width]`, or `[batch, height, width, in]` for `"NHWC"`.
        weight: `[out, in / groups, kh, kw]`, in either `data_format`.
        bias: `[out]`, or None.
        stride: The step from one window to the next: an integer, or one for each spatial axis.
        padding: Zeros around the image: an integer, `[height, width]`, `[top, bottom, left,
            right]`, or a `[before, after]` pair for each of the four axes. `"VALID"` is none, and
            `"SAME"` turns a side of `n` into `ceil(n / stride)`.
        dilation: The step from one kernel position to the next, given like `stride`.
        groups: The number of runs of channels that are convolved apart from each other.
        data_format: `"NCHW"` or `"NHWC"`.

    Returns:
        `[batch, out, new height, new width]` in `data_format`. A side of `n` becomes
        `(n + before + after - (k - 1) * dilation - 1) // stride + 1`.

    >>> import numpy as np
    >>> conv2d(np.ones((1, 3, 8, 8)), np.ones((16, 3, 3, 3)), stride=2, padding=1).shape
    (1, 16, 4, 4)
    """
    layout = Layout(2, data_format)
    y = convolution(layout, x, weight, bias, stride, padding, dilation, groups).output()
    return layout.from_channels_last(y)


def conv3d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> jax.Array:
    """Cross-correlate volumes with `weight`: `conv2d` with three spatial axes.

    Args:
        x: `[batch, in, depth, height, width]`, or with the channels last for `"NDHWC"`.
        weight: `[out, in / groups, kd, kh, kw]`, in either `data_format`.
        bias: `[out]`, or None.
        stride, dilation, groups: As for `conv2d`.
        padding: `"SAME"`, `"VALID"`, an integer, `[depth, height, width]`, `[front, back, top,
            bottom, left, right]`, or a `[before, after]` pair for each of the five axes.
        data_format: `"NCDHW"` or `"NDHWC"`.

    Returns:
        `[batch, out, new depth, new height, new width]` in `data_format`.

    >>> conv3d(jnp.ones((1, 1, 2, 2, 2)), jnp.ones((1, 1, 2, 2, 2))).tolist()
    [[[[[8.0]]]]]
    """
    layout = Layout(3, data_format)
    y = convolution(layout, x, weight, bias, stride, padding, dilation, groups).output()
    return layout.from_channels_last(y)


def convolution(
    layout: Layout,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: Size,
    padding: Padding,
    dilation: Size,
    groups: int,
) -> Convolution:
    """The checked arguments, for any number of spatial axes, with the channels last."""
    x, weight = jnp.asarray(x), jnp.asarray(weight)
    if layout.rank == 1 and (x.ndim != 3 or weight.ndim != 3):
        raise ValueError(
            f"conv1d takes {layout.data_format} sequences and a weight [out, in / groups, k], got"
            f" shapes {x.shape} and {weight.shape}."
        )
    x = layout.to_channels_last(x)
    check_count("groups", groups)
    if weight.ndim != x.ndim or weight.shape[0] % groups:
        raise ValueError(
            f"weight must be [out, in / groups, {layout.words.kernel}] with out a multiple of"
            f" groups={groups}, got {weight.shape}."
        )
    if x.shape[-1] != weight.shape[1] * groups:
        raise ValueError(
            f"A weight {weight.shape} in {groups} group(s) takes {weight.shape[1] * groups}"
            f" channels, but the input has {x.shape[-1]} when read as {layout.data_format}."
        )
    windows = layout.windows(x, weight.shape[2:], stride, padding, dilation)
    layout.check_fit(windows)
    dtype = jnp.result_type(x, weight)
    offset = None if bias is None else check_shape("bias", bias, weight.shape[:1])
    return Convolution(x.astype(dtype), weight.astype(dtype), offset, windows, groups)
