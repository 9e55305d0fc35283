"""Which keys a query sees and which weights are dropped, as every back end is told it."""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax

FAR = 2**30  # Beyond any position, and two of them still fit in int32.
DRAW_BITS = 24


class Masks(NamedTuple):
    """Arrays with the axes of the scores, `[batch, heads, rows, columns]`, each of which may be 1.

    A row is a query and a column is a key. Any field may be absent.
    """

    bias: jax.Array | None = None  # Added to the scores, where -inf hides.
    attend: jax.Array | None = None  # Booleans.
    lowest: jax.Array | None = None  # For each example, the least column - row that is seen,
    highest: jax.Array | None = None  # the greatest,
    length: jax.Array | None = None  # and the number of columns.
    segments: tuple[jax.Array, jax.Array] | None = None  # Of each row, and of each column.
    hidden_rows: tuple[tuple[jax.Array, jax.Array], ...] = ()  # Ranges for each column.
    dropout: tuple[jax.Array, jax.Array] | None = None  # Each row's seed, and `is_kept`'s bound.

    @property
    def hide(self) -> bool:
        return bool(jax.tree.leaves(self._replace(dropout=None)))

    def visible(self, rows: jax.Array, columns: jax.Array) -> Any:
        """Booleans that broadcast to the scores at these positions, or True."""
        tests = [(rows < begin) | (rows >= end) for begin, end in self.hidden_rows]
        if self.bias is not None:
            tests.append(self.bias != -jnp.inf)
        if self.attend is not None:
            tests.append(self.attend)
        if self.lowest is not None:
            tests.append(columns >= rows + self.lowest)
        if self.highest is not None:
            tests.append(columns <= rows + self.highest)
        if self.length is not None:
            tests.append(columns < self.length)
        if self.segments:
            tests.append(self.segments[0] == self.segments[1])
        return functools.reduce(jnp.logical_and, tests) if tests else True

    def padded(self, shape: tuple[int, int], to: tuple[int, int]) -> Self:
        """For scores that have grown from `shape`. The new rows and columns are hidden."""
        if shape == to:
            return self

        def pad(x: jax.Array) -> jax.Array:
            grown = zip(x.shape[2:], to, strict=True)
            widths = [(0, wanted - size if size > 1 else 0) for size, wanted in grown]
            return jnp.pad(x, [(0, 0), (0, 0), *widths], "edge")

        masks, (rows, columns) = jax.tree.map(pad, self), shape
        if to[0] > rows:
            masks = masks._replace(hidden_rows=(*masks.hidden_rows, (scalar(rows), scalar(FAR))))
        if to[1] > columns:
            length = columns if masks.length is None else jnp.minimum(masks.length, columns)
            masks = masks._replace(length=scalar(length))
        return masks

    def reach(self, shape: tuple[int, int], block: tuple[int, int]) -> tuple[jax.Array, jax.Array]:
        """For each block of the scores, whether it may hold a visible one, and whether all are.

        Both err on the side of more work. `block` must divide `shape`.
        """

        def extremes(x: jax.Array) -> tuple[jax.Array, jax.Array]:
            height, width = map(min, x.shape[2:], block)
            blocks = x.reshape(*x.shape[:2], -1, height, x.shape[3] // width, width)
            return blocks.min((3, 5)), blocks.max((3, 5))

        rows, columns = positions(*shape)
        (top, bottom), (left, right) = extremes(rows), extremes(columns)
        tests = [(jnp.ones((1, 1, top.shape[2], left.shape[3]), bool),) * 2]
        for dense in (self.attend, None if self.bias is None else self.bias != -jnp.inf):
            if dense is not None:
                tests.append(extremes(dense)[::-1])
        if self.lowest is not None:
            tests.append((right >= top + self.lowest, left >= bottom + self.lowest))
        if self.highest is not None:
            tests.append((left <= bottom + self.highest, right <= top + self.highest))
        if self.length is not None:
            tests.append((left < self.length, right < self.length))
        if self.segments:
            (low, high), (least, most) = map(extremes, self.segments)
            tests.append(((low <= most) & (least <= high), (low == most) & (least == high)))
        for hidden in self.hidden_rows:
            begins, ends = map(extremes, hidden)
            covered = (begins[1] <= top) & (ends[0] > bottom)
            tests.append((~covered, (begins[0] > bottom) | (ends[1] <= top)))
        some, every = (functools.reduce(jnp.logical_and, t) for t in zip(*tests, strict=True))
        return some, every


def scalar(value: Any) -> jax.Array:
    """A number, or one for each example, with the axes of the scores."""
    return jnp.asarray(value, jnp.int32).reshape(-1, 1, 1, 1)


def positions(rows: int, columns: int) -> tuple[jax.Array, jax.Array]:
    return (
        lax.broadcasted_iota(jnp.int32, (1, 1, rows, 1), 2),
        lax.broadcasted_iota(jnp.int32, (1, 1, 1, columns), 3),
    )


def is_kept(seeds: jax.Array, bound: Any, columns: jax.Array) -> jax.Array:
    """Whether dropout keeps a weight. `cpu.h` has the same function.

    A row's draws are a Weyl sequence from its seed, mixed by the finaliser of MurmurHash3, as in
    Steele, Lea and Flood (2014), "Fast Splittable Pseudorandom Number Generators". So any block can
    be drawn alone, and drawn again for the gradient. The finaliser's last step is left out, since
    it changes only low bits.
    """
    x = seeds + columns * _signed(0x9E3779B9)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        x = (x ^ lax.shift_right_logical(x, jnp.int32(shift))) * _signed(factor)
    return lax.shift_right_logical(x, jnp.int32(32 - DRAW_BITS)) >= bound


def _signed(bits: int) -> int:
    return bits - 2**32


def without_nan(key: jax.Array, value: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Zeros for each key and value that is not all finite, and `[..., 1]` booleans that mark them.

    A hidden one has a weight of zero, but zero times NaN is NaN.
    """
    is_sound = jnp.isfinite(key).all(-1, keepdims=True) & jnp.isfinite(value).all(-1, keepdims=True)
    return jnp.where(is_sound, key, 0), jnp.where(is_sound, value, 0), ~is_sound
