"""Max pooling in the kernels of `cpu.cc`."""

import math
from typing import Any

import jax

from kernels_pallas._max_pool import plain
from kernels_pallas._runtime.fused import Fused
from kernels_pallas._runtime.native import library
from kernels_pallas._windows import Windows


def _forward(x: jax.Array, *, keep: bool, windows: Windows) -> tuple[jax.Array, None]:
    shape = len(x), *windows.output, x.shape[-1]
    return library.call("max_pool", [shape], x, options=windows.as_options())[0], None


def _backward(operands: Any, y: jax.Array, _: None, d_y: jax.Array, *, windows: Windows) -> Any:
    (x,) = operands
    return (*library.call("max_pool_gradient", [x.shape], x, y, d_y, options=windows.as_options()),)


max_pool = Fused("max_pool", plain.max_pool, forward=_forward, backward=_backward)


def max_pool_of_volumes(x: jax.Array, windows: Windows) -> jax.Array:
    """The planes and then the depth, so that the first of equal maxima still gets the gradient."""
    batch, depth, *_, channels = x.shape
    planes = Windows._make(field[1:] for field in windows)
    y = max_pool(jax.lax.collapse(x, 0, 2), windows=planes)
    neutral: Any = Windows.square([math.prod(planes.output)], 1)
    columns = Windows._make(field[:1] + one for field, one in zip(windows, neutral, strict=True))
    y = max_pool(y.reshape(batch, depth, -1, channels), windows=columns)
    return y.reshape(batch, *windows.output, channels)
