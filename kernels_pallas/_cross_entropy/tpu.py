"""Cross-entropy in Mosaic TPU: a grid of blocks of rows and classes, read once in each pass."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from kernels_pallas._cross_entropy import terms
from kernels_pallas._sharding import output_like

# 1 MiB of float32, which leaves room for double buffering and temporaries in a v5e's 16 MiB.
_BLOCK_ROWS = 128
_BLOCK_CLASSES = 2048


def row_sums(
    logits: jax.Array, origin: jax.Array, *, smooth: bool, interpret: bool
) -> terms.RowSums:
    rows, classes = logits.shape

    def kernel(logits_ref: Any, origin_ref: Any, *sum_refs: Any) -> None:
        @pl.when(pl.program_id(1) == 0)
        def start_rows() -> None:
            for ref, start in zip(sum_refs, (terms.LOWEST, 0, 0), strict=True):
                ref[...] = jnp.full(ref.shape, start, jnp.float32)

        x = logits_ref[...].astype(jnp.float32)
        # A last block that reaches past the row holds arbitrary values there.
        inside = _columns(x) < classes if classes % x.shape[1] else None
        sums = terms.RowSums(*(ref[...] for ref in sum_refs))
        sums = terms.add_block(sums, x, origin_ref[...], inside, smooth)
        for ref, value in zip(sum_refs, sums, strict=True):
            ref[...] = value

    grid, block, per_row = _tiling(logits)
    sums = pl.pallas_call(
        kernel,
        out_shape=[output_like(logits, (rows, 1), jnp.float32)] * 3,
        grid=grid,
        in_specs=[block, per_row],
        out_specs=[per_row] * 3,
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "arbitrary")),
        interpret=_interpreter(interpret),
    )(logits, origin[:, None])
    return terms.RowSums(*(column[:, 0] for column in sums))


def gradient(
    logits: jax.Array, targets: jax.Array, rows: terms.RowGradient, *, interpret: bool
) -> jax.Array:
    def kernel(logits_ref: Any, targets_ref: Any, *refs: Any) -> None:
        *coefficient_refs, gradient_ref = refs
        x = logits_ref[...].astype(jnp.float32)
        coefficients = terms.RowGradient(*(ref[...] for ref in coefficient_refs))
        values = terms.gradient_of(x, _columns(x), targets_ref[...], coefficients)
        gradient_ref[...] = values.astype(gradient_ref.dtype)

    grid, block, per_row = _tiling(logits)
    return pl.pallas_call(
        kernel,
        out_shape=output_like(logits, logits.shape, logits.dtype),
        grid=grid,
        in_specs=[block] + [per_row] * (1 + len(rows)),
        out_specs=block,
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "parallel")),
        interpret=_interpreter(interpret),
    )(logits, *(values[:, None] for values in (targets, *rows)))


def _tiling(logits: jax.Array) -> tuple[tuple[int, int], pl.BlockSpec, pl.BlockSpec]:
    """The grid, a block of logits, and the matching block of a value for each row."""
    rows, classes = logits.shape
    height, width = min(rows, _BLOCK_ROWS), min(classes, _BLOCK_CLASSES)
    return (
        (pl.cdiv(rows, height), pl.cdiv(classes, width)),
        pl.BlockSpec((height, width), lambda i, j: (i, j)),
        pl.BlockSpec((height, 1), lambda i, j: (i, 0)),
    )


def _columns(block: jax.Array) -> jax.Array:
    return pl.program_id(1) * block.shape[1] + lax.broadcasted_iota(jnp.int32, block.shape, 1)


def _interpreter(interpret: bool) -> Any:
    # Two cores, because one cannot race.
    return pltpu.InterpretParams(detect_races=True, num_cores_or_threads=2) if interpret else False
