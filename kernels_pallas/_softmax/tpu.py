"""Softmax in Mosaic TPU. Rows that fit in a block are read once, and longer ones twice."""

from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._rows import running
from kernels_pallas._rows.tpu import Blocks
from kernels_pallas._softmax import terms


def softmax(
    x: jax.Array, scale: jax.Array, mask: Any, last_key: Any, *, interpret: bool
) -> jax.Array:
    def scores_of(visible: Any, *block: Any) -> jax.Array:
        return terms.only(visible, terms.scores(*block), -jnp.inf)

    def add(sums: Any, *block: Any) -> Any:
        return running.add_block(sums[0], sums[1], scores_of(*block))

    def normalise(visible: Any, x: jax.Array, scale: jax.Array, mask: Any, sums: Any) -> jax.Array:
        scores = scores_of(visible, x, scale, mask)
        if sums is None:
            return terms.softmax(scores)
        return jnp.exp(scores - sums[0]) * terms.reciprocal(sums[1])

    blocks, sums = Blocks.of(x, last_key), None
    if not blocks.hold_whole_rows:
        sums = blocks.fold(add, (running.LOWEST, 0), x, scale, mask, interpret=interpret)
    return blocks.map(normalise, x, scale, mask, sums, interpret=interpret)


def gradient(
    y: jax.Array, cotangent: jax.Array, scale: jax.Array, last_key: Any, *, interpret: bool
) -> jax.Array:
    def add(sums: Any, visible: Any, y: jax.Array, cotangent: jax.Array) -> Any:
        return [sums[0] + terms.only(visible, y * cotangent, 0.0).sum(-1, keepdims=True)]

    def pull_back(visible: Any, y: Any, cotangent: Any, scale: Any, sums: Any) -> jax.Array:
        (mean,) = sums or add([0.0], visible, y, cotangent)
        return terms.only(visible, scale * y * (cotangent - mean), 0.0)

    blocks, sums = Blocks.of(y, last_key), None
    if not blocks.hold_whole_rows:
        sums = blocks.fold(add, (0,), y, cotangent, interpret=interpret)
    return blocks.map(pull_back, y, cotangent, scale, sums, interpret=interpret)
