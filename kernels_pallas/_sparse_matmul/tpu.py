"""A few rows in Mosaic TPU. Each block is expanded in vector memory, and goes to the matrix unit.

With `x` split by the place of an input in its eight, the expansion moves nothing between lanes, and
the product is a sum of eight.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from kernels_pallas._runtime.sharding import output_like
from kernels_pallas._sparse_matmul.packing import rows_of

_ROWS, _EIGHTS, _OUTPUTS = 128, 128, 512  # In a block.


def product(x: jax.Array, values: jax.Array, positions: jax.Array, *, interpret: bool) -> jax.Array:
    eights, outputs = positions.shape
    height, depth, width = min(_ROWS, len(x)), min(_EIGHTS, eights), min(_OUTPUTS, outputs)
    steps = pl.cdiv(eights, depth)

    def kernel(x_ref: Any, values_ref: Any, positions_ref: Any, y_ref: Any) -> None:
        step = pl.program_id(2)
        kept = [values_ref[j].astype(jnp.float32) for j in range(4)]
        if eights % depth:  # What lies beyond the array may be NaN.
            t = step * depth + lax.broadcasted_iota(jnp.int32, (depth, width), 0)
            kept = [jnp.where(t < eights, value, 0.0) for value in kept]
        places, total = positions_ref[...].astype(jnp.int32), jnp.zeros(y_ref.shape, jnp.float32)
        for place in range(8):
            rows = rows_of(kept, places, place).astype(x.dtype)
            total += jnp.dot(x_ref[place], rows, preferred_element_type=jnp.float32)

        @pl.when(step == 0)
        def _() -> None:
            y_ref[...] = jnp.zeros_like(total)

        y_ref[...] += total

    by_place = jnp.pad(x, [(0, 0), (0, 8 * (steps * depth - eights))]).reshape(len(x), -1, 8)
    return pl.pallas_call(
        kernel,
        out_shape=output_like(x, (len(x), outputs), jnp.float32),
        grid=(pl.cdiv(len(x), height), pl.cdiv(outputs, width), steps),
        in_specs=[
            pl.BlockSpec((8, height, depth), lambda i, j, k: (0 * i, i, k)),
            pl.BlockSpec((4, depth, width), lambda i, j, k: (0 * i, k, j)),
            pl.BlockSpec((depth, width), lambda i, j, k: (k, j)),
        ],
        out_specs=pl.BlockSpec((height, width), lambda i, j, k: (i, j)),
        compiler_params=pltpu.CompilerParams(
            dimension_semantics=("parallel", "parallel", "arbitrary")
        ),
        interpret=pltpu.InterpretParams(detect_races=True) if interpret else False,
    )(by_place.transpose(2, 0, 1), values, positions.view(jnp.int8))
