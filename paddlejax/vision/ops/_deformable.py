"""Deformable convolution."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax import nn
from paddlejax._core.checks import as_floating, check_count, check_shape, working_dtype
from paddlejax.nn._internal import Attr, Layout, Size, sample_linearly, value_of

_NCHW = Layout(2, "NCHW")


def deform_conv2d(
    x: ArrayLike,
    offset: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: ArrayLike | None = None,
    name: str | None = None,
) -> jax.Array:
    """`conv2d` in which each kernel position `j` of each window `i` is moved, and maybe scaled:

        y[o, i] = bias[o] + sum over c, j of weight[o, c, j] * mask[j, i] * x[c, p + offset[j, i]]

    where `p` is the pixel that `conv2d` reads. `x` is interpolated bilinearly, with zeros outside.
    From Dai et al. (2017), "Deformable Convolutional Networks", and with a mask from Zhu et al.
    (2019), "Deformable ConvNets v2".

    Args:
        x: `[batch, in, height, width]`.
        offset: `[batch, deformable_groups * kh * kw * 2, new height, new width]`, in pixels. Of
            each pair of channels, the first moves down and the second to the right.
        weight: `[out, in / groups, kh, kw]`.
        bias: `[out]`, or None.
        stride, padding, dilation, groups: As for `nn.functional.conv2d`.
        deformable_groups: The number of runs of input channels with offsets and masks of their own.
        mask: `[batch, deformable_groups * kh * kw, new height, new width]`, or None for ones.

    Returns:
        `[batch, out, new height, new width]`, with the sides of `conv2d`.

    >>> x, offset = np.array([[[[2.0, 4.0]]]]), np.array([[[[0.0, 0.0]], [[0.5, 0.5]]]])
    >>> deform_conv2d(x, offset, np.ones((1, 1, 1, 1))).tolist()
    [[[[3.0, 2.0]]]]
    """
    x, weight = _NCHW.to_channels_last(as_floating(x)), jnp.asarray(weight)
    check_count("groups", groups)
    _check_deformable_groups(deformable_groups, x.shape[-1])
    if weight.ndim != 4 or weight.shape[0] % groups or weight.shape[1] * groups != x.shape[-1]:
        raise ValueError(
            f"For {x.shape[-1]} channels in {groups} group(s), weight must be [out, in / groups,"
            f" kh, kw] with out a multiple of groups; got {weight.shape}."
        )
    windows = _NCHW.windows(x, weight.shape[2:], stride, padding, dilation)
    _NCHW.check_fit(windows)
    batch, taps = x.shape[0], deformable_groups * math.prod(windows.kernel)
    offset = check_shape("offset", offset, (batch, 2 * taps, *windows.output))
    mask = None if mask is None else check_shape("mask", mask, (batch, taps, *windows.output))
    bias = None if bias is None else check_shape("bias", bias, weight.shape[:1])
    y = _convolve(x, offset, mask, weight, bias, windows, deformable_groups, groups)
    return _NCHW.from_channels_last(y)


class DeformConv2D(nn.Layer):
    """`deform_conv2d` with the `weight` and `bias` of a `Conv2D`, and their initial values.

    Args:
        in_channels, out_channels: Those of the input and the output. `groups` must divide both.
        kernel_size: An integer, or `[kh, kw]`.
        stride, padding, dilation, deformable_groups, groups: As for the function.
        weight_attr, bias_attr: As for `nn.Conv2D`.
        dtype: That of the parameters.
        rngs: For the initial parameters.

    >>> layer = DeformConv2D(1, 4, 2, rngs=nnx.Rngs(0))
    >>> layer(np.ones((1, 1, 3, 3)), np.zeros((1, 8, 2, 2))).shape
    (1, 4, 2, 2)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        options = kernel_size, stride, padding, dilation, groups, "zeros", weight_attr, bias_attr
        rigid = nn.Conv2D(in_channels, out_channels, *options, dtype=dtype, rngs=rngs)
        _check_deformable_groups(deformable_groups, in_channels)
        self.weight, self.bias = rigid.weight, nnx.data(rigid.bias)
        self.stride, self.padding, self.dilation = rigid.stride, rigid.padding, rigid.dilation
        self.deformable_groups, self.groups = deformable_groups, groups

    def forward(self, x: ArrayLike, offset: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
        """Convolve `x` at the moved taps.

        Args:
            x, offset, mask: As for `deform_conv2d`.

        Returns:
            `[batch, out, new height, new width]`.
        """
        options = self.stride, self.padding, self.dilation, self.deformable_groups, self.groups
        return deform_conv2d(x, offset, self.weight[...], value_of(self.bias), *options, mask)


def _check_deformable_groups(count: int, channels: int) -> None:
    check_count("deformable_groups", count)
    if channels % count:
        raise ValueError(f"deformable_groups={count} must divide the {channels} input channels.")


@functools.partial(jax.jit, static_argnums=(5, 6, 7))
def _convolve(
    x: jax.Array,
    offset: jax.Array,
    mask: jax.Array | None,
    weight: jax.Array,
    bias: jax.Array | None,
    windows: Any,
    parts: int,
    groups: int,
) -> jax.Array:
    """By im2col, with the channels of `x` and of the result last. `parts` are deformable groups."""
    dtype, wide = jnp.result_type(x, weight), working_dtype(x, offset, weight)
    batch, taps = x.shape[0], math.prod(windows.kernel)

    def by_window(values: jax.Array) -> jax.Array:
        """`[batch, *output, taps, parts, 1 or 2]`"""
        each = values.shape[1] // (parts * taps)
        split = values.astype(wide).reshape(batch, parts, taps, each, *windows.output)
        return split.transpose(0, 4, 5, 2, 1, 3)

    window = np.moveaxis(np.indices(windows.output), 0, -1) * windows.stride
    tap = np.indices(windows.kernel).reshape(2, taps).T * windows.dilation
    before = [before for before, _ in windows.padding]
    rigid = jnp.asarray(window - before, wide)[:, :, None, None] + jnp.asarray(tap, wide)[:, None]
    places = rigid + by_window(offset)
    # A place of exactly -1 reads zeros, and as in Paddle and torchvision it has no gradient.
    # Offsets start at zero, so that is where the padding's taps first lie.
    places = jnp.where(places <= -1, -2, places)
    image = (
        x.astype(wide).reshape(*x.shape[:3], parts, x.shape[3] // parts).transpose(0, 3, 1, 2, 4)
    )
    sample = jax.vmap(sample_linearly, (0, 0, None))
    columns = sample(image, jnp.unstack(places, axis=-1), jnp.arange(parts))
    if mask is not None:
        columns *= by_window(mask)

    outputs, inputs = weight.shape[0] // groups, weight.shape[1]
    columns = jax.lax.collapse(columns.astype(dtype), 4).reshape(*columns.shape[:4], groups, inputs)
    kernel = weight.astype(dtype).reshape(groups, outputs, inputs, taps)
    y = jnp.einsum("nhwkgi,goik->nhwgo", columns, kernel, preferred_element_type=wide)
    y = jax.lax.collapse(y, 3)
    return (y if bias is None else y + bias).astype(dtype)
