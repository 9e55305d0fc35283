"""Convolutions."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.checks import check_choice, check_count
from paddlejax._core.paths import AXES_TAG
from paddlejax.nn import functional
from paddlejax.nn._parameters import (
    Attr,
    Initializer,
    normal,
    parameter,
    required_weight,
    uniform,
    value_of,
)
from paddlejax.nn._stateless import frozen
from paddlejax.nn.functional._conv1d import as_single, image_padding, length_axis
from paddlejax.nn.functional._windows import (
    Padding,
    Size,
    Windows,
    as_pair,
    from_channels_last,
    spatial_axes,
    to_channels_last,
)

_PAD_MODES = {"zeros": None, "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class Conv2D(nnx.Module):
    """`functional.conv2d` with a `weight [out, in / groups, kh, kw]` and a zero `bias`.

    The weight starts normal with variance `2 / (in * kh * kw)`. `padding_mode` is `"zeros"`,
    `"reflect"`, `"replicate"` or `"circular"`.

    >>> Conv2D(3, 8, 3, padding="SAME", rngs=nnx.Rngs(0))(jnp.ones((1, 3, 5, 5))).shape
    (1, 8, 5, 5)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Padding = 0,
        dilation: Size = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        _check_channels(in_channels, out_channels, groups)
        check_choice("padding_mode", padding_mode, _PAD_MODES)
        spatial_axes(data_format)
        self.kernel_size = as_pair("kernel_size", kernel_size)
        self.stride, self.dilation = as_pair("stride", stride), as_pair("dilation", dilation)
        self.padding, self.padding_mode = frozen(padding), padding_mode
        self.groups, self.data_format = groups, data_format
        self.weight = parameter(
            "weight",
            required_weight(weight_attr),
            _he_normal(in_channels * math.prod(self.kernel_size)),
            (out_channels, in_channels // groups, *self.kernel_size),
            dtype,
            rngs,
            **{AXES_TAG: (-3, -4)},
        )
        self.bias = parameter("bias", bias_attr, initializers.zeros, (out_channels,), dtype, rngs)

    def __call__(self, x: ArrayLike) -> jax.Array:
        padding = self.padding
        if mode := _PAD_MODES[self.padding_mode]:
            x = to_channels_last(x, self.data_format)
            windows = Windows.of(
                x.shape[1:3],
                self.kernel_size,
                self.stride,
                padding,
                self.data_format,
                self.dilation,
            )
            x = jnp.pad(x, ((0, 0), *windows.padding, (0, 0)), mode)
            x, padding = from_channels_last(x, self.data_format), 0
        return functional.conv2d(
            x,
            self.weight[...],
            value_of(self.bias),
            self.stride,
            padding,
            self.dilation,
            self.groups,
            self.data_format,
        )


class Conv1D(nnx.Module):
    """`functional.conv1d` with a `weight [out, in / groups, k]`. Otherwise as `Conv2D`.

    >>> Conv1D(3, 8, 3, rngs=nnx.Rngs(0))(jnp.ones((1, 3, 10))).shape
    (1, 8, 8)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Padding = 0,
        dilation: Size = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCL",
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        _check_channels(in_channels, out_channels, groups)
        check_choice("padding_mode", padding_mode, _PAD_MODES)
        length_axis(data_format)
        self.kernel_size = as_single("kernel_size", kernel_size)
        self.stride, self.dilation = as_single("stride", stride), as_single("dilation", dilation)
        self.padding, self.padding_mode = frozen(padding), padding_mode
        self.groups, self.data_format = groups, data_format
        self.weight = parameter(
            "weight",
            required_weight(weight_attr),
            _he_normal(in_channels * self.kernel_size),
            (out_channels, in_channels // groups, self.kernel_size),
            dtype,
            rngs,
            **{AXES_TAG: None},
        )
        self.bias = parameter("bias", bias_attr, initializers.zeros, (out_channels,), dtype, rngs)

    def __call__(self, x: ArrayLike) -> jax.Array:
        x, padding, axis = jnp.asarray(x), self.padding, length_axis(self.data_format)
        if (mode := _PAD_MODES[self.padding_mode]) and x.ndim == 3:
            windows = Windows.of(
                (1, x.shape[axis]),
                (1, self.kernel_size),
                self.stride,
                image_padding(padding, self.data_format),
                "NHWC",
                self.dilation,
            )
            edges = [windows.padding[1] if i == axis else (0, 0) for i in range(3)]
            x, padding = jnp.pad(x, edges, mode), 0
        options = self.stride, padding, self.dilation, self.groups, self.data_format
        return functional.conv1d(x, self.weight[...], value_of(self.bias), *options)


class Conv2DTranspose(nnx.Module):
    """`functional.conv2d_transpose` with a Xavier-uniform `weight [in, out / groups, kh, kw]`.

    >>> Conv2DTranspose(8, 3, 2, stride=2, rngs=nnx.Rngs(0))(jnp.ones((1, 8, 5, 5))).shape
    (1, 3, 10, 10)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Padding = 0,
        output_padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        _check_channels(in_channels, out_channels, groups)
        spatial_axes(data_format)
        self.kernel_size = as_pair("kernel_size", kernel_size)
        self.stride, self.dilation = as_pair("stride", stride), as_pair("dilation", dilation)
        self.padding, self.output_padding = frozen(padding), frozen(output_padding)
        self.groups, self.data_format = groups, data_format
        fans = (in_channels + out_channels // groups) * math.prod(self.kernel_size)
        self.weight = parameter(
            "weight",
            required_weight(weight_attr),
            uniform(math.sqrt(6 / fans)),
            (in_channels, out_channels // groups, *self.kernel_size),
            dtype,
            rngs,
            **{AXES_TAG: None},
        )
        self.bias = parameter("bias", bias_attr, initializers.zeros, (out_channels,), dtype, rngs)

    def __call__(self, x: ArrayLike, output_size: Size | None = None) -> jax.Array:
        """`output_size`, if given, takes the place of `output_padding`."""
        return functional.conv2d_transpose(
            x,
            self.weight[...],
            value_of(self.bias),
            self.stride,
            self.padding,
            self.output_padding if output_size is None else 0,
            self.dilation,
            self.groups,
            output_size,
            self.data_format,
        )


def _check_channels(in_channels: int, out_channels: int, groups: int) -> None:
    check_count("in_channels", in_channels)
    check_count("out_channels", out_channels)
    check_count("groups", groups)
    if in_channels % groups or out_channels % groups:
        raise ValueError(
            f"groups={groups} must divide in_channels={in_channels}"
            f" and out_channels={out_channels}."
        )


def _he_normal(inputs: int) -> Initializer:
    return normal(math.sqrt(2 / inputs))
