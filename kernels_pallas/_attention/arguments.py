"""Checking what `attention` is given, and turning its masks into `Masks`."""

import math
import numbers
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from kernels_pallas._attention.masks import DRAW_BITS, FAR, Masks, scalar
from kernels_pallas._softmax.api import checked_mask

Window: TypeAlias = int | tuple[int | None, int | None] | None
Segments: TypeAlias = ArrayLike | tuple[ArrayLike, ArrayLike] | None


class Sizes(NamedTuple):
    batch: tuple[int, ...]
    heads: int
    key_heads: int
    queries: int
    keys: int

    @property
    def scores(self) -> tuple[int, ...]:
        return *self.batch, self.heads, self.queries, self.keys

    def flat(self, x: jax.Array, rank: int = 3, *, whole: bool = False) -> jax.Array:
        """With one batch axis before its last `rank`. Unless `whole`, that may stay 1."""
        x = jax.lax.broadcast_to_rank(x, len(self.batch) + rank)
        batch, rest = x.shape[: x.ndim - rank], x.shape[x.ndim - rank :]
        if batch != self.batch and (whole or any(size != 1 for size in batch)):
            x = jnp.broadcast_to(x, (*self.batch, *rest))
        return x.reshape(math.prod(x.shape[: x.ndim - rank]), *rest)

    def integers(self, name: str, x: ArrayLike, layout: str, *rest: int) -> jax.Array:
        """`x [batch, *rest]` as int32, with one batch axis that may be 1."""
        if not isinstance(x, jax.Array) and np.asarray(x).dtype == np.int64:
            x = np.clip(x, -(2**31), 2**31 - 1)  # Narrowing would wrap.
        x = jnp.asarray(x)
        if not (jnp.issubdtype(x.dtype, jnp.integer) or x.dtype == bool):
            raise TypeError(f"{name} must be integers, got {x.dtype}.")
        batch = x.shape[: x.ndim - len(rest)]
        pairs = zip(reversed(batch), reversed(self.batch), strict=False)
        fits = len(batch) <= len(self.batch) and all(a in (1, b) for a, b in pairs)
        if not fits or x.shape[len(batch) :] != rest:
            raise ValueError(f"{name} must be {layout}, {(*self.batch, *rest)}; got {x.shape}.")
        return self.flat(x.astype(jnp.int32), len(rest))


def sizes_of(query: jax.Array, key: jax.Array, value: jax.Array) -> Sizes:
    shapes = f"got {query.shape}, {key.shape} and {value.shape}"
    for name, x in (("query", query), ("key", key), ("value", value)):
        if not jnp.issubdtype(x.dtype, jnp.floating):
            raise TypeError(f"{name} must be floating point, got {x.dtype}.")
        if x.ndim < 3:
            raise ValueError(
                f"query, key and value must be [batch, length, heads, width]; {shapes}."
            )
    (queries, heads, width), (keys, key_heads, key_width) = query.shape[-3:], key.shape[-3:]
    if width != key_width or width == 0:
        raise ValueError(f"query and key must have the same width, and not 0; {shapes}.")
    if value.shape[-3:-1] != (keys, key_heads):
        raise ValueError(f"key and value must have the same length and heads; {shapes}.")
    if key_heads == 0 or heads % key_heads:
        raise ValueError(
            "The key's heads must divide the query's. The layout is"
            f" [batch, length, heads, width]; {shapes}."
        )
    try:
        batch = jnp.broadcast_shapes(*(x.shape[:-3] for x in (query, key, value)))
    except ValueError:
        raise ValueError(f"query, key and value must have the same batch; {shapes}.") from None
    return Sizes(batch, heads, key_heads, queries, keys)


def dense(sizes: Sizes, mask: ArrayLike | None) -> Masks:
    if mask is None:
        return Masks()
    mask = sizes.flat(checked_mask(mask, sizes.scores, "[batch, heads, queries, keys]"))
    if jnp.issubdtype(mask.dtype, jnp.floating):
        return Masks(bias=mask)
    return Masks(attend=mask.astype(bool))


def band(sizes: Sizes, is_causal: bool, window: Window, offset: ArrayLike | None) -> list[Any]:
    """The least and the greatest `key - query` that is seen: None, an int, or an array."""
    sides = window if isinstance(window, tuple | list) else (window, window)
    if len(sides) != 2 or not all(s is None or (_is_integer(s) and s >= 0) for s in sides):
        raise ValueError(
            f"window must be (left, right), each None or an integer from 0; got {window!r}."
        )
    left, right = (None if side is None else min(int(side), FAR // 2) for side in sides)
    right = 0 if is_causal else right
    place: Any = sizes.keys - sizes.queries
    if _is_integer(offset):
        place = max(-FAR // 2, min(int(offset), FAR // 2))  # type: ignore[arg-type]
    elif offset is not None:
        place = sizes.integers("query_offset", offset, "a number or [batch]")
        place = jnp.clip(place, -FAR // 2, FAR // 2)
    return [None if left is None else place - left, None if right is None else place + right]


def segments(sizes: Sizes, ids: Segments) -> tuple[jax.Array, jax.Array] | None:
    if ids is None:
        return None
    if not isinstance(ids, tuple):
        if sizes.queries != sizes.keys:
            raise ValueError(
                f"With {sizes.queries} queries and {sizes.keys} keys, segment_ids must be a tuple"
                " of the queries' and the keys'."
            )
        ids = ids, ids
    if len(ids) != 2:
        raise ValueError(f"segment_ids must be an array or a pair of them, got {len(ids)}.")
    of_rows = sizes.integers("segment_ids", ids[0], "[batch, queries]", sizes.queries)
    of_columns = sizes.integers("segment_ids", ids[1], "[batch, keys]", sizes.keys)
    return of_rows[:, None, :, None], of_columns[:, None, None, :]


def hidden_ranges(sizes: Sizes, indices: ArrayLike | None, is_causal: bool) -> Any:
    """FlashMask's `startend_row_indices` as ranges of rows."""
    if indices is None:
        return ()
    shape = np.shape(indices)
    heads, _, count = shape[-3:] if len(shape) >= 3 else (0, 0, 0)
    if heads not in (1, sizes.key_heads, sizes.heads) or count not in (1, 2, 4):
        raise ValueError(
            f"hidden_rows must be [batch, heads or 1, keys, 1, 2 or 4], got shape {shape}."
        )
    layout = "[batch, heads or 1, keys, n]"
    rows = sizes.integers("hidden_rows", indices, layout, heads, sizes.keys, count)
    rows = rows if heads == 1 else jnp.repeat(rows, sizes.heads // heads, 1)
    ends = [rows[:, :, None, :, i] for i in range(count)]
    top, bottom = jnp.zeros_like(ends[0]), jnp.full_like(ends[0], FAR)
    if count == 1:
        return ((ends[0], bottom),)
    if count == 2 and not is_causal:
        return (ends[0], bottom), (top, ends[1])
    return tuple(zip(ends[::2], ends[1::2], strict=True))


def dropout(sizes: Sizes, rate: Any, key: jax.Array | None) -> tuple[Any, Any]:
    """`Masks.dropout`, and the factor that makes up for it. Both are None at a rate of 0."""
    is_known = not isinstance(rate, jax.core.Tracer)
    if jnp.ndim(rate) or (is_known and not 0 <= rate <= 1):
        raise ValueError(f"dropout must be a number from 0 to 1, got {rate!r}.")
    if is_known and rate == 0:
        return None, None
    if key is None:
        raise ValueError("dropout needs dropout_key=, a jax.random key. At inference, pass 0.")
    shape = math.prod(sizes.batch), sizes.heads, sizes.queries, 1
    seeds = jax.random.bits(key, shape, jnp.uint32).view(jnp.int32)
    rate = jax.lax.stop_gradient(jnp.asarray(rate, jnp.result_type(float)))
    factor = jnp.where((rate >= 0) & (rate <= 1), 1 / jnp.where(rate == 1, 1, 1 - rate), jnp.nan)
    return (seeds, scalar(jnp.round(rate * 2**DRAW_BITS))), factor


def _is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
