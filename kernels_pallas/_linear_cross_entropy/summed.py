"""A summed loss, whose gradients are made with its logits: three matmuls instead of four.

Each row's share of the sum is known beforehand. So a block of whole rows can be taken through the
projection, the softmax and both gradients, and the backward pass has only to scale those.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._cross_entropy import xla
from kernels_pallas._dtypes import widened
from kernels_pallas._linear_cross_entropy import cpu
from kernels_pallas._linear_cross_entropy.chunks import Projection, logits_of
from kernels_pallas._runtime.dispatch import BackEnd
from kernels_pallas._runtime.primitive import Kernel

_MOST_LOGITS = 2**23
_FEWEST_ROWS = 96  # With fewer, adding to the weight's gradient costs more than a matmul.


@functools.partial(jax.jit, static_argnums=(0, 1))
def loss(back_end: BackEnd | None, smoothing: float, *operands: Any) -> jax.Array:
    """`sum(shares * losses)` of `x [rows, features], projection, targets, shares`."""
    return _loss(back_end, smoothing, *operands)


def _block_rows(rows: int, classes: int) -> int:
    blocks = -(-rows // max(_FEWEST_ROWS, _MOST_LOGITS // classes))
    return -(-rows // blocks)


def _in_blocks(rows: int, x: jax.Array, targets: jax.Array, shares: jax.Array) -> Any:
    def cut(array: jax.Array, fill: int) -> jax.Array:
        extra = [(0, -len(array) % rows)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, extra, constant_values=fill).reshape(-1, rows, *array.shape[1:])

    return cut(x, 0), cut(targets, -1), cut(shares, 0)


def _losses(logits: jax.Array, targets: jax.Array, smoothing: Any, smooth: bool) -> jax.Array:
    plain, spread = xla.loss_terms(logits, targets, smooth=smooth)
    return plain - jnp.where(smoothing == 0, 0, smoothing * spread)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _loss(back_end: BackEnd | None, smoothing: float, *operands: Any) -> jax.Array:
    x, projection, targets, shares = operands

    def of_block(block: Any) -> jax.Array:
        return (
            block[2] * _losses(logits_of(block[0], projection), block[1], smoothing, smoothing != 0)
        ).sum()

    rows = _block_rows(len(x), projection.weight.shape[1])
    return jax.lax.map(of_block, _in_blocks(rows, x, targets, shares)).sum()


@_loss.defjvp
def _loss_jvp(back_end: BackEnd | None, smoothing: float, primals: Any, tangents: Any) -> Any:
    x, projection, targets, shares = primals
    rows = _block_rows(len(x), projection.weight.shape[1])
    x = jnp.where(targets[:, None] < 0, 0, x)  # An ignored row may hold NaN.
    operands = x, projection, targets, shares, jnp.asarray(smoothing, shares.dtype)
    if back_end:
        losses, gradients = _kernel(*operands, back_end=back_end, rows=rows)
    else:
        losses, gradients = _plain(*operands, rows=rows)
    pairs = zip(*map(jax.tree.leaves, (gradients, widened(tangents[:2]))), strict=True)
    change = sum((gradient * tangent).sum() for gradient, tangent in pairs)
    return (shares * losses).sum(), jnp.asarray(change, shares.dtype)


def _plain(
    x: Any, projection: Projection, targets: Any, shares: Any, smoothing: Any, *, rows: int
) -> Any:
    # float16 would flush most of a mean loss's gradient to zero.
    operand_dtype = jnp.float32 if x.dtype == jnp.float16 else x.dtype
    matmul = functools.partial(jnp.matmul, preferred_element_type=shares.dtype)

    def add(sums: Projection, block: Any) -> Any:
        x, targets, shares = block
        logits = logits_of(x, projection)
        losses, pull_back = jax.vjp(lambda z: _losses(z, targets, smoothing, True), logits)
        (d_logits,) = pull_back(shares)
        operand = d_logits.astype(operand_dtype)
        own = Projection(matmul(x.T, operand), None if sums.bias is None else d_logits.sum(0))
        return jax.tree.map(jnp.add, sums, own), (losses, matmul(operand, projection.weight.T))

    zeros = jax.tree.map(lambda array: jnp.zeros_like(array, shares.dtype), projection)
    sums, (losses, d_x) = jax.lax.scan(add, zeros, _in_blocks(rows, x, targets, shares))
    return losses.ravel()[: len(x)], (jax.lax.collapse(d_x, 0, 2)[: len(x)], sums)


_kernel = Kernel("linear_cross_entropy", _plain, tuned=cpu.losses_and_gradients)
