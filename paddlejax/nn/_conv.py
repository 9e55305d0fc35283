"""Two-dimensional convolution."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from paddlejax._checks import check_choice, check_count
from paddlejax._paths import AXES_TAG
from paddlejax.nn import functional
from paddlejax.nn._parameters import Attr, normal, parameter, required_weight, value_of
from paddlejax.nn._stateless import frozen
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
        check_count("in_channels", in_channels)
        check_count("out_channels", out_channels)
        check_count("groups", groups)
        check_choice("padding_mode", padding_mode, _PAD_MODES)
        spatial_axes(data_format)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide in_channels={in_channels}"
                f" and out_channels={out_channels}."
            )
        self.kernel_size = as_pair("kernel_size", kernel_size)
        self.stride, self.dilation = as_pair("stride", stride), as_pair("dilation", dilation)
        self.padding, self.padding_mode = frozen(padding), padding_mode
        self.groups, self.data_format = groups, data_format
        self.weight = parameter(
            "weight",
            required_weight(weight_attr),
            normal(math.sqrt(2 / (in_channels * math.prod(self.kernel_size)))),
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
