"""Cross-entropy in Mosaic GPU, which reads each row once in each pass."""

from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._cross_entropy import terms
from kernels_pallas._rows import running
from kernels_pallas._rows.gpu import Windows
from kernels_pallas._runtime.sharding import output_like


def row_sums(
    logits: jax.Array, origin: jax.Array, *, smooth: bool, interpret: bool
) -> terms.RowSums:
    windows = Windows.of(logits)

    def kernel(logits_ref: Any, origin_ref: Any, sum_refs: terms.RowSums) -> None:
        origin = windows.load(origin_ref)

        def add(start: Any, lanes: terms.RowSums) -> terms.RowSums:
            x = windows.load(logits_ref, start)
            offset = windows.once(start, x - origin, 0.0)
            return terms.RowSums(
                *running.add_to_lanes(*lanes[:2], windows.once(start, x, -jnp.inf)),
                lanes.sum_offset + offset if smooth else lanes.sum_offset,
            )

        lanes = windows.fold(add, terms.RowSums(*windows.empty_lanes(), windows.full(0)))
        sums = *windows.join_lanes(*lanes[:2]), lanes.sum_offset.sum(-1)
        for ref, values in zip(sum_refs, sums, strict=True):
            windows.store(ref, 0, values)

    per_row = output_like(logits, (*logits.shape[:-1], 1), jnp.float32)
    results = terms.RowSums(*[per_row] * 3)  # type: ignore[arg-type]
    return windows.launch(kernel, results, logits, origin, interpret=interpret)


def gradient(
    logits: jax.Array, targets: jax.Array, rows: terms.RowGradient, *, interpret: bool
) -> jax.Array:
    windows = Windows.of(logits)

    def kernel(logits_ref: Any, targets_ref: Any, row_refs: Any, gradient_ref: Any) -> None:
        target, row = windows.load(targets_ref), terms.RowGradient(*map(windows.load, row_refs))

        @windows.for_each
        def write(start: Any) -> None:
            x, columns = windows.load(logits_ref, start), windows.columns(start)
            windows.store(gradient_ref, start, terms.gradient_of(x, columns, target, row))

    result = output_like(logits, logits.shape, logits.dtype)
    return windows.launch(kernel, result, logits, targets, rows, interpret=interpret)
