"""Non-maximum suppression, at a fixed size.

Both ops take boxes `[batch, boxes, 4]` and scores `[batch, classes, boxes]`. They return rows of
(class, score, x1, y1, x2, y2), each row's index among the batch's boxes, and a count for each
image. Paddle's rows come first, in its order. Rows of class -1 and index -1 fill the rest of
`batch * keep_top_k`.
"""

from typing import Any

import jax
import jax.numpy as jnp

from paddlejax.inference._ops.table import Tensor, op


@op("multiclass_nms3", results=3, nms_eta=(1.0,))
def _multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    background_label: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Greedy suppression within each class.

    Only the best `keep_top_k` survivors matter, so each step takes the best box that is left in any
    class. That needs one row of overlaps a step, and no matrix of them.
    """
    candidates = _candidates(boxes, scores, score_threshold, background_label)
    batch, classes, count = scores.shape
    top = _at_most(nms_top_k, count)
    most = _at_most(keep_top_k, classes * top)

    def survivors(boxes: Tensor, candidates: Tensor) -> Tensor:
        left, order = jax.lax.top_k(candidates, top)

        def take_best(state: Any) -> Any:
            taken, chosen, left, best = state
            label = best.argmax()
            rank, ranked = left[label].argmax(), boxes[order[label]]
            is_apart = _overlaps(ranked[rank], ranked, normalized) <= nms_threshold
            row = jnp.where(is_apart, left[label], -jnp.inf).at[rank].set(-jnp.inf)
            chosen = chosen.at[taken].set(label * top + rank)
            return taken + 1, chosen, left.at[label].set(row), best.at[label].set(row.max())

        def has_more(state: Any) -> Tensor:
            return (state[0] < most) & (state[3].max() > -jnp.inf)

        start = 0, jnp.full(most, classes * top), left, left[:, 0]
        label, rank = divmod(jax.lax.while_loop(has_more, take_best, start)[1].sort(), top)
        return jnp.where(label < classes, label * count + order[label, rank], -1)

    places = jax.vmap(survivors)(jax.lax.stop_gradient(boxes), candidates)
    return _packed(boxes, scores.reshape(batch, -1), places)


@op("matrix_nms", results=3)
def _matrix_nms(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0.0,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    """Lower each score by its overlaps with better boxes `j` of its class:

        decay[i] = min over j of f(overlap[i, j]) / f(the largest overlap of j with a better box)

    with `f(x) = 1 - x` or `exp(-sigma x^2)`. Wang et al. (2020), "SOLOv2". The matrix is made a row
    at a time, and only for boxes that pass the threshold, since `nms_top_k` is often unlimited.
    """
    candidates = _candidates(boxes, scores, score_threshold, background_label)
    batch, classes, count = scores.shape
    top = _at_most(nms_top_k, count)

    def decays(boxes: Tensor, candidates: Tensor) -> Tensor:
        def take_best(state: Any) -> Any:
            taken, left, largest, decay = state
            i, is_better = left.argmax(), left < candidates
            overlaps = jnp.where(is_better, _overlaps(boxes[i], boxes, normalized), 0)
            if use_gaussian:
                ratios = jnp.exp((largest**2 - overlaps**2) * gaussian_sigma)
            else:
                ratios = (1 - overlaps) / (1 - largest)
            largest = largest.at[i].set(jnp.nanmax(overlaps))
            decay = decay.at[i].set(jnp.nanmin(ratios, initial=1))
            return taken + 1, left.at[i].set(-jnp.inf), largest, decay

        def has_more(state: Any) -> Tensor:
            return (state[0] < top) & (state[1].max() > -jnp.inf)

        start = 0, candidates, jnp.zeros_like(candidates), jnp.full_like(candidates, jnp.nan)
        return jax.lax.while_loop(has_more, take_best, start)[3]

    decay = jax.lax.map(
        lambda image: jax.lax.map(lambda row: decays(image[0], row), image[1]),
        (jax.lax.stop_gradient(boxes).astype(scores.dtype), candidates),
    ).reshape(batch, -1)
    decayed = scores.reshape(batch, -1) * jnp.nan_to_num(decay)
    kept = jnp.where((decayed > post_threshold) & ~jnp.isnan(decay), decayed, -jnp.inf)
    best, places = jax.lax.top_k(kept, _at_most(keep_top_k, classes * top))
    return _packed(boxes, decayed, jnp.where(best > -jnp.inf, places, -1))


def _at_most(limit: int, count: int) -> int:
    return count if limit < 0 else min(limit, count)


def _candidates(boxes: Tensor, scores: Tensor, threshold: float, background: int) -> Tensor:
    """The scores, with -inf for the background and for those that do not pass the threshold."""
    if scores.ndim != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise ValueError("It takes boxes [batch, boxes, 4] and scores [batch, classes, boxes].")
    is_object = jnp.arange(scores.shape[1])[:, None] != background
    return jnp.where(is_object & (scores > threshold), jax.lax.stop_gradient(scores), -jnp.inf)


def _overlaps(box: Tensor, boxes: Tensor, normalized: bool) -> Tensor:
    """Intersection over union. Unless they are `normalized`, boxes include their last pixel."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high[..., i] - low[..., i] for i in range(2))
        extra = 0 if normalized else 1
        return jnp.where((width < 0) | (height < 0), 0, (width + extra) * (height + extra))

    low, high = jnp.maximum(box[:2], boxes[:, :2]), jnp.minimum(box[2:], boxes[:, 2:])
    shared = area(low, high)
    union = area(box[:2], box[2:]) + area(boxes[:, :2], boxes[:, 2:]) - shared
    return jnp.where((high < low).any(1), 0, shared / union)


def _packed(boxes: Tensor, scores: Tensor, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The results, from each image's chosen `class * boxes + box`, which -1 pads."""
    batch, count, _ = boxes.shape
    is_real, images = places >= 0, jnp.arange(batch)[:, None]
    label, box = divmod(jnp.maximum(places, 0), count)
    columns = label[..., None], scores[images, places, None], boxes[images, box]
    padding = jnp.array([-1, 0, 0, 0, 0, 0], boxes.dtype)
    rows = jnp.where(is_real[..., None], jnp.concatenate(columns, -1, dtype=boxes.dtype), padding)
    index = jnp.where(is_real, images * count + box, -1).astype(jnp.int32)
    order = jnp.argsort(~is_real.ravel())
    return rows.reshape(-1, 6)[order], index.reshape(-1, 1)[order], is_real.sum(1, jnp.int32)
