"""Cross-entropy in the kernels of `cpu.cc`, which read each row from memory once."""

import jax

from kernels_pallas._cross_entropy import terms
from kernels_pallas._dtypes import widened
from kernels_pallas._runtime.native import library


def row_sums(
    logits: jax.Array, origin: jax.Array, *, smooth: bool, interpret: bool
) -> terms.RowSums:
    columns, operands = [(*logits.shape[:-1], 1)] * 3, widened((logits, origin))
    return terms.RowSums(*library.call("cross_entropy_sums", columns, *operands, options=[smooth]))


def gradient(
    logits: jax.Array, targets: jax.Array, rows: terms.RowGradient, *, interpret: bool
) -> jax.Array:
    operands = widened((logits, targets, *rows))
    return library.call("cross_entropy_gradient", [logits.shape], *operands)[0].astype(logits.dtype)
