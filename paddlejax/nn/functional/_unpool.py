"""Putting the maxima of max pooling back where they were."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, check_shape
from paddlejax.nn.functional._reduction import integers, nan_unless
from paddlejax.nn.functional._windows import Layout, Padding, Size


def max_unpool1d(
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    data_format: str = "NCL",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> jax.Array:
    """`max_unpool2d` with one spatial axis.

    Args:
        x, indices: What `max_pool1d` gave with `return_mask`. Both have one shape.
        kernel_size, stride, padding: Those of the pooling.
        data_format: `"NCL"` or `"NLC"`.
        output_size: As for `max_unpool2d`.

    Returns:
        An array like the pooling's input, in `data_format`.

    >>> max_unpool1d([[[4.0, 3.0]]], [[[1, 2]]], 2).tolist()
    [[[0.0, 4.0, 3.0, 0.0]]]
    """
    options = kernel_size, stride, padding, output_size
    return _max_unpool(Layout(1, data_format), x, indices, *options)


def max_unpool2d(
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    data_format: str = "NCHW",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> jax.Array:
    """Zeros, with each value of `x` at the pixel that `indices` names.

    Of values with one index, as overlapping windows give, the last is kept and gets the gradient.
    An index out of range makes its channel NaN.

    Args:
        x, indices: What `max_pool2d` gave with `return_mask`. Both have one shape.
        kernel_size, stride, padding: Those of the pooling.
        data_format: `"NCHW"` or `"NHWC"`.
        output_size: The output's sides, or its whole shape. It must be within a stride of the
            default, `(n - 1) * stride + kernel_size - before - after` for a side of `n`.

    Returns:
        An array like the pooling's input, in `data_format`.

    >>> max_unpool2d([[[[5.0]]]], [[[[2]]]], 2).tolist()
    [[[[0.0, 0.0], [5.0, 0.0]]]]
    """
    options = kernel_size, stride, padding, output_size
    return _max_unpool(Layout(2, data_format), x, indices, *options)


def max_unpool3d(
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    data_format: str = "NCDHW",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> jax.Array:
    """`max_unpool2d` with three spatial axes.

    Args:
        x, indices: What `max_pool3d` gave with `return_mask`. Both have one shape.
        kernel_size, stride, padding: Those of the pooling.
        data_format: `"NCDHW"` or `"NDHWC"`.
        output_size: As for `max_unpool2d`.

    Returns:
        An array like the pooling's input, in `data_format`.

    >>> max_unpool3d([[[[[5.0]]]]], [[[[[1]]]]], [2, 1, 1]).tolist()
    [[[[[0.0]], [[5.0]]]]]
    """
    options = kernel_size, stride, padding, output_size
    return _max_unpool(Layout(3, data_format), x, indices, *options)


def _max_unpool(
    layout: Layout,
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Size,
    stride: Size | None,
    padding: Padding,
    output_size: Sequence[int] | None,
) -> jax.Array:
    x = layout.checked(as_floating(x))
    indices = check_shape("indices", integers("indices", indices), x.shape)
    pooled = [x.shape[axis] for axis in layout.spatial_axes]
    image = _unpooled_sides(layout, pooled, kernel_size, stride, padding, output_size)
    pixels, channels = math.prod(image), layout.data_format.index("C")

    def plane(values: jax.Array, indices: jax.Array) -> jax.Array:
        values, indices = values.ravel(), indices.ravel()
        nowhere = jnp.full_like(indices, -1, shape=pixels)
        source = nowhere.at[indices].max(jnp.arange(len(values)), mode="clip")
        placed = jnp.where(source < 0, 0, values.at[source].get(mode="clip"))
        return nan_unless(((indices >= 0) & (indices < pixels)).all(), placed).reshape(image)

    return jax.vmap(jax.vmap(plane, channels - 1, channels - 1))(x, indices)


def _unpooled_sides(
    layout: Layout,
    pooled: list[int],
    kernel_size: Size,
    stride: Size | None,
    padding: Padding,
    output_size: Sequence[int] | None,
) -> tuple[int, ...]:
    if isinstance(padding, str):
        raise ValueError(f"Unpooling needs its padding as numbers, got {padding!r}.")
    kernel = layout.sizes("kernel_size", kernel_size)
    steps = kernel if stride is None else layout.sizes("stride", stride)
    axes = zip(pooled, steps, kernel, layout.explicit_padding(padding), strict=True)
    default = [(n - 1) * step + k - sum(pads) for n, step, k, pads in axes]
    if isinstance(output_size, Sequence) and len(output_size) == layout.rank + 2:
        output_size = [output_size[axis] for axis in layout.spatial_axes]
    sides = layout.sizes("output_size", default if output_size is None else output_size)
    if any(
        abs(side - usual) >= step for side, usual, step in zip(sides, default, steps, strict=True)
    ):
        raise ValueError(
            f"output_size must differ from {default} by less than the stride {steps}, got {sides}."
        )
    return sides
