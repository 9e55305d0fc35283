"""Transposed two-dimensional convolution."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_count, check_shape, is_integer
from paddlejax.nn.functional._windows import (
    Padding,
    Size,
    Windows,
    as_pair,
    from_channels_last,
    to_channels_last,
)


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
) -> jax.Array:
    """The transpose of `conv2d` with the same `weight [in, out / groups, kh, kw]` and options.

    A side of `n` becomes `(n - 1) * stride + (k - 1) * dilation + 1`, less the padding, plus
    `output_padding`. Give that or `output_size`, to choose among the sizes that `conv2d` maps to
    `n`. As in Paddle, `"SAME"` is the padding that `conv2d` would give this input.

    >>> conv2d_transpose(jnp.ones((1, 8, 4, 4)), jnp.ones((8, 3, 4, 4)), stride=2, padding=1).shape
    (1, 3, 8, 8)
    """
    x, weight = to_channels_last(x, data_format), jnp.asarray(weight)
    check_count("groups", groups)
    if weight.ndim != 4 or len(weight) % groups or len(weight) != x.shape[-1]:
        raise ValueError(
            f"weight must be [in, out / groups, kh, kw] with in a multiple of groups={groups}, got"
            f" {weight.shape}. The input has {x.shape[-1]} channels when read as {data_format}."
        )
    windows = Windows.of(x.shape[1:3], weight.shape[2:], stride, padding, data_format, dilation)
    extra = _output_padding(windows, output_padding, output_size)
    edges = [
        (span - 1 - before, span - 1 - after + more)
        for span, (before, after), more in zip(windows.span, windows.padding, extra, strict=True)
    ]
    by_group = jnp.flip(weight, (2, 3)).reshape(groups, -1, *weight.shape[1:])
    kernel = jax.lax.collapse(by_group.transpose(3, 4, 1, 0, 2), 3)
    dtype = jnp.result_type(x, weight)
    y = jax.lax.conv_general_dilated(
        x.astype(dtype),
        kernel.astype(dtype),
        (1, 1),
        edges,
        lhs_dilation=windows.stride,
        rhs_dilation=windows.dilation,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )
    if bias is not None:
        y += check_shape("bias", bias, y.shape[-1:])
    return from_channels_last(y, data_format)


def _output_padding(windows: Windows, given: Any, output_size: Size | None) -> list[int]:
    least = [
        (windows.image[i] - 1) * windows.stride[i] + windows.span[i] - sum(windows.padding[i])
        for i in range(2)
    ]
    extra = list(given) if isinstance(given, Sequence) else [given, given]
    if output_size is not None:
        if any(extra):
            raise ValueError("Give output_padding or output_size, not both.")
        extra = [size - least[i] for i, size in enumerate(as_pair("output_size", output_size))]
    limits = list(map(max, windows.stride, windows.dilation))
    if len(extra) != 2 or not all(
        is_integer(e) and 0 <= e < limits[i] for i, e in enumerate(extra)
    ):
        raise ValueError(
            f"output_padding, or what output_size adds to {least}, must be at least 0 and below"
            f" the stride or dilation {limits}; got {extra}."
        )
    if any(size + more < 1 for size, more in zip(least, extra, strict=True)):
        raise ValueError(f"A padding of {windows.padding} leaves no output.")
    return extra
