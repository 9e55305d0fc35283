"""A kernel as a JAX primitive, which takes from its XLA twin whatever it has no rule for.

A `custom_vjp` would forbid forward mode, and a choice made while tracing cannot know that the
program will be exported, or spread over several devices.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir, xla

from kernels_pallas._runtime import sharding
from kernels_pallas._runtime.dispatch import PLATFORMS, BackEnd


class Kernel:
    """One pass of an operation. Call it as `kernel(*operands, back_end=..., **options)`.

    Operands and results are pytrees of arrays, and options are hashable. Each equation carries the
    traced twin as its parameter `twin`, so that other code can look inside without knowing kernels.

    Args:
        name: What a printed program calls it.
        twin: `twin(*operands, **options)`, the pass in plain XLA. It gives the results' types and
            their derivatives, and runs wherever `back_end` does not.
        batch: `batch(call, size, batched, *operands)` serves `vmap` by way of `call(*operands)`.
            `batched` marks the operands that have the new leading axis, as every result must. By
            default the twin serves it.
        tuned: `tuned(*operands, back_end=, **options)`, the pass in a back end's own code.
        transpose: If the pass is linear in its last operand, `transpose(cotangents, *others,
            back_end=, **options)` gives that operand's cotangent.
    """

    def __init__(
        self,
        name: str,
        twin: Callable[..., Any],
        *,
        batch: Callable[..., Any] | None = None,
        tuned: Callable[..., Any] | None = None,
        transpose: Callable[..., Any] | None = None,
    ) -> None:
        self._twin, self._batch, self._tuned, self._transpose = twin, batch, tuned, transpose
        self._primitive = primitive = core.Primitive(name)
        primitive.multiple_results = True
        primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
        primitive.def_abstract_eval(lambda *_, twin, **__: twin.out_avals)
        for platform in {None, *PLATFORMS.values()}:
            mlir.register_lowering(primitive, functools.partial(self._lower, platform), platform)
        ad.primitive_jvps[primitive] = _jvp_of_twin
        batching.primitive_batchers[primitive] = self._batching_rule
        if transpose:
            ad.primitive_transposes[primitive] = self._transpose_rule

    def __call__(self, *operands: Any, back_end: BackEnd | None, **options: Any) -> Any:
        operands = sharding.varying_like(operands, operands)
        trace = jax.make_jaxpr(functools.partial(self._twin, **options), return_shape=True)
        twin, results = trace(*operands)
        leaves, operand_tree = jax.tree.flatten(operands)
        result_tree = jax.tree.structure(results)
        return jax.tree.unflatten(
            result_tree,
            self._primitive.bind(
                *leaves, twin=twin, back_end=back_end, trees=(operand_tree, result_tree), **options
            ),
        )

    def _lower(
        self,
        platform: str | None,
        context: Any,
        *values: Any,
        twin: Any,
        trees: Any,
        **options: Any,
    ) -> Any:
        tuned = self._tuned
        if tuned is None or not _runs(options["back_end"], platform, context):
            return mlir.lower_fun(core.jaxpr_as_fun(twin))(context, *values)
        return mlir.lower_fun(
            lambda *leaves: jax.tree.leaves(tuned(*trees[0].unflatten(leaves), **options))
        )(context, *values)

    def _batching_rule(
        self, leaves: Any, axes: Any, *, twin: Any, trees: Any, **options: Any
    ) -> tuple[list[jax.Array], list[int]]:
        if self._batch is None:
            results = jax.vmap(core.jaxpr_as_fun(twin), tuple(axes))(*leaves)
            return results, [0] * len(results)
        pairs = list(zip(leaves, axes, strict=True))
        size = next(leaf.shape[axis] for leaf, axis in pairs if axis is not None)
        moved = [leaf if axis is None else jnp.moveaxis(leaf, axis, 0) for leaf, axis in pairs]
        batched = trees[0].unflatten([axis is not None for axis in axes])
        call = functools.partial(self, **options)
        results = jax.tree.leaves(self._batch(call, size, batched, *trees[0].unflatten(moved)))
        return results, [0] * len(results)

    def _transpose_rule(
        self, cotangents: Any, *leaves: Any, twin: Any, trees: Any, **options: Any
    ) -> list[jax.Array | None]:
        assert self._transpose
        *others, _ = trees[0].unflatten(leaves)
        cotangents = trees[1].unflatten(map(ad.instantiate_zeros, cotangents))
        of_last = jax.tree.leaves(self._transpose(cotangents, *others, **options))
        found: list[Any] = [None] * (len(leaves) - len(of_last)) + of_last
        return [
            cotangent.astype(leaf.aval.dtype) if ad.is_undefined_primal(leaf) else None
            for leaf, cotangent in zip(leaves, found, strict=True)
        ]


def _runs(back_end: BackEnd, platform: str | None, context: Any) -> bool:
    """A named back end always does. A default gives way to XLA wherever it might not work."""
    if back_end.named:
        return True
    program = context.module_context
    # With no mesh in sight, only the compiler knows how several devices share the operands.
    placed_blindly = getattr(program.axis_context, "num_devices", 1) > 1 and (
        back_end.alone or all(sharding.mesh_of(operand).empty for operand in context.avals_in)
    )
    exported = program.lowering_parameters.for_export
    return platform == PLATFORMS[back_end.name] and not (placed_blindly or exported)


def _jvp_of_twin(primals: Any, tangents: Any, *, twin: Any, **_: Any) -> Any:
    # Zero tangents stay symbolic, since a zero times a masked score's infinity would be NaN.
    moving = {i: tangent for i, tangent in enumerate(tangents) if type(tangent) is not ad.Zero}

    def evaluate(changed: dict[int, jax.Array]) -> list[jax.Array]:
        return core.jaxpr_as_fun(twin)(*(changed.get(i, x) for i, x in enumerate(primals)))

    return jax.jvp(evaluate, ({i: primals[i] for i in moving},), (moving,))
