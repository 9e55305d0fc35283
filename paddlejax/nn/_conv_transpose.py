"""Transposed convolutions."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.paths import AXES_TAG
from paddlejax.nn._parameters import Attr, parameter, required_weight, uniform, value_of
from paddlejax.nn._stateless import frozen
from paddlejax.nn._windowed import Windowed
from paddlejax.nn.functional._conv_transpose import conv_transpose
from paddlejax.nn.functional._windows import Layout, Padding, Size


class _ConvTranspose(Windowed):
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

    def forward(self, x: ArrayLike, output_size: Size | None = None) -> jax.Array:
        """From `[batch, in_channels, ...]` to `[batch, out_channels, ...]`, in `data_format`.

        `output_size`, if given, takes the place of `output_padding`.
        """
        extra = self.output_padding if output_size is None else 0
        options = self.stride, self.padding, extra, self.dilation, self.groups, output_size
        layout = Layout(self._rank, self.data_format)
        return conv_transpose(layout, x, self.weight[...], value_of(self.bias), *options)


class Conv2DTranspose(_ConvTranspose):
    """`functional.conv2d_transpose` with a `weight [in, out / groups, kh, kw]` and a `bias [out]`.

    Args:
        in_channels, out_channels: Those of the input and the output. `groups` must divide both.
        kernel_size: An integer, or `[kh, kw]`.
        stride, padding, output_padding, dilation, groups: As for `functional.conv2d_transpose`.
        weight_attr: A `ParamAttr` or an initializer. Default: Xavier uniform, here within
            `sqrt(6 / ((in + out / groups) * kh * kw))`.
        bias_attr: A `ParamAttr`, an initializer, or False for no bias. Default: zeros.
        data_format: `"NCHW"` or `"NHWC"`.
        dtype: That of the parameters.
        rngs: For the initial parameters.

    >>> import numpy as np
    >>> Conv2DTranspose(1, 4, 2, stride=2, rngs=nnx.Rngs(0))(np.ones((1, 1, 5, 5))).shape
    (1, 4, 10, 10)
    """

    _rank = 2


class Conv1DTranspose(_ConvTranspose):
    """`functional.conv1d_transpose` with a `weight [in, out / groups, k]` and a bias.

    Args:
        in_channels, out_channels: Those of the input and the output. `groups` must divide both.
        kernel_size: The kernel's length, `k`.
        stride, padding, output_padding, groups, dilation: As for `functional.conv1d_transpose`.
        weight_attr, bias_attr: As for `Conv2DTranspose`.
        data_format: `"NCL"` or `"NLC"`.
        dtype: That of the parameters.
        rngs: For the initial parameters.

    >>> import numpy as np
    >>> Conv1DTranspose(1, 4, 2, stride=2, rngs=nnx.Rngs(0))(np.ones((1, 1, 5))).shape
    (1, 4, 10)
    """

    _rank = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Padding = 0,
        output_padding: Size = 0,
        groups: int = 1,
        dilation: Size = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCL",
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        options = kernel_size, stride, padding, output_padding, dilation, groups
        attrs = weight_attr, bias_attr
        super().__init__(
            in_channels, out_channels, *options, *attrs, data_format, dtype=dtype, rngs=rngs
        )


class Conv3DTranspose(_ConvTranspose):
    """`functional.conv3d_transpose` with a `weight [in, out / groups, kd, kh, kw]` and a bias.

    Args:
        in_channels, out_channels: Those of the input and the output. `groups` must divide both.
        kernel_size: An integer, or `[kd, kh, kw]`.
        stride, padding, output_padding, dilation, groups: As for `functional.conv3d_transpose`.
        weight_attr, bias_attr: As for `Conv2DTranspose`.
        data_format: `"NCDHW"` or `"NDHWC"`.
        dtype: That of the parameters.
        rngs: For the initial parameters.

    >>> import numpy as np
    >>> Conv3DTranspose(1, 2, 2, rngs=nnx.Rngs(0))(np.ones((1, 1, 2, 2, 2))).shape
    (1, 2, 3, 3, 3)
    """

    _rank = 3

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
        data_format: str = "NCDHW",
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        options = kernel_size, stride, padding, output_padding, dilation, groups
        attrs = weight_attr, bias_attr
        super().__init__(
            in_channels, out_channels, *options, *attrs, data_format, dtype=dtype, rngs=rngs
        )
