"""Softmax in plain XLA, with derivatives of any order."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from kernels_pallas._rows.sums import row_sums
from kernels_pallas._runtime import sharding
from kernels_pallas._softmax import terms

_LARGE = 2**18
_MIN_MASK_REUSE = 8
_LONGEST_FUSED_CPU_ROW = 8192
LONGEST_FUSED_TPU_ROW = 4096


@jax.jit
def softmax(
    x: jax.Array, scale: jax.Array, mask: jax.Array | None, last_key: jax.Array | None
) -> jax.Array:
    if last_key is not None:
        mask = jnp.arange(x.shape[-1]) <= last_key
    return _softmax(x, scale, mask)


@jax.custom_jvp
def _softmax(x: jax.Array, scale: jax.Array, mask: jax.Array | None) -> jax.Array:
    if jax.export.is_symbolic_dim(x.size) or x.size < _LARGE:
        return _at_once(x, scale, mask)
    return jax.lax.platform_dependent(x, scale, mask, cpu=_on_cpu, tpu=_on_tpu, default=_at_once)


def _at_once(x: jax.Array, scale: jax.Array, mask: jax.Array | None) -> jax.Array:
    return terms.softmax(terms.scores(x, scale, mask)).astype(x.dtype)


def _on_tpu(x: jax.Array, scale: jax.Array, mask: jax.Array | None) -> jax.Array:
    """XLA reads short rows once on a TPU, but only if it recognises the textbook formula."""
    if x.shape[-1] > LONGEST_FUSED_TPU_ROW:
        return _at_once(x, scale, mask)
    scores = terms.scores(x, scale, mask)
    weights = jnp.exp(scores - scores.max(-1, keepdims=True))
    y = weights / weights.sum(-1, keepdims=True)
    return jnp.where(scores == -jnp.inf, 0, y).astype(x.dtype)


def _on_cpu(x: jax.Array, scale: jax.Array, mask: jax.Array | None) -> jax.Array:
    """XLA fuses a whole softmax on a CPU unless it holds a `where`, which costs a copy of `x`."""
    if mask is None or terms.is_additive(mask):
        return _at_once(x, scale, mask)
    worth_adding = mask.size * _MIN_MASK_REUSE <= x.size and x.shape[-1] <= _LONGEST_FUSED_CPU_ROW
    if not (worth_adding and sharding.on_one_device(x)):
        return _sums_first(x, scale, mask)
    return jax.lax.cond(
        _all_below_infinity(*jax.lax.stop_gradient((x, scale))),  # Adding -inf hides only those.
        lambda: _at_once(x, scale, jnp.where(mask, 0, -jnp.inf).astype(scale.dtype)),
        lambda: _sums_first(x, scale, mask),
    )


@jax.custom_batching.custom_vmap
def _all_below_infinity(x: jax.Array, scale: jax.Array) -> jax.Array:
    """True only if no scaled score is NaN or +inf. One sum is the cheapest way to tell."""
    return (x.sum(dtype=scale.dtype) * scale < jnp.inf).all()


@_all_below_infinity.def_vmap
def _for_the_whole_batch(size: int, batched: Any, *arguments: Any) -> tuple[jax.Array, bool]:
    """With an answer for each member, `cond` would run both of its branches."""
    return _all_below_infinity(*arguments), False


def _sums_first(x: jax.Array, scale: jax.Array, mask: jax.Array) -> jax.Array:
    """In this order, the scores can lie in the result's buffer."""
    scores = terms.scores(x, scale, mask)
    maximum = terms.floor(scores.max(-1, keepdims=True))
    factor = terms.reciprocal(row_sums(jnp.exp(scores - maximum))[..., None])
    scores, maximum, factor = jax.lax.optimization_barrier((scores, maximum, factor))
    return (jnp.exp(scores - maximum) * factor).astype(x.dtype)


def scores_tangent(y: jax.Array, x: jax.Array, scale: jax.Array, tangents: Any) -> jax.Array:
    """The tangent of `scale * x + mask` from those of the three, where `y` is its softmax."""
    of_x, of_scale, of_mask = (None if isinstance(t, SymbolicZero) else t for t in tangents)
    parts = []
    if of_x is not None:
        parts.append(of_x.astype(scale.dtype) * scale)
    if of_scale is not None:
        parts.append(terms.where_attended(y, x.astype(scale.dtype)) * of_scale)
    if of_mask is not None:
        parts.append(of_mask.astype(scale.dtype))
    return sum(parts[1:], parts[0])


def _softmax_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """`dy = y * ds - y * sum(y * ds)`. Autodiff would also store the exponentials, in float32."""
    x, scale, _ = primals
    y = _softmax(*primals)
    wide = y.astype(scale.dtype)
    # In this order the transpose is `y * (g - sum(y * g))`, which needs no array of products.
    weighted = wide * scores_tangent(wide, x, scale, tangents)
    return y, (weighted - wide * weighted.sum(-1, keepdims=True)).astype(y.dtype)


_softmax.defjvp(_softmax_jvp, symbolic_zeros=True)
