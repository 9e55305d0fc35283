"""Transposed convolution, and convolution of volumes, from the three passes of `cpu.cc`.

A convolution's output and its two gradients are the partial derivatives of one trilinear form,
`<d_y, convolve(x, weight)>`. The transposed convolution is the input gradient, so the other two
passes are its own gradients. A volume is a batch of images, one for each output slice, whose
channels are those of every input slice that it reads.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._batch_norm import cpu as norms
from kernels_pallas._convolution import xla
from kernels_pallas._runtime import dispatch
from kernels_pallas._runtime.fused import Fused
from kernels_pallas._runtime.native import library
from kernels_pallas._windows import Windows


def transposed_convolution(
    x: jax.Array, weight: jax.Array, windows: Windows, groups: int
) -> jax.Array:
    """The input gradient of the convolution over `windows`, for a cotangent `x`.

    Args:
        x: `[batch, *sides, in]`. A side is that of `windows.output`, or stops short of it.
        weight: `[in, out / groups, *windows.kernel]`, in the dtype of `x`.
        windows: Those on the result.
        groups: The number of runs of channels that are convolved apart from each other.

    Returns:
        `[batch, *windows.image, out]`.
    """
    is_served = windows.output == x.shape[1:-1] and x.dtype != bool
    if is_served and dispatch.on_cpu(x, weight):
        return _transposed(x, weight, windows=windows, groups=groups).astype(x.dtype)
    return _plain_transposed(x, weight, windows=windows, groups=groups)


def _plain_transposed(x: jax.Array, weight: jax.Array, *, windows: Windows, groups: int) -> Any:
    """A fractionally strided convolution with the reversed kernel."""
    rank = windows.rank
    axes = zip(
        x.shape[1:-1], windows.image, windows.stride, windows.span, windows.padding, strict=True
    )
    edges = [
        (span - 1 - before, size + before - (n - 1) * stride - 1)
        for n, size, stride, span, (before, _) in axes
    ]
    by_group = jnp.flip(weight, tuple(range(2, rank + 2))).reshape(groups, -1, *weight.shape[1:])
    return jax.lax.conv_general_dilated(
        x,
        jax.lax.collapse(by_group.transpose(*range(3, rank + 3), 1, 0, 2), rank + 1),
        (1,) * rank,
        edges,
        lhs_dilation=windows.stride,
        rhs_dilation=windows.dilation,
        dimension_numbers=xla.dimension_numbers(rank, spatial_first=True),
        feature_group_count=groups,
    )


def _stacked(x: jax.Array, windows: Windows, groups: int) -> jax.Array:
    """`[batch * output slices, height, width, groups * kd * in / groups]`."""
    depth = Windows._make(field[:1] for field in windows)
    taps = depth.taps(jax.lax.collapse(x, 2), 0)
    by_group = [tap.reshape(-1, *x.shape[2:4], groups, x.shape[4] // groups) for tap in taps]
    return jax.lax.collapse(jnp.concatenate(by_group, -1), 3)


def _stacked_weight(weight: jax.Array) -> jax.Array:
    return jax.lax.collapse(weight.swapaxes(1, 2), 1, 3)


def _in_slices(windows: Windows) -> Windows:
    return Windows._make(field[1:] for field in windows)


def _output(x: jax.Array, weight: jax.Array, windows: Windows, groups: int) -> jax.Array:
    shape = len(x), *windows.output, len(weight)
    if windows.rank == 3:
        images = _stacked(x, windows, groups)
        return _output(images, _stacked_weight(weight), _in_slices(windows), groups).reshape(shape)
    inputs = x, weight, None, None, *norms.arrays_of(None)
    options = [*windows.as_options(), groups, norms.code_of(None)]
    return library.call("convolution", [shape, None, None], *inputs, options=options)[0]


def _input_gradient(d_y: jax.Array, weight: jax.Array, windows: Windows, groups: int) -> jax.Array:
    shape = len(d_y), *windows.image, weight.shape[1] * groups
    if windows.rank == 3:
        images = jax.lax.collapse(d_y, 0, 2)
        d_images = _input_gradient(images, _stacked_weight(weight), _in_slices(windows), groups)
        stack = functools.partial(_stacked, windows=windows, groups=groups)
        return jax.linear_transpose(stack, jax.typeof(d_y).update(shape=shape))(d_images)[0]
    options = [*windows.as_options(), groups]
    return library.call("convolution_input_gradient", [shape], d_y, weight, options=options)[0]


def _weight_gradient(x: jax.Array, d_y: jax.Array, windows: Windows, groups: int) -> jax.Array:
    shape = d_y.shape[-1], x.shape[-1] // groups, *windows.kernel
    if windows.rank == 3:
        images = _stacked(x, windows, groups), jax.lax.collapse(d_y, 0, 2)
        d_stacked = _weight_gradient(*images, _in_slices(windows), groups)
        return d_stacked.reshape(shape[0], shape[2], shape[1], *shape[3:]).swapaxes(1, 2)
    options = [*windows.as_options(), groups]
    return library.call("convolution_weight_gradient", [shape], x, d_y, options=options)[0]


def _backward(operands: Any, y: Any, kept: None, d_y: jax.Array, **options: Any) -> Any:
    x, weight = operands
    return _input_gradient(d_y, weight, **options), _weight_gradient(x, d_y, **options)


def _transposed_backward(operands: Any, y: Any, kept: None, d_y: jax.Array, **options: Any) -> Any:
    x, weight = operands
    return _output(d_y, weight, **options), _weight_gradient(d_y, x, **options)


of_volumes = Fused(
    "volume_convolution",
    xla.output,
    forward=lambda *operands, keep, **options: (_output(*operands, **options), None),
    backward=_backward,
)
_transposed = Fused(
    "transposed_convolution",
    _plain_transposed,
    forward=lambda *operands, keep, **options: (_input_gradient(*operands, **options), None),
    backward=_transposed_backward,
)
