"""Attention in plain XLA, a block of scores at a time, with derivatives of any order.

With `s = scale q k^T + bias`, each row keeps its running maximum `m`, its sum `l` of `exp(s - m)`,
and its output, and rescales the last two when `m` rises. The derivative makes each block again:

    p = exp(s - m - log l)        d log l = sum(p ds)        d out = (p ds) v + p dv - out d log l

Dropout zeroes some of `p` in the two products with `v` and `dv`. JAX transposes that tangent into
the backward pass of Dao et al. (2022), "FlashAttention". `m` and `log l` stay apart, because their
sum would lose `log l` beside a bias such as -1e9.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero

from kernels_pallas._attention.masks import Masks, is_kept, positions, without_nan
from kernels_pallas._dtypes import widened
from kernels_pallas._runtime import sharding

_SIDES = (512, 256, 128)
_MOST_SCORES = 2**23  # In a block, over the whole batch and all heads.
_WIDEST = 2048  # A few queries take more keys at a time.


class _Plan(NamedTuple):
    scale: float
    block: tuple[int, int]


class _Block(NamedTuple):
    """What a step is given. `rows` and `columns` are pytrees of `[batch, heads, length, width]`."""

    rows: Any
    columns: Any
    masks: Masks
    positions: tuple[jax.Array, jax.Array]
    of_bias: jax.Array | None


def attention(*operands: Any, scale: float) -> jax.Array:
    """Of `query, key, value, masks`, with dropout's weights not yet scaled up."""
    return with_log_sum_exp(*operands, scale=scale)[0]


@functools.partial(jax.jit, static_argnames="scale")
def with_log_sum_exp(
    query: jax.Array, key: jax.Array, value: jax.Array, masks: Masks, *, scale: float
) -> tuple[jax.Array, jax.Array]:
    """Also each row's `log(sum(exp(s)))`, `[batch, heads, queries]`, which is -inf with no key."""
    batch, queries, heads, _ = query.shape
    shape = queries, key.shape[1]
    block, padded = _blocks(batch * heads, *shape)
    q, k, v = (
        jnp.pad(widened(x).swapaxes(1, 2), [(0, 0), (0, 0), (0, length - x.shape[1]), (0, 0)])
        for x, length in zip((query, key, value), (padded[0], padded[1], padded[1]), strict=True)
    )
    masks, spoiled = masks.padded(shape, padded), None
    if masks.hide:
        k, v, spoiled = without_nan(k, v)
    operands = q, k, v, masks.bias, spoiled, masks._replace(bias=None)
    results = _attend(_Plan(scale, block), *sharding.varying_like(operands, operands))
    out, maximum, log_sum = (x[:, :, :queries] for x in results)
    return out.swapaxes(1, 2).astype(query.dtype), (maximum + log_sum)[..., 0]


def _blocks(count: int, queries: int, keys: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """The shape of a block, and that of the scores once padded to whole blocks."""
    if jax.export.is_symbolic_dim(queries * keys):
        return (queries, keys), (queries, keys)
    count = 1 if jax.export.is_symbolic_dim(count) else count
    side = next((side for side in _SIDES if count * side**2 <= _MOST_SCORES), _SIDES[-1])

    def divided(length: int, most: int) -> tuple[int, int]:
        blocks = math.ceil(length / most)
        size = length if blocks == 1 else math.ceil(length / blocks / 8) * 8
        return size, size * blocks

    height, rows = divided(queries, side)
    width, columns = divided(keys, min(_WIDEST, side**2 // height))
    return (height, width), (rows, columns)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _attend(plan: _Plan, q: Any, k: Any, v: Any, bias: Any, spoiled: Any, masks: Masks) -> Any:
    """The output, `m` and `log l`. A row with no key has `m = -inf` and `log l = 0`."""

    def step(state: Any, block: _Block) -> Any:
        (out, maximum, total), (k, v, spoiled) = state, block.columns
        scores = _scores(plan, block, block.rows, k)
        if spoiled is not None:
            heads = scores.shape[1] // k.shape[1]
            scores = jnp.where(jnp.repeat(spoiled.mT, heads, 1), jnp.nan, scores)
        scores = jnp.where(block.masks.visible(*block.positions), scores, -jnp.inf)
        risen = jnp.maximum(maximum, scores.max(-1, keepdims=True))
        weights, shrink = jnp.exp(scores - risen), jnp.exp(maximum - risen)
        out = out * shrink + _product(_dropped(block, weights), v)
        return out, risen, total * shrink + weights.sum(-1, keepdims=True)

    def start(q: jax.Array) -> Any:
        out, column = (jnp.zeros((*q.shape[:3], width), q.dtype) for width in (v.shape[3], 1))
        return out, column + jnp.finfo(q.dtype).min, column

    out, maximum, total = _sweep(plan, start, step, q, (k, v, spoiled), masks._replace(bias=bias))
    is_empty = total == 0
    total = jnp.where(is_empty, 1, total)
    return out / total, jnp.where(is_empty, -jnp.inf, maximum), jnp.log(total)


@functools.partial(_attend.defjvp, symbolic_zeros=True)
def _attend_jvp(plan: _Plan, primals: Any, tangents: Any) -> Any:
    q, k, v, bias, _, masks = primals
    dq, dk, dv, of_bias = (None if isinstance(t, SymbolicZero) else t for t in tangents[:4])
    out, maximum, log_sum = results = _attend(plan, *primals)
    is_empty = maximum == -jnp.inf

    def step(sums: Any, block: _Block) -> Any:
        (q, dq, maximum, log_sum), (k, v, dk, dv) = block.rows, block.columns
        visible = block.masks.visible(*block.positions)
        # Selected twice, so that a row of NaN reaches no key that is hidden from it.
        p = jnp.exp(jnp.where(visible, _scores(plan, block, q, k) - maximum - log_sum, -jnp.inf))
        pairs = [(a, b) for a, b in ((dq, k), (q, dk)) if a is not None and b is not None]
        parts = [_product(a * plan.scale, b.mT) for a, b in pairs]
        parts += [] if block.of_bias is None else [block.of_bias.astype(p.dtype)]
        d_out, d_log_sum = sums
        if parts:
            moved = p * jnp.where(visible, sum(parts[1:], parts[0]), 0)
            d_out += _product(_dropped(block, moved), v)
            d_log_sum += moved.sum(-1, keepdims=True)
        if dv is not None:
            d_out += _product(_dropped(block, p), dv)
        return d_out, d_log_sum

    def start(rows: Any) -> Any:
        return tuple(jnp.zeros((*rows[0].shape[:3], width), q.dtype) for width in (v.shape[3], 1))

    rows = jnp.where(is_empty, 0, q), dq, jnp.where(is_empty, 0, maximum), log_sum
    masks = masks._replace(bias=bias)
    d_out, d_log_sum = _sweep(plan, start, step, rows, (k, v, dk, dv), masks, of_bias)
    d_out = jnp.where(is_empty, 0, d_out - out * d_log_sum)
    return results, (d_out, jnp.zeros_like(maximum), d_log_sum)


def _product(a: jax.Array, b: jax.Array) -> jax.Array:
    """`a @ b`, where each head of `b` serves a group of those of `a`."""
    grouped = a.reshape(*b.shape[:2], a.shape[1] // b.shape[1] * a.shape[2], a.shape[3])
    return (grouped @ b).reshape(*a.shape[:3], b.shape[3])


def _scores(plan: _Plan, block: _Block, q: jax.Array, k: jax.Array) -> jax.Array:
    scores, bias = _product(q * plan.scale, k.mT), block.masks.bias
    return scores if bias is None else scores + bias.astype(scores.dtype)


def _dropped(block: _Block, weights: jax.Array) -> jax.Array:
    if block.masks.dropout is None:
        return weights
    return jnp.where(is_kept(*block.masks.dropout, block.positions[1]), weights, 0)


def _sweep(
    plan: _Plan,
    start: Callable[[Any], Any],
    step: Callable[[Any, _Block], Any],
    rows: Any,
    columns: Any,
    masks: Masks,
    of_bias: jax.Array | None = None,
) -> Any:
    """For each block of rows, fold `step` from `start(rows)` over the blocks that it may see.

    Each level is a checkpoint, or the transpose would keep something for every block.
    """
    shape = jax.tree.leaves(rows)[0].shape[2], jax.tree.leaves(columns)[0].shape[2]
    pairs = masks, positions(*shape), of_bias
    if shape == plan.block:
        return jax.checkpoint(step)(start(rows), _Block(rows, columns, *pairs))
    checkpoint = functools.partial(jax.checkpoint, prevent_cse=False)
    height, width = plan.block
    row_blocks, rows_at = _split((rows, pairs), 2, height)
    column_blocks, columns_at = _split(columns, 2, width)

    def along(blocks: Any) -> Any:
        (rows, pairs), needed = rows_at(blocks[0]), blocks[1]
        pair_blocks, pairs_at = _split(pairs, 3, width)

        def visit(state: Any, blocks: Any) -> Any:
            block = _Block(rows, columns_at(blocks[0]), *pairs_at(blocks[1]))
            if not masks.hide:
                return step(state, block), None
            return lax.cond(blocks[2], checkpoint(step), lambda same, _: same, state, block), None

        state = sharding.varying_like(rows, start(rows))
        return lax.scan(checkpoint(visit), state, (column_blocks, pair_blocks, needed))[0]

    needed = masks.reach(shape, plan.block)[0].any((0, 1))
    results = lax.map(checkpoint(along), (row_blocks, needed))
    return jax.tree.map(lambda x: lax.collapse(jnp.moveaxis(x, 0, 2), 2, 4), results)


def _split(tree: Any, axis: int, size: int) -> tuple[Any, Callable[[Any], Any]]:
    """Blocks along an axis for `scan`, and a function that puts back the arrays that lack it."""

    def blocks(x: jax.Array) -> jax.Array | None:
        if x.shape[axis] == 1:
            return None
        shape = *x.shape[:axis], x.shape[axis] // size, size, *x.shape[axis + 1 :]
        return jnp.moveaxis(x.reshape(shape), axis, 0)

    def whole(block: Any) -> Any:
        return jax.tree.map(lambda shared, own: shared if own is None else own, tree, block)

    return jax.tree.map(blocks, tree), whole
