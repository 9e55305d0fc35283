"""Transposed convolution."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._internal import Windows, transposed_convolution
from paddlejax._core.checks import check_count, is_integer
from paddlejax.nn.functional._linear import add_bias
from paddlejax.nn.functional._windows import Layout, Padding, Size


def conv1d_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
    output_size: Size | None = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> jax.Array:
    """The transpose of `conv1d`: `conv2d_transpose` with one spatial axis.

    As in Paddle, `groups` comes before `dilation` here, and after it there.

    Args:
        x: `[batch, in, length]`, or with the channels last for `"NLC"`.
        weight: `[in, out / groups, k]`, in either `data_format`.
        bias: `[out]`, or None.
        stride, padding, groups, dilation: Those of the `conv1d` that is transposed.
        output_padding, output_size: As for `conv2d_transpose`.
        data_format: `"NCL"` or `"NLC"`.

    Returns:
        `[batch, out, new length]` in `data_format`.

    >>> conv1d_transpose(jnp.array([[[1.0, 2.0]]]), jnp.ones((1, 1, 3)), stride=2).tolist()
    [[[1.0, 1.0, 3.0, 2.0, 2.0]]]
    """
    options = stride, padding, output_padding, dilation, groups, output_size
    return conv_transpose(Layout(1, data_format), x, weight, bias, *options)


def conv2d_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    output_size: Size | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> jax.Array:
    """The transpose of `conv2d` with the same `weight` and options, which is its input gradient.

    Pixel `i` of channel `c` adds `x[c, i] * weight[c, o, j]` to output channel `o` at pixel
    `i * stride + j * dilation - before`. See Dumoulin and Visin (2016), "A guide to convolution
    arithmetic for deep learning".

    Args:
        x: `[batch, in, height, width]`, or `[batch, height, width, in]` for `"NHWC"`.
        weight: `[in, out / groups, kh, kw]`, in either `data_format`.
        bias: `[out]`, or None.
        stride, dilation, groups: Those of the `conv2d` that is transposed.
        padding: Given as for `conv2d`, and cropped from the output. As in Paddle, `"SAME"` is the
            padding that `conv2d` would give this input.
        output_padding: Rows and columns to add at the end, to choose among the sizes that `conv2d`
            maps to the input's. It must be below the stride or the dilation.
        output_size: The output's height and width, in place of `output_padding`.
        data_format: `"NCHW"` or `"NHWC"`.

    Returns:
        `[batch, out, new height, new width]` in `data_format`. A side of `n` becomes
        `(n - 1) * stride + (k - 1) * dilation + 1 - before - after + output_padding`.

    >>> import numpy as np
    >>> conv2d_transpose(np.ones((1, 8, 4, 4)), np.ones((8, 3, 4, 4)), stride=2, padding=1).shape
    (1, 3, 8, 8)
    """
    options = stride, padding, output_padding, dilation, groups, output_size
    return conv_transpose(Layout(2, data_format), x, weight, bias, *options)


def conv3d_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
    output_size: Size | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> jax.Array:
    """The transpose of `conv3d`: `conv2d_transpose` with three spatial axes.

    As in Paddle, `groups` comes before `dilation` here, and after it there.

    Args:
        x: `[batch, in, depth, height, width]`, or with the channels last for `"NDHWC"`.
        weight: `[in, out / groups, kd, kh, kw]`, in either `data_format`.
        bias: `[out]`, or None.
        stride, padding, groups, dilation: Those of the `conv3d` that is transposed.
        output_padding, output_size: As for `conv2d_transpose`.
        data_format: `"NCDHW"` or `"NDHWC"`.

    Returns:
        `[batch, out, new depth, new height, new width]` in `data_format`.

    >>> import numpy as np
    >>> conv3d_transpose(np.ones((1, 1, 2, 2, 2)), np.ones((1, 3, 2, 2, 2)), stride=2).shape
    (1, 3, 4, 4, 4)
    """
    options = stride, padding, output_padding, dilation, groups, output_size
    return conv_transpose(Layout(3, data_format), x, weight, bias, *options)


def conv_transpose(
    layout: Layout,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: Size,
    padding: Padding,
    output_padding: Size,
    dilation: Size,
    groups: int,
    output_size: Size | None,
) -> jax.Array:
    """`conv2d_transpose` for any number of spatial axes."""
    x, weight = layout.to_channels_last(x), jnp.asarray(weight)
    check_count("groups", groups)
    if weight.ndim != x.ndim or len(weight) % groups or len(weight) != x.shape[-1]:
        raise ValueError(
            f"weight must be [in, out / groups, {layout.words.kernel}] with in a multiple of"
            f" groups={groups}, got {weight.shape}. The input has {x.shape[-1]} channels when read"
            f" as {layout.data_format}."
        )
    windows = layout.windows(x, weight.shape[2:], stride, padding, dilation)
    windows = windows._replace(image=_output_sides(layout, windows, output_padding, output_size))
    dtype = jnp.result_type(x, weight)
    y = transposed_convolution(x.astype(dtype), weight.astype(dtype), windows, groups)
    return layout.from_channels_last(add_bias(y, bias))


def _output_sides(
    layout: Layout, windows: Windows, given: Any, output_size: Size | None
) -> tuple[int, ...]:
    axes = zip(windows.image, windows.stride, windows.span, windows.padding, strict=True)
    least = [(size - 1) * stride + span - sum(pads) for size, stride, span, pads in axes]
    extra = list(given) if isinstance(given, Sequence) else [given] * layout.rank
    if output_size is not None:
        if any(extra):
            raise ValueError("Give output_padding or output_size, not both.")
        extra = [size - least[i] for i, size in enumerate(layout.sizes("output_size", output_size))]
    limits = list(map(max, windows.stride, windows.dilation))
    if len(extra) != layout.rank or not all(
        is_integer(e) and 0 <= e < limits[i] for i, e in enumerate(extra)
    ):
        raise ValueError(
            f"output_padding, or what output_size adds to {least}, must be at least 0 and below"
            f" the stride or dilation {limits}; got {extra}."
        )
    sides = tuple(size + int(more) for size, more in zip(least, extra, strict=True))
    if any(side < 1 for side in sides):
        raise ValueError(f"A padding of {windows.padding} leaves no output.")
    return sides
