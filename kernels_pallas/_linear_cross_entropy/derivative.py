"""The derivative in both modes, neither of which holds all the logits.

A `custom_vjp` would rule out forward mode, and JAX's transpose of a loop over slices adds up a
whole weight at every turn. So the tangent is a linear primitive with a transpose of its own.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from kernels_pallas._cross_entropy.terms import RowSums
from kernels_pallas._linear_cross_entropy.chunks import Chunks, Projection


class _Operands(NamedTuple):
    x: Any
    targets: Any
    sums: RowSums
    x_tangent: Any
    projection: Projection
    projection_tangent: Projection


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def loss_terms(
    chunks: Chunks, x: jax.Array, projection: Projection, targets: jax.Array
) -> tuple[jax.Array, jax.Array]:
    return chunks.loss_terms(x, projection, targets)[0]


@loss_terms.defjvp
def _loss_terms_jvp(chunks: Chunks, primals: Any, tangents: Any) -> Any:
    x, projection, targets = primals
    result, sums = chunks.loss_terms(*primals)
    operands = _Operands(x, targets, sums, tangents[0], projection, tangents[1])
    return result, tuple(_bind(operands, chunks))


def _bind(operands: _Operands, chunks: Chunks) -> list[jax.Array]:
    leaves, structure = jax.tree.flatten(operands)
    return _tangent.bind(*leaves, chunks=chunks, structure=structure)


def _evaluate(*leaves: Any, chunks: Chunks, structure: Any) -> list[jax.Array]:
    at = structure.unflatten(leaves)
    terms_of = functools.partial(chunks.loss_terms, targets=at.targets)
    tangents = at.x_tangent, at.projection_tangent
    return list(jax.jvp(terms_of, (at.x, at.projection), tangents, has_aux=True)[1])


def _result_types(*leaves: Any, chunks: Chunks, structure: Any) -> list[Any]:
    return [structure.unflatten(leaves).sums.sum_exp] * 2


def _transpose(cotangents: Any, *leaves: Any, chunks: Chunks, structure: Any) -> list[Any]:
    at = structure.unflatten(leaves)
    of_loss, of_spread = map(ad.instantiate_zeros, cotangents)
    of_x, of_projection = chunks.gradients(
        at.x, at.projection, at.targets, at.sums, (of_loss, of_spread)
    )
    results = structure.flatten_up_to(at._replace(x_tangent=of_x, projection_tangent=of_projection))
    pairs = zip(leaves, results, strict=True)
    return [result if ad.is_undefined_primal(leaf) else None for leaf, result in pairs]


def _differentiate(primals: Any, tangents: Any, **parameters: Any) -> Any:
    evaluate = functools.partial(_evaluate, **parameters)
    return jax.jvp(evaluate, tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))


def _batch(leaves: Any, axes: Any, *, chunks: Chunks, structure: Any) -> Any:
    batched = {i: jnp.moveaxis(leaves[i], a, 0) for i, a in enumerate(axes) if a is not None}
    size = len(next(iter(batched.values())))
    per_row = len(jax.tree.leaves(structure.unflatten(leaves)[:4]))

    def with_leaves(changed: dict[int, jax.Array]) -> list[jax.Array]:
        merged = [changed.get(i, leaf) for i, leaf in enumerate(leaves)]
        return _bind(structure.unflatten(merged), chunks)

    if max(batched) >= per_row:  # Several projections take turns.
        return jax.lax.map(with_leaves, batched), [0, 0]
    # With one projection a batch is just more rows, and needs no weight gradient for each member.
    repeated = {i: jax.lax.broadcast(leaves[i], (size,)) for i in range(per_row)}
    return with_leaves(repeated | batched), [0, 0]


_tangent = core.Primitive("linear_cross_entropy_tangent")
_tangent.multiple_results = True
_tangent.def_impl(_evaluate)
_tangent.def_abstract_eval(_result_types)
mlir.register_lowering(_tangent, mlir.lower_fun(_evaluate))
ad.primitive_jvps[_tangent] = _differentiate
ad.primitive_transposes[_tangent] = _transpose
batching.primitive_batchers[_tangent] = _batch
