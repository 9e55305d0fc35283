"""The derivative in both modes, neither of which holds all the logits.

JAX's transpose of a loop over slices adds up a whole weight at every turn. So the tangent is a
linear primitive with a transpose of its own.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax

from kernels_pallas._cross_entropy.terms import RowSums
from kernels_pallas._linear_cross_entropy.chunks import Chunks, Projection
from kernels_pallas._runtime.primitive import Kernel

_Pair = tuple[jax.Array, jax.Array]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def loss_terms(chunks: Chunks, x: jax.Array, projection: Projection, targets: jax.Array) -> _Pair:
    return chunks.loss_terms(x, projection, targets)[0]


@loss_terms.defjvp
def _loss_terms_jvp(chunks: Chunks, primals: Any, tangents: Any) -> tuple[_Pair, _Pair]:
    result, sums = chunks.loss_terms(*primals)
    return result, _tangents(*primals, sums, tangents[:2], back_end=None, chunks=chunks)


def _evaluate(
    x: Any, projection: Projection, targets: Any, sums: RowSums, tangents: Any, *, chunks: Chunks
) -> _Pair:
    terms_of = functools.partial(chunks._replace(kernels=None).loss_terms, targets=targets)
    return jax.jvp(terms_of, (x, projection), tangents, has_aux=True)[1]


def _transpose(cotangents: _Pair, *others: Any, back_end: None, chunks: Chunks) -> Any:
    x, projection, targets, sums = others
    return chunks.gradients(x, projection, targets, sums, cotangents)


def _batch(call: Callable[..., _Pair], size: int, batched: Any, *operands: Any) -> _Pair:
    def repeated(values: Any, has_batch: Any) -> Any:
        return jax.tree.map(
            lambda x, has: x if has else jax.lax.broadcast(x, (size,)), values, has_batch
        )

    def member(i: jax.Array) -> _Pair:
        return call(*jax.tree.map(lambda x, has: x[i] if has else x, operands, batched))

    if any(jax.tree.leaves((batched[1], batched[-1][1]))):  # Several projections take turns.
        return jax.lax.map(member, jax.lax.iota("int32", size))
    # With one projection a batch is just more rows, and needs no weight gradient for each member.
    _, projection, _, _, (of_x, of_projection) = operands
    x, targets, sums = (repeated(operands[i], batched[i]) for i in (0, 2, 3))
    return call(x, projection, targets, sums, (repeated(of_x, batched[-1][0]), of_projection))


_tangents = Kernel("linear_cross_entropy_tangent", _evaluate, batch=_batch, transpose=_transpose)
