"""Convolutions."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas._internal import Convolution
from paddlejax._core.checks import check_choice, check_count
from paddlejax._core.paths import AXES_TAG
from paddlejax.nn import functional
from paddlejax.nn._parameters import Attr, normal, parameter, required_weight, uniform, value_of
from paddlejax.nn._stateless import frozen
from paddlejax.nn.functional._conv import convolution
from paddlejax.nn.functional._windows import Layout, Padding, Size

_PAD_MODES = {"zeros": None, "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class _Windowed(nnx.Module):
    """The options that every convolution has, transposed or not."""

    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size,
        padding: Padding,
        dilation: Size,
        groups: int,
        data_format: str,
    ) -> None:
        check_count("in_channels", in_channels)
        check_count("out_channels", out_channels)
        check_count("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide in_channels={in_channels}"
                f" and out_channels={out_channels}."
            )
        layout = Layout(self._rank, data_format)

        def option(name: str, value: Size) -> Any:
            sizes = layout.sizes(name, value)
            return sizes[0] if self._rank == 1 else sizes

        self.kernel_size = option("kernel_size", kernel_size)
        self.stride, self.dilation = option("stride", stride), option("dilation", dilation)
        self.padding, self.groups, self.data_format = frozen(padding), groups, data_format

    def _kernel_shape(self) -> tuple[int, ...]:
        return (self.kernel_size,) if self._rank == 1 else self.kernel_size


class _Conv(_Windowed):
    _sparsity_axes: ClassVar[tuple[int, int] | None]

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
        options = kernel_size, stride, padding, dilation, groups, data_format
        super().__init__(in_channels, out_channels, *options)
        check_choice("padding_mode", padding_mode, _PAD_MODES)
        self.padding_mode, kernel = padding_mode, self._kernel_shape()
        self.weight = parameter(
            "weight",
            required_weight(weight_attr),
            normal(math.sqrt(2 / (in_channels * math.prod(kernel)))),
            (out_channels, in_channels // groups, *kernel),
            dtype,
            rngs,
            **{AXES_TAG: self._sparsity_axes},
        )
        self.bias = parameter("bias", bias_attr, initializers.zeros, (out_channels,), dtype, rngs)

    def __call__(self, x: ArrayLike) -> jax.Array:
        return Layout(self._rank, self.data_format).from_channels_last(self._pending(x).output())

    def _pending(self, x: ArrayLike) -> Convolution:
        """From `[batch, in_channels, ...]` to `[batch, out_channels, ...]`, in `data_format`."""
        x, padding, layout = jnp.asarray(x), self.padding, Layout(self._rank, self.data_format)
        # The function reports an input of another rank.
        if (mode := _PAD_MODES[self.padding_mode]) and x.ndim == self._rank + 2:
            x = layout.to_channels_last(x)
            windows = layout.windows(x, self.kernel_size, self.stride, padding, self.dilation)
            x = jnp.pad(x, ((0, 0), *windows.padding, (0, 0)), mode)
            x, padding = layout.from_channels_last(x), 0
        options = self.stride, padding, self.dilation, self.groups
        return convolution(layout, x, self.weight[...], value_of(self.bias), *options)


class Conv2D(_Conv):
    """`functional.conv2d` with a `weight [out, in / groups, kh, kw]` and a `bias [out]`.

    Args:
        in_channels, out_channels: Those of the input and the output. `groups` must divide both.
        kernel_size: An integer, or `[kh, kw]`.
        stride, padding, dilation, groups: As for `functional.conv2d`.
        padding_mode: What the padding holds: `"zeros"`, `"reflect"`, `"replicate"` or `"circular"`.
        weight_attr: A JAX initializer. Default: normal with variance `2 / (in * kh * kw)`, after
            He et al. (2015), "Delving Deep into Rectifiers".
        bias_attr: A JAX initializer, or False for no bias. Default: zeros.
        data_format: `"NCHW"` or `"NHWC"`.
        dtype: That of the parameters.
        rngs: For the initial parameters.

    >>> import numpy as np
    >>> Conv2D(1, 4, 2, padding="SAME", rngs=nnx.Rngs(0))(np.ones((1, 1, 5, 5))).shape
    (1, 4, 5, 5)
    """

    _rank, _sparsity_axes = 2, (-3, -4)


class Conv1D(_Conv):
    """`functional.conv1d` with a `weight [out, in / groups, k]` and a `bias [out]`.

    Args:
        in_channels, out_channels: Those of the input and the output. `groups` must divide both.
        kernel_size: The kernel's length, `k`.
        stride, padding, dilation, groups: As for `functional.conv1d`.
        padding_mode, weight_attr, bias_attr: As for `Conv2D`.
        data_format: `"NCL"` or `"NLC"`.
        dtype: That of the parameters.
        rngs: For the initial parameters.

    >>> import numpy as np
    >>> Conv1D(2, 4, 2, rngs=nnx.Rngs(0))(np.ones((1, 2, 10))).shape
    (1, 4, 9)
    """

    _rank, _sparsity_axes = 1, None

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
        options = kernel_size, stride, padding, dilation, groups, padding_mode
        attrs = weight_attr, bias_attr
        super().__init__(
            in_channels, out_channels, *options, *attrs, data_format, dtype=dtype, rngs=rngs
        )


class Conv2DTranspose(_Windowed):
    """`functional.conv2d_transpose` with a `weight [in, out / groups, kh, kw]` and a `bias [out]`.

    Args:
        in_channels, out_channels: Those of the input and the output. `groups` must divide both.
        kernel_size: An integer, or `[kh, kw]`.
        stride, padding, output_padding, dilation, groups: As for `functional.conv2d_transpose`.
        weight_attr: A JAX initializer. Default: Xavier uniform, as for `Linear`, here within
            `sqrt(6 / ((in + out / groups) * kh * kw))`.
        bias_attr: A JAX initializer, or False for no bias. Default: zeros.
        data_format: `"NCHW"` or `"NHWC"`.
        dtype: That of the parameters.
        rngs: For the initial parameters.

    >>> import numpy as np
    >>> Conv2DTranspose(1, 4, 2, stride=2, rngs=nnx.Rngs(0))(np.ones((1, 1, 5, 5))).shape
    (1, 4, 10, 10)
    """

    _rank = 2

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
        options = kernel_size, stride, padding, dilation, groups, data_format
        super().__init__(in_channels, out_channels, *options)
        self.output_padding, kernel = frozen(output_padding), self._kernel_shape()
        fans = (in_channels + out_channels // groups) * math.prod(kernel)
        self.weight = parameter(
            "weight",
            required_weight(weight_attr),
            uniform(math.sqrt(6 / fans)),
            (in_channels, out_channels // groups, *kernel),
            dtype,
            rngs,
            **{AXES_TAG: None},
        )
        self.bias = parameter("bias", bias_attr, initializers.zeros, (out_channels,), dtype, rngs)

    def __call__(self, x: ArrayLike, output_size: Size | None = None) -> jax.Array:
        """From `[batch, in_channels, ...]` to `[batch, out_channels, ...]`, in `data_format`.

        `output_size`, if given, takes the place of `output_padding`.
        """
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
