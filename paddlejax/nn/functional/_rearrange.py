"""Moving values between pixels and channels: shuffles, im2col and col2im."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._internal import Windows
from paddlejax._core.checks import check_count, is_inexact, is_integer, widen
from paddlejax.nn.functional._windows import Layout, Size

_NCHW = Layout(2, "NCHW")


def pixel_shuffle(
    x: ArrayLike, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> jax.Array:
    """Spread each run of `r * r` channels over `r` by `r` pixels:

        y[c, h * r + i, w * r + j] = x[(c * r + i) * r + j, h, w]

    From Shi et al. (2016), "Real-Time Single Image and Video Super-Resolution".

    Args:
        x: `[batch, channels, height, width]`, or `[batch, height, width, channels]` for `"NHWC"`.
        upscale_factor: `r`, whose square must divide the channels.
        data_format: `"NCHW"` or `"NHWC"`.

    Returns:
        `[batch, channels / r**2, height * r, width * r]` in `data_format`.

    >>> pixel_shuffle(jnp.arange(4).reshape(1, 4, 1, 1), 2).tolist()
    [[[[0, 1], [2, 3]]]]
    """
    check_count("upscale_factor", r := upscale_factor)
    layout = Layout(2, data_format)
    x = layout.to_channels_last(x)
    batch, height, width, channels = x.shape
    kept = _divided("channels", channels, "upscale_factor squared", r * r)
    y = x.reshape(batch, height, width, kept, r, r).transpose(0, 1, 4, 2, 5, 3)
    # One axis at a time, which is all that a reshape may merge or split on an explicit mesh.
    return layout.from_channels_last(jax.lax.collapse(jax.lax.collapse(y, 3, 5), 1, 3))


def pixel_unshuffle(
    x: ArrayLike, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> jax.Array:
    """The inverse of `pixel_shuffle`.

    Args:
        x: `[batch, channels, height, width]`, or `[batch, height, width, channels]` for `"NHWC"`.
        downscale_factor: `r`, which must divide both sides.
        data_format: `"NCHW"` or `"NHWC"`.

    Returns:
        `[batch, channels * r**2, height / r, width / r]` in `data_format`.

    >>> pixel_unshuffle(jnp.ones((1, 3, 4, 6)), 2).shape
    (1, 12, 2, 3)
    """
    check_count("downscale_factor", r := downscale_factor)
    layout = Layout(2, data_format)
    x = layout.to_channels_last(x)
    batch, channels = x.shape[::3]
    height = _divided("height", x.shape[1], "downscale_factor", r)
    width = _divided("width", x.shape[2], "downscale_factor", r)
    y = x.reshape(batch, height, r, *x.shape[2:]).reshape(batch, height, r, width, r, channels)
    return layout.from_channels_last(jax.lax.collapse(y.transpose(0, 1, 3, 5, 2, 4), 3))


def channel_shuffle(
    x: ArrayLike, groups: int, data_format: str = "NCHW", name: str | None = None
) -> jax.Array:
    """Interleave `groups` runs of channels, as in Zhang et al. (2018), "ShuffleNet".

    Args:
        x: `[batch, channels, height, width]`, or `[batch, height, width, channels]` for `"NHWC"`.
        groups: The number of runs, which must divide the channels.
        data_format: `"NCHW"` or `"NHWC"`.

    Returns:
        An array like `x`.

    >>> channel_shuffle(jnp.arange(6).reshape(1, 1, 1, 6), 2, "NHWC").tolist()
    [[[[0, 3, 1, 4, 2, 5]]]]
    """
    check_count("groups", groups)
    layout = Layout(2, data_format)
    x = layout.to_channels_last(x)
    runs = x.reshape(*x.shape[:3], groups, _divided("channels", x.shape[3], "groups", groups))
    return layout.from_channels_last(runs.mT.reshape(x.shape))


def unfold(
    x: ArrayLike,
    kernel_sizes: Size,
    strides: Size = 1,
    paddings: Size = 0,
    dilations: Size = 1,
    name: str | None = None,
) -> jax.Array:
    """Each window of a convolution as a column, which is im2col.

    Args:
        x: `[batch, channels, height, width]`.
        kernel_sizes, strides, dilations: Each an integer, or a pair for the height and the width.
        paddings: Zeros around the image: an integer, `[height, width]`, or `[top, left, bottom,
            right]`, which is not the order of `conv2d`.

    Returns:
        `[batch, channels * kh * kw, windows]`, with both axes in row-major order.

    >>> unfold(jnp.array([[[[1, 2, 3]]]]), [1, 2]).tolist()
    [[[1, 2], [2, 3]]]
    """
    x = _NCHW.checked(x)
    return _unfold(x, _windows(x.shape[2:], kernel_sizes, strides, paddings, dilations))


def fold(
    x: ArrayLike,
    output_sizes: Size,
    kernel_sizes: Size,
    strides: Size = 1,
    paddings: Size = 0,
    dilations: Size = 1,
    name: str | None = None,
) -> jax.Array:
    """Add each column into its window of an image, which is col2im, the transpose of `unfold`.

    Args:
        x: `[batch, channels * kh * kw, windows]`.
        output_sizes: The image's `[height, width]`, or one integer for both.
        kernel_sizes, strides, paddings, dilations: As for `unfold`.

    Returns:
        `[batch, channels, height, width]`.

    >>> fold(jnp.array([[[1, 2], [2, 3]]]), [1, 3], [1, 2]).tolist()
    [[[[1, 4, 3]]]]
    """
    x, image = jnp.asarray(x), _NCHW.sizes("output_sizes", output_sizes)
    windows = _windows(image, kernel_sizes, strides, paddings, dilations)
    taps, count = math.prod(windows.kernel), math.prod(windows.output)
    if x.ndim != 3 or x.shape[1] % taps or x.shape[2] != count:
        raise ValueError(
            f"These windows fold [batch, channels * {taps}, {count}] into images of {image}, but"
            f" got shape {x.shape}."
        )
    return _fold(x, windows)


def _divided(what: str, size: int, option: str, divisor: int) -> int:
    if size % divisor:
        raise ValueError(f"{option}, {divisor}, must divide the input's {what}, {size}.")
    return size // divisor


def _windows(
    image: tuple[int, ...], kernel_sizes: Size, strides: Size, paddings: Size, dilations: Size
) -> Windows:
    widths = tuple(paddings) if isinstance(paddings, Sequence) else (paddings,) * 2
    if len(widths) not in (2, 4) or not all(is_integer(w) and w >= 0 for w in widths):
        raise ValueError(
            "paddings must be an integer, [height, width] or [top, left, bottom, right], and never"
            f" negative; got {paddings!r}."
        )
    windows = Windows(
        image,
        _NCHW.sizes("kernel_sizes", kernel_sizes),
        _NCHW.sizes("strides", strides),
        _NCHW.sizes("dilations", dilations),
        tuple(zip(widths[:2], widths[-2:], strict=True)),
    )
    _NCHW.check_fit(windows)
    return windows


def _spreads(windows: Windows, axis: int) -> list[tuple[int, int, int]]:
    """For each kernel position along an axis, the `lax.pad` from the windows to their pixels."""
    stride, (before, _) = windows.stride[axis], windows.padding[axis]
    slack = windows.image[axis] - (windows.output[axis] - 1) * stride - 1
    starts = range(-before, windows.span[axis] - before, windows.dilation[axis])
    return [(start, slack - start, stride - 1) for start in starts]


def _padded(x: jax.Array, axis: int, widths: tuple[int, int, int]) -> jax.Array:
    edges = [widths if i == x.ndim + axis else (0, 0, 0) for i in range(x.ndim)]
    return jax.lax.pad(x, jnp.zeros((), x.dtype), edges)


# Both go one axis at a time, so that the program has kh + kw steps and not kh * kw.


@functools.partial(jax.jit, static_argnums=1)
def _unfold(x: jax.Array, windows: Windows) -> jax.Array:
    y = widen(x) if is_inexact(x) else x  # For the gradient's sake, which is `fold`.
    for axis in (-1, -2):
        taps = [
            jax.lax.slice_in_dim(_padded(y, axis, (-low, -high, 0)), 0, None, gap + 1, axis)
            for low, high, gap in _spreads(windows, axis)
        ]
        y = jnp.stack(taps, 2)
    return jax.lax.collapse(jax.lax.collapse(y, 4), 1, 4).astype(x.dtype)


@functools.partial(jax.jit, static_argnums=1)
def _fold(x: jax.Array, windows: Windows) -> jax.Array:
    channels = x.shape[1] // math.prod(windows.kernel)
    y = x.reshape(x.shape[0], channels, *windows.kernel, x.shape[2])
    y = (widen(y) if is_inexact(y) else y).reshape(*y.shape[:4], *windows.output)
    for axis in (-2, -1):
        taps = zip(jnp.unstack(y, axis=2), _spreads(windows, axis), strict=True)
        y = functools.reduce(jnp.add, (_padded(tap, axis, spread) for tap, spread in taps))
    return y.astype(x.dtype)
