"""Convolutions."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas._internal import Convolution
from paddlejax._core.checks import check_choice
from paddlejax._core.paths import AXES_TAG
from paddlejax.nn._parameters import Attr, normal, parameter, required_weight, value_of
from paddlejax.nn._windowed import Windowed
from paddlejax.nn.functional._conv import convolution
from paddlejax.nn.functional._windows import Layout, Padding, Size

_PAD_MODES = {"zeros": None, "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class _Conv(Windowed):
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
        bias: bool = True,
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
        bias_attr = bias_attr if bias else False
        self.bias = parameter("bias", bias_attr, initializers.zeros, (out_channels,), dtype, rngs)

    def forward(self, x: ArrayLike) -> jax.Array:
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
        weight_attr: A `ParamAttr` or an initializer. Default: normal with variance
            `2 / (in * kh * kw)`, after He et al. (2015), "Delving Deep into Rectifiers".
        bias_attr: A `ParamAttr`, an initializer, or False for no bias. Default: zeros.
        data_format: `"NCHW"` or `"NHWC"`.
        bias: False is another way to ask for no bias.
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
        bias: False is another way to ask for no bias.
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
        bias: bool = True,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        options = kernel_size, stride, padding, dilation, groups, padding_mode
        rest = weight_attr, bias_attr, data_format
        super().__init__(
            in_channels, out_channels, *options, *rest, bias=bias, dtype=dtype, rngs=rngs
        )


class Conv3D(_Conv):
    """`functional.conv3d` with a `weight [out, in / groups, kd, kh, kw]` and a `bias [out]`.

    Args:
        in_channels, out_channels: Those of the input and the output. `groups` must divide both.
        kernel_size: An integer, or `[kd, kh, kw]`.
        stride, padding, dilation, groups: As for `functional.conv3d`.
        padding_mode, weight_attr, bias_attr: As for `Conv2D`.
        data_format: `"NCDHW"` or `"NDHWC"`.
        bias: False is another way to ask for no bias.
        dtype: That of the parameters.
        rngs: For the initial parameters.

    >>> import numpy as np
    >>> Conv3D(1, 2, 2, rngs=nnx.Rngs(0))(np.ones((1, 1, 3, 3, 3))).shape
    (1, 2, 2, 2, 2)
    """

    _rank, _sparsity_axes = 3, (-4, -5)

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
        data_format: str = "NCDHW",
        *,
        bias: bool = True,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        options = kernel_size, stride, padding, dilation, groups, padding_mode
        rest = weight_attr, bias_attr, data_format
        super().__init__(
            in_channels, out_channels, *options, *rest, bias=bias, dtype=dtype, rngs=rngs
        )
