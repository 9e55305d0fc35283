"""Counts of chunks, and the scores that follow from them."""

import dataclasses
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ChunkScores:
    """What `chunk_eval` returns. It unpacks as Paddle's six outputs: scores, then counts.

    Its leaves are counts alone, so `+`, `sum` and `jax.lax.psum` pool batches exactly. A score with
    an empty denominator is 0. If any row was invalid the scores are NaN, and the counts -1.

    Args:
        num_infer_chunks: The chunks predicted: an int32 scalar, or `[types]` with `by_type`.
        num_label_chunks: The chunks labelled, in the same shape.
        num_correct_chunks: Those in both, with the same start, end and type.
        num_invalid_rows: The rows with a tag, a length or a mask out of range.

    >>> import numpy as np
    >>> first = ChunkScores(*np.int32([3, 2, 2, 0]))
    >>> scores = first + ChunkScores(*np.int32([1, 6, 0, 0]))
    >>> float(scores.precision), float(scores.recall)  # 2 of 4, and 2 of 8.
    (0.5, 0.25)
    """

    num_infer_chunks: jax.Array
    num_label_chunks: jax.Array
    num_correct_chunks: jax.Array
    num_invalid_rows: jax.Array

    @property
    def precision(self) -> jax.Array:
        return _ratios(self)[0]

    @property
    def recall(self) -> jax.Array:
        return _ratios(self)[1]

    @property
    def f1(self) -> jax.Array:
        return _ratios(self)[2]

    def total(self) -> "ChunkScores":
        """Scores by type, pooled over the types."""
        self._require_types("total")
        return pooled(*(count.sum(-1) for count in self._counts), self.num_invalid_rows)

    def report(self, chunk_types: Sequence[str] | None = None) -> str:
        """Scores by type as a table, in percent, with these names for the types."""
        self._require_types("report")
        shape = self.num_label_chunks.shape
        names = [str(name) for name in (range(shape[-1]) if chunk_types is None else chunk_types)]
        if shape != (len(names),):
            raise ValueError(f"Got {len(names)} names for counts of shape {shape}.")
        width = max(map(len, [*names, "type"]))
        headings = ("precision", "recall", "f1", "predicted", "labelled", "correct")
        lines = [f"{'type':<{width}}" + "".join(f"{heading:>11}" for heading in headings)]
        rows = [*zip(*map(np.asarray, self), strict=True), [*map(np.asarray, self.total())]]
        for name, row in zip([*names, "all"], rows, strict=True):
            cells = [f"{100 * score:11.2f}" for score in row[:3]] + [f"{n:11d}" for n in row[3:]]
            lines.append(f"{name:<{width}}{''.join(cells)}")
        return "\n".join(lines)

    def __add__(self, other: "ChunkScores") -> "ChunkScores":
        if not isinstance(other, ChunkScores):
            return NotImplemented
        shapes = self.num_label_chunks.shape, other.num_label_chunks.shape
        if shapes[0] != shapes[1]:
            raise ValueError(f"Cannot add counts of shapes {shapes}. Check by_type.")
        return pooled(*jax.tree.leaves(jax.tree.map(jnp.add, self, other)))

    def __radd__(self, other: int) -> "ChunkScores":
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __iter__(self) -> Iterator[jax.Array]:
        return iter((*_ratios(self), *self._counts))

    @property
    def _counts(self) -> tuple[jax.Array, jax.Array, jax.Array]:
        return self.num_infer_chunks, self.num_label_chunks, self.num_correct_chunks

    def _require_types(self, method: str) -> None:
        if self.num_label_chunks.ndim == self.num_invalid_rows.ndim:
            raise ValueError(f"{method}() needs counts by type. Call chunk_eval with by_type=True.")


@jax.jit
def pooled(
    inferred: jax.Array, labelled: jax.Array, correct: jax.Array, invalid: jax.Array
) -> ChunkScores:
    spoilt = _spoilt(invalid, correct)
    inferred, labelled, correct = (
        jnp.where(spoilt, -1, count).astype(jnp.int32) for count in (inferred, labelled, correct)
    )
    return ChunkScores(inferred, labelled, correct, invalid)


@jax.jit
def _ratios(scores: ChunkScores) -> list[jax.Array]:
    inferred, labelled, correct, invalid = jax.tree.leaves(scores)
    return [
        jnp.where(_spoilt(invalid, correct), jnp.nan, jnp.where(whole > 0, correct / whole, 0))
        for whole in (inferred, labelled, inferred / 2 + labelled / 2)
    ]


def _spoilt(invalid: jax.Array, counts: jax.Array) -> jax.Array:
    return jnp.expand_dims(invalid > 0, range(invalid.ndim, counts.ndim))
