"""The linear-chain conditional random field."""

from operator import attrgetter

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_shape
from paddlejax.text._chain import END, Chain, by_row, check_emissions, make_chain, pick
from paddlejax.text._posterior import loss, posterior
from paddlejax.text._rows import as_arrays, integers, on_any_mesh
from paddlejax.text._viterbi import best_path


def linear_chain_crf(
    emissions: ArrayLike,
    transition: ArrayLike,
    labels: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
) -> jax.Array:
    """The negative log-likelihood of each row's labels, `[batch]`.

        score(y) = start[y[0]] + sum_t emissions[t, y[t]] + sum_t step[y[t - 1], y[t]] + end[y[-1]]
        loss = log(sum_y exp(score(y))) - score(labels)

    The model is that of Lafferty, McCallum and Pereira (2001), "Conditional random fields:
    probabilistic models for segmenting and labeling sequence data". The sum over all paths `y`
    comes from the forward-backward algorithm. A score of `-inf` forbids a tag or a step.

    Args:
        emissions: The score of each tag at each token, `[batch, time, tags]`.
        transition: `[tags + 2, tags]`. Row 0 holds the start scores and row 1 the end scores.
            `transition[2 + i, j]` scores the step from tag `i` to tag `j`.
        labels: Integers `[batch, time]`. Padding may hold anything, here and in `emissions`.
        lengths: The number of real tokens in each row, `[batch]`. Default: all.
        mask: In place of `lengths`, true at real tokens, `[batch, time]`. The others are skipped
            wherever they are, as if they had been removed.

    Returns:
        The losses, in float32, or in float64 if an input is. An empty row's is 0, that of
        forbidden labels is `inf`, and a label or a length out of range gives NaN.

    >>> emissions, transition = jnp.zeros((2, 3, 2)), jnp.zeros((4, 2))
    >>> labels = jnp.array([[0, 1, 1], [1, -100, -100]])
    >>> print(jnp.exp(linear_chain_crf(emissions, transition, labels, [3, 1])).round(3))
    [8. 2.]
    """
    return _loss(*as_arrays(emissions, transition, labels, lengths, mask))


def crf_decoding(
    emissions: ArrayLike,
    transition: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> jax.Array:
    """The path of highest score in each row, by the Viterbi algorithm.

    Paths are scored as in `linear_chain_crf`. Ties go to the lower tag, from the last token back.

    Args:
        emissions: The score of each tag at each token, `[batch, time, tags]`.
        transition: `[tags + 2, tags]`: start scores, end scores, then steps from row to column.
        lengths: The number of real tokens in each row, `[batch]`. Default: all.
        mask: In place of `lengths`, true at real tokens, `[batch, time]`.
        labels: Integers `[batch, time]` to compare the paths with.

    Returns:
        The tags, as int32 `[batch, time]` with 0 in padding. Given `labels`, 1 where the path
        equals them and 0 elsewhere. A row with no allowed path, or a bad value, is -1 throughout.

    >>> no_repeats = jnp.array([[0, 0], [0, 0], [-jnp.inf, 0], [0, -jnp.inf]])
    >>> print(crf_decoding(jnp.array([[[0, 3.0], [0, 1], [0, 1]]]), no_repeats))
    [[1 0 1]]
    """
    return _decode(*as_arrays(emissions, transition, labels, lengths, mask))


def crf_marginals(
    emissions: ArrayLike,
    transition: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
) -> jax.Array:
    """The posterior probability of each tag at each token, by the forward-backward algorithm.

    With the `score` of `linear_chain_crf`:

        marginals[t, j] = sum_{y: y[t] = j} exp(score(y)) / sum_y exp(score(y))

    Args:
        emissions: The score of each tag at each token, `[batch, time, tags]`.
        transition: `[tags + 2, tags]`: start scores, end scores, then steps from row to column.
        lengths: The number of real tokens in each row, `[batch]`. Default: all.
        mask: In place of `lengths`, true at real tokens, `[batch, time]`.

    Returns:
        `[batch, time, tags]`, in at least float32. Padding is 0, as is a row with no allowed path.

    >>> print(crf_marginals(jnp.zeros((1, 2, 2)), jnp.zeros((4, 2)), [1]))
    [[[0.5 0.5]
      [0.  0. ]]]
    """
    return _marginals(*as_arrays(emissions, transition, lengths, mask))


def viterbi_decode(
    potentials: ArrayLike,
    transition: ArrayLike,
    lengths: ArrayLike,
    include_bos_eos_tag: bool = True,
) -> tuple[jax.Array, jax.Array]:
    """`paddle.text.viterbi_decode`: the Viterbi algorithm for a square transition matrix.

    Args:
        potentials: Emissions, `[batch, time, tags]`.
        transition: `[tags, tags]`, from row to column.
        lengths: The number of real tokens in each row. An empty row scores 0.
        include_bos_eos_tag: Take start scores from the last row of `transition`, and end scores
            from the row before it, as Paddle does. Those two tags can still be decoded.

    Returns:
        The best scores `[batch]`, and their paths as int32 `[batch, time]` with 0 in padding. A row
        with no allowed path scores `-inf`, and one with a bad value NaN. Their paths are -1.

    >>> scores, paths = viterbi_decode(jnp.array([[[0, 3.0], [1, 0]]]), 2 * jnp.eye(2), [2], False)
    >>> print(scores, paths)
    [5.] [[1 1]]
    """
    potentials = check_emissions("potentials", potentials)
    tags = potentials.shape[2]
    steps = check_shape("transition", transition, (tags, tags))
    if include_bos_eos_tag and tags < 2:
        raise ValueError("include_bos_eos_tag needs at least two tags. Pass False.")
    return _viterbi(potentials, steps, *as_arrays(lengths), bool(include_bos_eos_tag))


def _checked_labels(labels: jax.Array, chain: Chain) -> tuple[jax.Array, jax.Array]:
    """Labels that are all safe to index with, and for each row whether a real one was not."""
    labels = integers("labels", labels, chain.real.shape)
    known = (labels >= 0) & (labels < chain.transition.shape[1])
    return jnp.where(known, labels, 0).astype(jnp.int32), (chain.real & ~known).any(1)


@jax.jit
@on_any_mesh
def _loss(
    emissions: jax.Array,
    transition: jax.Array,
    labels: jax.Array,
    lengths: jax.Array | None,
    mask: jax.Array | None,
) -> jax.Array:
    chain, invalid = make_chain(emissions, transition, lengths, mask)
    labels, unknown = _checked_labels(labels, chain)
    if not labels.size:
        return by_row(invalid, jnp.nan, chain.emissions.sum((1, 2)))
    return loss(chain, labels, invalid | unknown)


@jax.jit
@on_any_mesh
def _decode(
    emissions: jax.Array,
    transition: jax.Array,
    labels: jax.Array | None,
    lengths: jax.Array | None,
    mask: jax.Array | None,
) -> jax.Array:
    chain, invalid = make_chain(emissions, transition, lengths, mask)
    path = by_row(invalid, -1, best_path(chain))
    if labels is None:
        return path
    labels, unknown = _checked_labels(labels, chain)
    return by_row(
        unknown | (path < 0).any(1), -1, (chain.real & (path == labels)).astype(jnp.int32)
    )


@jax.jit
@on_any_mesh
def _marginals(
    emissions: jax.Array, transition: jax.Array, lengths: jax.Array | None, mask: jax.Array | None
) -> jax.Array:
    chain, invalid = make_chain(emissions, transition, lengths, mask)
    if not chain.real.size:
        return chain.emissions
    any_labels = jnp.zeros_like(chain.real, jnp.int32)
    return by_row(invalid, jnp.nan, posterior(attrgetter("marginals"), chain, any_labels))


@jax.jit
@on_any_mesh
def _viterbi(
    potentials: jax.Array, steps: jax.Array, lengths: jax.Array, has_ends: jax.Array
) -> tuple[jax.Array, jax.Array]:
    ends = jnp.broadcast_to(jnp.where(has_ends, steps[:-3:-1], 0), (2, len(steps)))
    chain, invalid = make_chain(potentials, jnp.concatenate([ends, steps]), lengths, None)
    paths = by_row(invalid, -1, best_path(chain))
    path = jnp.maximum(paths, 0)
    terms = pick(chain.emissions, path) + chain.transition[chain.sources(path), path]
    terms += jnp.where(chain.last, chain.transition[END, path], 0)
    scores = jnp.where(chain.real, terms, 0).sum(1)
    # With no allowed path the best score is -inf. Any other failure comes from a bad value.
    is_bad = invalid | ~(chain.emissions < jnp.inf).all((1, 2)) | ~(steps < jnp.inf).all()
    failure = jnp.where(is_bad, jnp.nan, -jnp.inf)
    return jnp.where(invalid | (paths < 0).any(1), failure, scores), paths
