"""Finding chunks in rows of tags, and counting those that two rows share."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from paddlejax._core.checks import check_choice, check_count, is_integer
from paddlejax.text._chunk_scores import ChunkScores, pooled
from paddlejax.text._rows import as_arrays, following, integers, on_any_mesh, previous, real_tokens
from paddlejax.text._schemes import CLOSERS, OPENERS, ROLES, has_role, joins


def chunk_eval(
    inference: ArrayLike,
    labels: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    num_chunk_types: int,
    chunk_scheme: str = "IOB",
    excluded_chunk_types: Collection[int] = (),
    strict: bool = False,
    mask: ArrayLike | None = None,
    by_type: bool = False,
) -> ChunkScores:
    """Precision, recall and F1 of predicted chunks, pooled over the batch.

    A predicted chunk is correct if a labelled one has the same start, end and type:

        precision = correct / predicted
        recall = correct / labelled
        f1 = 2 * correct / (predicted + labelled)

    Args:
        inference: Predicted tags `[batch, time]`, numbered as in `chunk_tags`: the roles of the
            first type, then those of the next, and the outside tag last.
        labels: The true tags. Padding may hold anything, in both.
        lengths: The number of real tokens in each row, `[batch]`. Default: all.
        num_chunk_types: The number of types, not counting the outside.
        chunk_scheme: `"IOB"`, `"IOE"`, `"IOBES"` or `"plain"`, where a chunk is a run of one tag.
        excluded_chunk_types: Types that are left out of every count.
        strict: Count only well-formed chunks. Otherwise, as in Paddle and CoNLL's script, any tag
            that cannot continue a chunk opens one.
        mask: In place of `lengths`, true at real tokens, `[batch, time]`. The others are skipped.
        by_type: Give vectors with an entry for each type, which `report()` prints.

    Returns:
        The counts, from which `.precision`, `.recall` and `.f1` follow. Add them up over batches.

    >>> labels, inference = [[0, 1, 4, 2]], [[1, 1, 4, 2]]  # B-LOC I-LOC O B-ORG, with a stray I
    >>> float(chunk_eval(inference, labels, num_chunk_types=2).f1)
    1.0
    >>> float(chunk_eval(inference, labels, num_chunk_types=2, strict=True).recall)
    0.5
    """
    check_count("num_chunk_types", num_chunk_types)
    check_choice("chunk_scheme", chunk_scheme, ROLES)
    excluded = () if excluded_chunk_types is None else excluded_chunk_types
    if not isinstance(excluded, Collection) or not all(
        is_integer(kind) and 0 <= kind < num_chunk_types for kind in excluded
    ):
        raise ValueError(
            f"excluded_chunk_types must list integers from 0 to {num_chunk_types - 1},"
            f" got {excluded_chunk_types!r}."
        )
    counted = np.array([kind not in excluded for kind in range(num_chunk_types)])
    arrays = as_arrays(inference, labels, lengths, mask)
    return _scores(*arrays, counted, bool(strict), scheme=chunk_scheme, by_type=bool(by_type))


class _Chunks(NamedTuple):
    """Each chunk is described at its last token."""

    ends: jax.Array
    starts: jax.Array
    kinds: jax.Array


def _find(tags: jax.Array, real: jax.Array, types: int, scheme: str, strict: jax.Array) -> _Chunks:
    roles = ROLES[scheme]
    kinds, role = jnp.divmod(tags, len(roles))
    kinds_before, role_before = jnp.divmod(previous(tags, real, types * len(roles)), len(roles))
    inside = real & (kinds < types)
    continues = inside & (kinds == kinds_before) & joins(role_before, role, roles)
    opens, ends = inside & ~continues, inside & ~following(continues, real, False)

    ends &= ~strict | has_role(role, CLOSERS[scheme], roles)
    may_open = ~strict | has_role(role, OPENERS[scheme], roles)
    starts = jnp.where(may_open, jnp.arange(tags.shape[1]), -1)
    starts = jnp.where(opens, starts, previous(starts, opens, -1))
    return _Chunks(ends & (starts >= 0), starts, kinds)


@partial(jax.jit, static_argnames=("scheme", "by_type"))
def _scores(*arrays: jax.Array | None, scheme: str, by_type: bool) -> ChunkScores:
    return on_any_mesh(partial(_count, scheme=scheme, by_type=by_type), pools=True)(*arrays)


def _count(
    inference: jax.Array,
    labels: jax.Array,
    lengths: jax.Array | None,
    mask: jax.Array | None,
    counted: jax.Array,
    strict: jax.Array,
    scheme: str,
    by_type: bool,
) -> ChunkScores:
    if inference.ndim != 2:
        raise ValueError(
            f"inference must be tags of shape [batch, time], got {inference.shape}."
            " Decode scores first, and give a single sequence a batch axis."
        )
    real, invalid = real_tokens(inference.shape, lengths, mask)
    types = len(counted)
    both = [integers("inference", inference, real.shape), integers("labels", labels, real.shape)]
    tags = jnp.stack(both)
    invalid |= (real & ((tags < 0) | (tags > types * len(ROLES[scheme])))).any((0, 2))
    found = jax.vmap(lambda tags: _find(tags, real, types, scheme, strict))(tags)
    inferred, labelled = (_Chunks(*(part[side] for part in found)) for side in range(2))
    same = labelled.ends & (inferred.starts == labelled.starts) & (inferred.kinds == labelled.kinds)

    def count(chunks: _Chunks) -> jax.Array:
        counts = jax.ops.segment_sum(chunks.ends.astype(int).ravel(), chunks.kinds.ravel(), types)
        counts *= counted
        return counts if by_type else counts.sum()

    correct = inferred._replace(ends=inferred.ends & same)
    return pooled(count(inferred), count(labelled), count(correct), invalid.sum(dtype=jnp.int32))
