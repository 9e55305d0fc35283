"""Differentiating the two kernels, each of which is a forward and a backward pass."""

import functools
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._rows import calling
from kernels_pallas._runtime import dispatch, sharding
from kernels_pallas._softmax import terms


@calling.explaining_forward_mode()
@functools.partial(jax.jit, static_argnames=("implementation", "interpret"))
def softmax(*operands: Any, implementation: str, interpret: bool) -> jax.Array:
    rank = operands[0].ndim
    operands = jax.tree.map(lambda array: jax.lax.broadcast_to_rank(array, rank), operands)
    x, scale, mask, last_key = sharding.varying_like(operands, operands)
    if mask is not None and not terms.is_additive(mask):
        mask = (mask != 0).astype(jnp.int8)  # Neither back end loads booleans.
    elif mask is not None and mask.dtype not in (x.dtype, jnp.bfloat16):
        mask = mask.astype(jnp.float32)
    kernels = dispatch.kernels_of(__package__, implementation)
    return _softmax(kernels, interpret, x, scale, mask, last_key)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _softmax(
    kernels: ModuleType, interpret: bool, x: Any, scale: Any, mask: Any, last_key: Any
) -> jax.Array:
    return calling.call(kernels.softmax, x, scale, mask, last_key, interpret=interpret)


def _forward(kernels: ModuleType, interpret: bool, *primals: Any) -> tuple[jax.Array, Any]:
    x, scale, mask, last_key = jax.custom_derivatives.custom_vjp_primal_tree_values(primals)
    y = _softmax(kernels, interpret, x, scale, mask, last_key)
    if not any(primal.perturbed for primal in jax.tree.leaves(primals[1:3])):
        return y, (y, scale, last_key, None)
    return y, (y, scale, last_key, (x, mask if terms.is_additive(mask) else None))


def _backward(kernels: ModuleType, interpret: bool, residuals: Any, cotangent: jax.Array) -> Any:
    y, scale, last_key, inputs = residuals
    gradient = functools.partial(calling.call, kernels.gradient, interpret=interpret)
    if inputs is None:
        return gradient(y, cotangent, scale, last_key), None, None, None
    # The mask and the scale need sums across rows, which XLA takes of the scores' gradient.
    x, mask = inputs
    of_scores = gradient(y, cotangent, jnp.ones_like(scale), last_key)
    _, pull_back = jax.vjp(terms.scores, terms.where_attended(y, x), scale, mask)
    return *pull_back(of_scores.astype(scale.dtype)), None


_softmax.defvjp(_forward, _backward, symbolic_zeros=True)
