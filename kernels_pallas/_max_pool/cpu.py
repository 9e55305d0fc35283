"""Max pooling in the kernels of `cpu.cc`."""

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
