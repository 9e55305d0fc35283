"""What the back ends share.

Each one computes, for a row `x` with target `t`, the two terms

    loss = logsumexp(x) - x[t]        spread = mean(x - x[t])

so that the smoothed loss is `loss - label_smoothing * spread`. Both are 0 where `t` is -1.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from kernels_pallas._rows import running


class RowSums(NamedTuple):
    """One pass over each row. The maximum stays apart, because adding it would round the rest."""

    maximum: jax.Array
    sum_exp: jax.Array  # of x - maximum
    sum_offset: jax.Array  # of x - origin; left at 0 without smoothing


class RowGradient(NamedTuple):
    """The gradient of a row is `scale * exp(x - maximum) + floor - peak * one_hot(target)`."""

    maximum: jax.Array
    scale: jax.Array
    floor: jax.Array
    peak: jax.Array


def target_logits(logits: jax.Array, targets: jax.Array) -> jax.Array:
    if jax.typeof(logits).sharding.spec[-1] is None:
        index = jnp.maximum(targets, 0)[..., None]
        picked = jnp.take_along_axis(logits, index, -1, mode="clip")[..., 0]
    else:  # Sharded classes cannot be indexed.
        picked = jnp.where(jnp.arange(logits.shape[-1]) == targets[..., None], logits, 0).sum(-1)
    return picked.astype(jnp.promote_types(logits.dtype, jnp.float32))


def origin_of(picked: jax.Array) -> jax.Array:
    """The value that offsets are taken from: the target's logit, unless that is masked."""
    return jnp.where(jnp.isfinite(picked), picked, 0)


def add_block(
    sums: RowSums, x: jax.Array, origin: jax.Array, fresh: jax.Array | None, smooth: bool
) -> RowSums:
    """Extend sums of shape `[..., 1]` over more columns `x`, or those of them that are `fresh`."""
    offset = x - origin
    if fresh is not None:
        x, offset = jnp.where(fresh, x, -jnp.inf), jnp.where(fresh, offset, 0.0)
    return RowSums(
        *running.add_block(sums.maximum, sums.sum_exp, x),
        sums.sum_offset + offset.sum(-1, keepdims=True) if smooth else sums.sum_offset,
    )


def from_sums(
    sums: RowSums, picked: jax.Array, targets: jax.Array, classes: int
) -> tuple[jax.Array, jax.Array]:
    loss = (sums.maximum - picked) + jnp.log(sums.sum_exp)
    return jnp.where(targets < 0, 0, loss), jnp.where(targets < 0, 0, sums.sum_offset / classes)


def row_gradient(
    sums: RowSums, cotangents: tuple[jax.Array, jax.Array], classes: int
) -> RowGradient:
    of_loss, of_spread = cotangents
    return RowGradient(
        sums.maximum, of_loss / sums.sum_exp, of_spread / classes, of_loss + of_spread
    )


def gradient_of(x: jax.Array, column: jax.Array, target: jax.Array, row: RowGradient) -> jax.Array:
    """The gradient at these columns. An ignored row gives zeros even if it holds NaN."""
    gradient = row.scale * jnp.exp(x - row.maximum) + row.floor
    gradient = jnp.where(column == target, gradient - row.peak, gradient)
    return jnp.where(jnp.broadcast_to(target, column.shape) < 0, 0.0, gradient)


def gradient(logits: jax.Array, targets: jax.Array, rows: RowGradient) -> jax.Array:
    """`gradient_of` whole rows, whose own values have shape `[..., 1]`."""
    columns = jax.lax.broadcasted_iota(jnp.int32, logits.shape, logits.ndim - 1)
    x = logits.astype(rows.maximum.dtype)
    return gradient_of(x, columns, targets, rows).astype(logits.dtype)
