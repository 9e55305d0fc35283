"""Attention in Mosaic GPU for Hopper, by the equations of `xla.py` and `backward.cc`.

The backward pass is one kernel for the queries and one for the keys and values, so that no sum is
shared between blocks of threads. Exponentials are in base 2, which the hardware has.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

from kernels_pallas._attention import gpu_pipeline as pipeline
from kernels_pallas._attention.gpu_pipeline import HEIGHT, RESIDENT, Tile, spread
from kernels_pallas._attention.masks import Masks, is_kept, without_nan
from kernels_pallas._runtime import interpreter, sharding

_LOG2_E = math.log2(math.e)
_LOW = -1e30  # Below any product, and finite when scaled.


class _Problem(NamedTuple):
    """A call, padded to whole blocks and to one width that TMA can swizzle."""

    shape: tuple[int, int]
    width: int
    masks: Masks
    scale: float
    interpret: bool

    @classmethod
    def of(cls, operands: Any, scale: float, interpret: bool) -> "_Problem":
        query, key, value, masks = operands
        shape = query.shape[1], key.shape[1]
        rows, columns = (pl.cdiv(length, RESIDENT) * RESIDENT for length in shape)
        width = pl.cdiv(max(key.shape[3], value.shape[3]), 64) * 64
        return cls((rows, columns), width, masks.padded(shape, (rows, columns)), scale, interpret)

    def padded(self, side: int, *arrays: jax.Array) -> list[jax.Array]:
        length, width = self.shape[side], self.width
        return [
            jnp.pad(x, [(0, 0), (0, length - x.shape[1]), (0, 0), (0, width - x.shape[3])])
            for x in arrays
        ]

    @property
    def unit(self) -> float:
        """Of a tile's scores, in base 2. Without a bias, they are left unscaled until then."""
        return _LOG2_E * (self.scale if self.masks.bias is None else 1)

    @property
    def is_intricate(self) -> bool:
        """Whether masks are read or drawn for each score, which takes registers."""
        masks = self.masks
        dense = [masks.bias, masks.attend, masks.segments, masks.dropout]
        dense += [end for pair in masks.hidden_rows for end in pair if end.shape[3] > 1]
        return bool(jax.tree.leaves(dense))

    def sweep(self, *steps: Any, size: int, keys_stay: bool = False, **arrays: Any) -> Any:
        reach = self.masks.reach(self.shape, (size, RESIDENT) if keys_stay else (RESIDENT, size))
        attend = self.masks.attend
        masks = self.masks._replace(attend=None if attend is None else attend.astype(jnp.int8))
        others = masks, arrays.pop("by_row", ())
        if keys_stay:
            reach, others = jax.tree.map(lambda x: x.mT, (reach, others))
        results = arrays.pop("results")

        def run(arrays: Any) -> Any:
            return pipeline.sweep(*steps, **arrays, results=results, interpret=self.interpret)

        arrays |= {"others": others, "reach": reach}
        found = interpreter.call(run, arrays) if self.interpret else run(arrays)
        return sharding.varying_like(arrays, found)

    def scores(self, tile: Tile, masks: Masks) -> jax.Array:
        products = pipeline.times_transposed(tile.resident[0], tile.passing[0])
        if masks.bias is None:
            return products
        return products * self.scale + tile.load(masks.bias).astype(jnp.float32)


def _visible(tile: Tile, masks: Masks, rows_axis: int) -> Any:
    loaded = jax.tree.map(tile.load, masks._replace(dropout=None))
    if loaded.attend is not None:
        loaded = loaded._replace(attend=loaded.attend.astype(jnp.int32) != 0)
    if loaded.bias is not None:
        loaded = loaded._replace(bias=loaded.bias.astype(jnp.float32))
    return loaded.visible(tile.positions(rows_axis), tile.positions(1 - rows_axis))


def _dropped(tile: Tile, masks: Masks, rows_axis: int, x: jax.Array) -> jax.Array:
    if masks.dropout is None:
        return x
    seeds, bound = map(tile.load, masks.dropout)
    return jnp.where(is_kept(seeds, bound, tile.positions(1 - rows_axis)), x, 0.0)


def _zeros(*shape: int) -> jax.Array:
    return spread(jnp.float32(0), shape, ())


def kept(query: jax.Array, *_: Any, **__: Any) -> Any:
    """Each row's maximum, and its log2 of the sum, which is -inf if it has no key."""
    return (jnp.zeros((query.shape[0], query.shape[2], query.shape[1]), jnp.float32),) * 2


def forward(*operands: Any, keep: bool, scale: float, interpret: bool, **_: Any) -> Any:
    problem, (query, key, value, masks) = _Problem.of(operands, scale, interpret), operands
    if masks.hide:  # Masks select, so a NaN in a key reaches only the rows that see it.
        key, value, is_spoiled = without_nan(key, value)
        key = jnp.where(is_spoiled, jnp.nan, key)
    unit, width, has_bias = problem.unit, problem.width, masks.bias is not None
    floor = float(jnp.finfo(jnp.float32).min) if has_bias else _LOW

    def start() -> Any:
        return _zeros(HEIGHT, width), _zeros(HEIGHT) + floor, _zeros(HEIGHT)

    def step(state: Any, tile: Tile, others: Any) -> Any:
        (out, maximum, total), (masks, _) = state, others
        scores = problem.scores(tile, masks)
        if masks.hide and not tile.is_whole:
            scores = jnp.where(_visible(tile, masks, 0), scores, -jnp.inf)
        risen = jnp.maximum(maximum, scores.max(1))
        if has_bias:
            weights = jnp.exp2((scores - spread(risen, tile.shape)) * unit)
        else:  # One multiply-add.
            weights = jnp.exp2(scores * unit - spread(risen * unit, tile.shape))
        shrink = jnp.exp2((maximum - risen) * unit)
        total = total * shrink + weights.sum(1)
        out *= spread(shrink, out.shape)
        out = pipeline.plus_product(out, _dropped(tile, masks, 0, weights), tile.passing[1])
        return out, risen, total

    def finish(state: Any) -> Any:
        out, maximum, total = state
        out *= spread(1 / jnp.where(total == 0, 1.0, total), out.shape)
        return [out], [maximum, total] if keep else []

    out, *sums = problem.sweep(
        *(start, step, finish),
        size=64 if problem.is_intricate else 128,
        resident=problem.padded(0, query),
        passing=problem.padded(1, key, value),
        results=(1, 2 * keep),
    )
    queries = query.shape[1]
    statistics = (sums[0][..., :queries], jnp.log2(sums[1][..., :queries])) if keep else None
    return out[:, :queries, :, : value.shape[3]], statistics


def backward(
    operands: Any, out: Any, kept: Any, cotangent: Any, *, scale: float, interpret: bool, **_: Any
) -> Any:
    problem, (query, key, value, masks) = _Problem.of(operands, scale, interpret), operands
    unit, width, (maximum, log_sum) = problem.unit, problem.width, kept
    if masks.hide:
        key, value, _is_spoiled = without_nan(key, value)
        is_empty = (log_sum == -jnp.inf).mT[..., None]
        query, cotangent = (jnp.where(is_empty, 0, x) for x in (query, cotangent))
    level = (cotangent.astype(jnp.float32) * out).sum(-1).mT
    shifts = [maximum * unit + log_sum] if masks.bias is None else [log_sum, maximum]
    padding = (0, 0), (0, 0), (0, problem.shape[0] - query.shape[1])
    by_row = [jnp.pad(x, padding)[..., None] for x in (level, *shifts)]

    def weights_of(tile: Tile, others: Any, rows_axis: int) -> jax.Array:
        masks, (_, log_sum, *maximum) = others
        scores = problem.scores(tile, masks)
        scores = scores - tile.load(*maximum) if maximum else scores
        weights = jnp.exp2(scores * unit - tile.load(log_sum))
        if tile.is_whole or not masks.hide:
            return weights
        return jnp.where(_visible(tile, masks, rows_axis), weights, 0.0)

    def d_scores_of(tile: Tile, others: Any, rows_axis: int, weights: jax.Array) -> jax.Array:
        masks, (level, *_) = others
        d_weights = pipeline.times_transposed(tile.resident[1], tile.passing[1])
        d_scores = weights * (_dropped(tile, masks, rows_axis, d_weights) - tile.load(level))
        return d_scores if tile.is_whole else jnp.where(weights == 0, 0.0, d_scores)

    def add_to_queries(totals: Any, tile: Tile, others: Any) -> Any:
        d_scores = d_scores_of(tile, others, 0, weights_of(tile, others, 0))
        return {"query": pipeline.plus_product(totals["query"], d_scores, tile.passing[0])}

    def add_to_keys(totals: Any, tile: Tile, others: Any) -> Any:
        weights, added = weights_of(tile, others, 1), {}
        if "value" in totals:
            dropped = _dropped(tile, others[0], 1, weights)
            added["value"] = pipeline.plus_product(totals["value"], dropped, tile.passing[1])
        if "key" in totals:
            d_scores = d_scores_of(tile, others, 1, weights)
            added["key"] = pipeline.plus_product(totals["key"], d_scores, tile.passing[0])
        return added

    def gradients(names: tuple[str, ...], step: Any, **arrays: Any) -> list[jax.Array]:
        def finish(totals: Any) -> Any:
            return [totals[name] * (1 if name == "value" else scale) for name in names], []

        return problem.sweep(
            *(lambda: {name: _zeros(HEIGHT, width) for name in names}, step, finish),
            **arrays,
            by_row=by_row,
            results=(len(names), 0),
        )

    rows, columns = problem.padded(0, query, cotangent), problem.padded(1, key, value)
    size = 128 if width == 64 and not problem.is_intricate else 64
    found = gradients(("query",), add_to_queries, size=size, resident=rows, passing=columns)
    # Two wide sums leave too few registers for intricate masks.
    apart = width > 64 and problem.is_intricate
    for names in [("key",), ("value",)] if apart else [("key", "value")]:
        found += gradients(
            names, add_to_keys, size=64, keys_stay=True, resident=columns, passing=rows
        )
    pairs = zip(found, operands, strict=False)
    unpadded = (x[:, : like.shape[1], :, : like.shape[3]] for x, like in pairs)
    return *unpadded, jax.tree.map(lambda _: None, masks)
