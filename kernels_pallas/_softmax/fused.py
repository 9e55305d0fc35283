"""The softmax and its derivative as kernels.

With `y = softmax(s)`, the Jacobian `diag(y) - y y^T` is symmetric. So one kernel, which multiplies
a vector by it, serves forward and reverse mode.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from kernels_pallas._rows import calling, shards
from kernels_pallas._runtime.dispatch import BackEnd
from kernels_pallas._runtime.primitive import Kernel
from kernels_pallas._softmax import terms, xla


@functools.partial(jax.jit, static_argnames="back_end")
def softmax(*operands: Any, back_end: BackEnd) -> jax.Array:
    """Of `x, scale, mask, last_key`, as `xla.softmax`."""
    rank = operands[0].ndim
    operands = jax.tree.map(lambda array: jax.lax.broadcast_to_rank(array, rank), operands)
    return _softmax(back_end, *shards.aligned(*operands))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _softmax(back_end: BackEnd, *operands: Any) -> jax.Array:
    return _forward(*operands, back_end=back_end)


@functools.partial(_softmax.defjvp, symbolic_zeros=True)
def _softmax_jvp(back_end: BackEnd, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    x, scale, _, last_key = primals
    y, vector = _softmax(back_end, *primals), tangents[0]
    if not all(isinstance(tangent, SymbolicZero | None) for tangent in tangents[1:3]):
        # The scale and the mask need sums across rows, which XLA takes of the scores' gradient.
        vector = xla.scores_tangent(y, x, scale, tangents[:3])
        vector = jnp.broadcast_to(vector, x.shape, out_sharding=shards.explicit(x))
        scale = jnp.ones_like(scale)
    return y, _jacobian(y, scale, last_key, vector, back_end=back_end)


def _tuned_forward(x: Any, scale: Any, mask: Any, last_key: Any, *, back_end: BackEnd) -> jax.Array:
    if mask is not None and not terms.is_additive(mask):
        mask = (mask != 0).astype(jnp.int8)  # No back end loads booleans.
    elif mask is not None and mask.dtype not in (x.dtype, jnp.bfloat16):
        mask = mask.astype(jnp.float32)
    kernel = back_end.kernels(__package__).softmax
    return calling.call(kernel, x, scale, mask, last_key, interpret=back_end.interpret)


def _tuned_jacobian(y: Any, scale: Any, last_key: Any, vector: Any, *, back_end: BackEnd) -> Any:
    kernel = back_end.kernels(__package__).gradient
    return calling.call(kernel, y, vector, scale, last_key, interpret=back_end.interpret)


def _plain_jacobian(y: jax.Array, scale: jax.Array, last_key: Any, vector: jax.Array) -> jax.Array:
    wide, vector = y.astype(scale.dtype), vector.astype(scale.dtype)
    return (scale * wide * (vector - (wide * vector).sum(-1, keepdims=True))).astype(y.dtype)


_forward = Kernel("softmax", xla.softmax, tuned=_tuned_forward, batch=calling.as_more_rows)
_jacobian: Kernel = Kernel(
    "softmax_jacobian",
    _plain_jacobian,
    tuned=_tuned_jacobian,
    batch=functools.partial(calling.as_more_rows, linear=True),
    transpose=lambda cotangent, *others, back_end: _jacobian(*others, cotangent, back_end=back_end),
)
