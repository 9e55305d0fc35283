"""Layer norm in the kernels of `cpu.cc`, which read each row from memory once."""

from typing import Any

import jax

from kernels_pallas._layer_norm import xla
from kernels_pallas._runtime.fused import Fused
from kernels_pallas._runtime.native import library


def _forward(x: jax.Array, *others: jax.Array, keep: bool) -> tuple[jax.Array, None]:
    return library.call("layer_norm", [x.shape], x, *others)[0], None


def _backward(operands: Any, _: Any, kept: None, d_y: jax.Array) -> Any:
    x, weight, _, epsilon = operands
    shapes = [array.shape for array in operands]
    return tuple(library.call("layer_norm_gradient", shapes, x, weight, epsilon, d_y))


layer_norm = Fused("layer_norm", xla.layer_norm, forward=_forward, backward=_backward)
