"""The pass over time in the kernels of `cpu.cc`."""

from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._recurrence import xla
from kernels_pallas._recurrence.xla import Cell, Weights
from kernels_pallas._runtime.fused import Fused
from kernels_pallas._runtime.native import library


def _inputs(x: jax.Array, weights: Weights, state: Any, real: Any) -> tuple[Any, ...]:
    return x, *weights[:4], *(*state, None)[:2], real


def _kept_shapes(x: jax.Array, weights: Weights) -> list[tuple[int, ...]]:
    """Those of the gates and of the memory."""
    return [(*x.shape[:2], size) for size in weights.weight_hh.shape]


def _kept(x: jax.Array, weights: Weights, *_: Any, **__: Any) -> Any:
    return tuple(jnp.zeros(shape, x.dtype) for shape in _kept_shapes(x, weights))


def _forward(*operands: Any, keep: bool, cell: Cell, reverse: bool) -> Any:
    shapes, inputs = _kept_shapes(*operands[:2]), _inputs(*operands)
    outputs, gates, memory = library.call(
        "recurrence", [shapes[1], *shapes], *inputs, options=[reverse]
    )
    last = 0 if reverse else -1
    return (outputs, (outputs[last], memory[last])[: cell.states]), (gates, memory)


def _backward(
    operands: Any, results: Any, kept: Any, cotangents: Any, *, cell: Cell, reverse: bool
) -> Any:
    inputs, (d_outputs, d_state) = _inputs(*operands), cotangents
    d_x, *others = library.call(
        "recurrence_gradient",
        [None if array is None else array.shape for array in inputs[:7]],
        *(*inputs, results[0], *kept, d_outputs, *d_state),
        options=[reverse],
    )
    return d_x, Weights(*others[:4]), tuple(others[4:][: cell.states]), None


run = Fused("recurrence", xla.run, forward=_forward, backward=_backward, kept=_kept)
