"""Cross-entropy in Mosaic TPU, which reads each block of logits once in each pass."""

from typing import Any

import jax

from kernels_pallas._cross_entropy import terms
from kernels_pallas._rows import running
from kernels_pallas._rows.tpu import Blocks


def row_sums(
    logits: jax.Array, origin: jax.Array, *, smooth: bool, interpret: bool
) -> terms.RowSums:
    def add(sums: Any, inside: Any, x: jax.Array, origin: jax.Array) -> terms.RowSums:
        return terms.add_block(terms.RowSums(*sums), x, origin, inside, smooth)

    blocks, initial = Blocks.of(logits), (running.LOWEST, 0, 0)
    return terms.RowSums(*blocks.fold(add, initial, logits, origin, interpret=interpret))


def gradient(
    logits: jax.Array, targets: jax.Array, rows: terms.RowGradient, *, interpret: bool
) -> jax.Array:
    def of_block(inside: Any, x: jax.Array, targets: jax.Array, rows: Any) -> jax.Array:
        return terms.gradient_of(x, blocks.positions(-1), targets, rows)

    blocks = Blocks.of(logits)
    return blocks.map(of_block, logits, targets, rows, interpret=interpret)
