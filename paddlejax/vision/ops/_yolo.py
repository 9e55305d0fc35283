"""Decoding the head of YOLOv3."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, check_count, check_number, check_shape, widen
from paddlejax.nn._internal import Layout, static


def yolo_box(
    x: ArrayLike,
    img_size: ArrayLike,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[jax.Array, jax.Array]:
    """The boxes and scores that a YOLO head predicts. As fractions of the image, on each axis,

        centre = (cell + 1/2 + scale_x_y * (sigmoid(t) - 1/2)) / cells
        size = anchor * exp(t) / (cells * downsample_ratio)

    From Redmon and Farhadi (2018), "YOLOv3: An Incremental Improvement".

    Args:
        x: `[batch, anchors * (5 + class_num), height, width]`. For each anchor, the logits of the
            centre's x and y, the width, the height, the confidence and the classes.
        img_size: `[batch, 2]`, each image's height and width, which the boxes are scaled to.
        anchors: Widths and heights in turn, in pixels of the network's input.
        class_num: The number of classes.
        conf_thresh: With a confidence below this, a box and its scores are zeros.
        downsample_ratio: The pixels of the network's input to one cell.
        clip_bbox: Keep `x1` and `y1` from going below 0, and `x2` and `y2` past the last pixel.
        scale_x_y: Above 1, it lets a centre reach the edge of its cell.
        iou_aware: `x` begins with a further channel for each anchor, the logit of its IoU.
        iou_aware_factor: `f`, by which the confidence becomes `confidence**(1 - f) * iou**f`.

    Returns:
        Boxes `[batch, anchors * height * width, 4]`, and their scores `[..., class_num]`, which
        are the confidence times each class's sigmoid.

    >>> boxes, scores = yolo_box(np.zeros((1, 6, 1, 1)), np.array([[32, 32]]), [8, 16], 1, 0.1, 32)
    >>> boxes.tolist(), scores.tolist()
    ([[[12.0, 8.0, 20.0, 24.0]]], [[[0.25]]])
    """
    x, sizes = Layout(2, "NCHW").checked(as_floating(x)), np.asarray(static("anchors", anchors))
    check_count("class_num", class_num)
    check_count("downsample_ratio", downsample_ratio)
    (batch, channels, height, width), count = x.shape, sizes.size // 2
    each = 5 + class_num + bool(iou_aware)
    if sizes.shape != (2 * count,) or channels != count * each:
        raise ValueError(
            f"x must have {each} channels for each (width, height) in the flat list of anchors, but"
            f" got shape {x.shape} and anchors={anchors}."
        )
    dtype, x = x.dtype, widen(x)
    image = check_shape("img_size", img_size, (batch, 2))[:, None, None, None, ::-1].astype(x.dtype)
    logits = x[:, count * bool(iou_aware) :].reshape(batch, count, 5 + class_num, height, width)
    logits = jnp.moveaxis(logits, 2, -1)
    log_confidence = jax.nn.log_sigmoid(logits[..., 4:5])
    if iou_aware:
        factor = check_number("iou_aware_factor", iou_aware_factor, 0, 1)
        log_iou = jax.nn.log_sigmoid(x[:, :count, :, :, None])
        log_confidence = (1 - factor) * log_confidence + factor * log_iou
    confidence = jnp.exp(log_confidence)

    cell = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).astype(x.dtype)
    cells = np.array([width, height], x.dtype)
    centre = (cell + 0.5 + scale_x_y * (jax.nn.sigmoid(logits[..., :2]) - 0.5)) / cells
    anchor = sizes.reshape(count, 1, 1, 2).astype(x.dtype) / (cells * downsample_ratio)
    half = anchor * jnp.exp(logits[..., 2:4]) / 2
    first, last = (centre - half) * image, (centre + half) * image
    if clip_bbox:
        first, last = jnp.maximum(first, 0), jnp.minimum(last, image - 1)

    def listed(values: jax.Array) -> jax.Array:
        return jax.lax.collapse(jnp.where(confidence < conf_thresh, 0, values), 1, 4).astype(dtype)

    scores = confidence * jax.nn.sigmoid(logits[..., 5:])
    return listed(jnp.concatenate([first, last], -1)), listed(scores)
