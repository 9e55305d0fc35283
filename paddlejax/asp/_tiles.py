"""Keeping `n` entries in each row and column of `m x m` tiles, given as `[m, m, tiles]`.

The best such mask solves a transportation problem, which is a minimum-cost flow from rows to
columns (Hubara et al., 2021, "Accelerated sparse neural training: a provable and efficient method
to find N:M transposable masks"):

    maximise sum(magnitude * keep), where keep.sum(0) = keep.sum(1) = n and keep is 0 or 1
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_MAX_ENUMERATED_TILE = 4  # 2:4 has 90 patterns, 3:6 has 297,200 and 4:8 over 10^11.
_GAIN_BITS = 24  # A float32's precision. A path of 2 * 32 such gains still fits an int32.
_UNREACHED = -(2**30)


def greedy_in_tiles(magnitude: jax.Array, n: int) -> jax.Array:
    """Keep the largest entry whose row and column have room, until none is left.

    This is the greedy algorithm for a weighted b-matching, and Paddle's `mask_2d_greedy`. It can
    end with a row short of `n`, when the only columns with room are ones that the row holds.
    """
    m = magnitude.shape[0]
    entry = jnp.arange(m * m).reshape(m, m, 1)

    def keep_one(_: int, keep: jax.Array) -> jax.Array:
        free = ~keep & (_count(keep, 0) < n)[None] & (_count(keep, 1) < n)[:, None]
        largest = jnp.where(free, magnitude, -1).reshape(m * m, -1).argmax(0)
        return keep | (free & (entry == largest))

    return jax.lax.fori_loop(0, n * m, keep_one, jnp.zeros_like(magnitude, bool))


def best_in_tiles(magnitude: jax.Array, n: int) -> jax.Array:
    """Keep the pattern with exactly `n` in each row and column and the greatest sum.

    Small tiles try every pattern. Larger ones take `n * m` augmenting paths from the empty mask.
    """
    m = magnitude.shape[0]
    finite = jnp.isfinite(magnitude)
    largest = jnp.where(finite, magnitude, 0).max((0, 1))
    # Scaled to [0, 1), with infinity and NaN at 1, no sum overflows. A division could underflow.
    share = jnp.where(finite, jnp.ldexp(magnitude, -jnp.frexp(largest)[1]), 1)
    if m <= _MAX_ENUMERATED_TILE:
        return _best_by_enumeration(share, n)
    gain = jnp.round(share * 2**_GAIN_BITS).astype(jnp.int32)
    return jax.lax.fori_loop(
        0, n * m, lambda _, keep: _augment(keep, gain, n), jnp.zeros_like(gain, bool)
    )


def _count(keep: jax.Array, axis: int) -> jax.Array:
    return keep.sum(axis, dtype=jnp.int32)


@functools.cache
def _patterns(n: int, m: int) -> np.ndarray:
    rows = [row for row in itertools.product((False, True), repeat=m) if sum(row) == n]
    tiles = np.array(list(itertools.product(rows, repeat=m)))
    return tiles[(tiles.sum(1) == n).all(1)]


def _best_by_enumeration(share: jax.Array, n: int) -> jax.Array:
    """Exhaustive search: `argmax_p sum(patterns[p] * tile)`, as one matmul for many tiles."""
    patterns = jnp.asarray(_patterns(n, share.shape[0]))

    def best_pattern(tile: jax.Array) -> jax.Array:
        return jnp.tensordot(patterns.astype(tile.dtype), tile, precision="highest").argmax()

    # In batches, because all the scores together are several times the weight's size.
    best = jax.lax.map(best_pattern, jnp.moveaxis(share, -1, 0), batch_size=8192)
    return jnp.moveaxis(patterns[best], 0, -1)


def _augment(keep: jax.Array, gain: jax.Array, n: int) -> jax.Array:
    """Keep one more entry in each tile, along the augmenting path that gains most.

    This is a step of the successive shortest path algorithm (Ahuja, Magnanti and Orlin, 1993,
    "Network Flows: Theory, Algorithms, and Applications"). A path starts at a row with room,
    alternately keeps an entry (moving to its column) and drops one (moving to its row), and ends at
    a column with room. Bellman-Ford finds it, by relaxing until no row's gain rises:

        at_column[j] = max(at_row[i] + gain[i, j]) over the entries (i, j) that are not kept
        at_row[i] = max(at_column[j] - gain[i, j]) over those that are, or 0 if the row has room

    Gains are integers, so rounding cannot invent a cycle that gains.
    """
    m = keep.shape[0]
    index = jnp.arange(m, dtype=jnp.int32)[:, None]

    def relax(
        allowed: jax.Array, offers: jax.Array, axis: int, best: jax.Array, origin: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        offers = jnp.where(allowed, offers, _UNREACHED)
        better = offers.max(axis) > best
        return (
            jnp.where(better, offers.max(axis), best),
            jnp.where(better, offers.argmax(axis).astype(jnp.int32), origin),
        )

    def extend_paths(carry: Any) -> Any:
        _, at_row, row_origin, at_column, column_origin = carry
        rows = at_row[:, None]
        at_column, column_origin = relax(
            ~keep & (rows > _UNREACHED), rows + gain, 0, at_column, column_origin
        )
        improved, row_origin = relax(
            keep & (at_column > _UNREACHED), at_column - gain, 1, at_row, row_origin
        )
        return (improved > at_row).any(), improved, row_origin, at_column, column_origin

    at_start = jnp.where(_count(keep, 1) < n, jnp.int32(0), _UNREACHED)
    nowhere = jnp.full_like(at_start, -1)
    start = (jnp.bool_(True), at_start, nowhere, jnp.full_like(at_start, _UNREACHED), nowhere)
    _, _, row_origin, at_column, column_origin = jax.lax.while_loop(
        lambda carry: carry[0], extend_paths, start
    )

    def origin_of(origins: jax.Array, node: jax.Array) -> jax.Array:
        return jnp.where(index == node, origins, -1).max(0)

    def walk_back(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        keep, column = carry
        row = origin_of(column_origin, column)
        before = origin_of(row_origin, row)
        return keep ^ ((index == row)[:, None] & ((index == column) | (index == before))), before

    end = jnp.where(_count(keep, 0) < n, at_column, _UNREACHED).argmax(0).astype(jnp.int32)
    return jax.lax.while_loop(lambda carry: (carry[1] >= 0).any(), walk_back, (keep, end))[0]
