"""Detectors' boxes, and sampling at boxes and offsets."""

import itertools
import math

import jax.numpy as jnp
import numpy as np

from paddlejax.inference._ops.table import Floats, Ints, Tensor, op
from paddlejax.vision import ops

_MOST_ANCHORS = 256


@op("yolo_box", results=2)
def _yolo_box(
    x: Tensor,
    image_sizes: Tensor,
    *,
    anchors: Ints,
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    return ops.yolo_box(
        *(x, image_sizes, anchors, class_num, conf_thresh, downsample_ratio, clip_bbox),
        scale_x_y=scale_x_y,
        iou_aware=iou_aware,
        iou_aware_factor=iou_aware_factor,
    )


@op("roi_align")
def _roi_align(
    x: Tensor,
    boxes: Tensor,
    counts: Tensor,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    size = pooled_height, pooled_width
    return ops.roi_align(x, boxes, counts, size, spatial_scale, sampling_ratio, aligned)


@op("deformable_conv")
def _deformable_conv(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    mask: Tensor = None,
    *,
    strides: Ints,
    paddings: Ints,
    dilations: Ints,
    deformable_groups: int,
    groups: int,
) -> Tensor:
    options = strides, paddings, dilations, deformable_groups, groups
    return ops.deform_conv2d(x, offset, weight, None, *options, mask)


@op("prior_box", results=2)
def _prior_box(
    features: Tensor,
    image: Tensor,
    *,
    min_sizes: Floats,
    variances: Floats,
    max_sizes: Floats = (),
    aspect_ratios: Floats = (),
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:
    """SSD's anchors and their variances, both `[rows, columns, anchors, 4]`."""
    if len(min_sizes) * (1 + len(aspect_ratios)) > _MOST_ANCHORS:
        raise ValueError(f"It has over {_MOST_ANCHORS} anchors for each place.")
    ratios = [1.0]
    for ratio in aspect_ratios:
        if all(abs(ratio - seen) >= 1e-6 for seen in ratios):
            ratios += [ratio, 1 / ratio][: 1 + flip]
    sizes = []
    for least, most in itertools.zip_longest(min_sizes, max_sizes):
        own = [(least * math.sqrt(ratio), least / math.sqrt(ratio)) for ratio in ratios]
        if most is not None:
            own.insert(
                1 if min_max_aspect_ratios_order else len(own), (math.sqrt(least * most),) * 2
            )
        sizes += own
    grid, extent = np.array(features.shape[:1:-1]), np.array(image.shape[:1:-1])  # As (x, y).
    steps = np.array([step_w, step_h]) if step_w and step_h else extent / grid
    centres = (jnp.stack(jnp.meshgrid(*map(jnp.arange, grid)), -1)[:, :, None] + offset) * steps
    halves = np.array(sizes) / 2
    boxes = jnp.concatenate([(centres - halves) / extent, (centres + halves) / extent], -1)
    boxes = (boxes.clip(0, 1) if clip else boxes).astype(features.dtype)
    return boxes, jnp.broadcast_to(jnp.array(variances, boxes.dtype), boxes.shape)


@op("box_coder", code_type=("decode_center_size",), axis=(0, 1))
def _box_coder(
    anchors: Tensor,
    variances: Tensor,
    offsets: Tensor,
    *,
    box_normalized: bool = True,
    axis: int = 0,
    variance: Floats = (),
) -> Tensor:
    """Boxes from their offsets to anchors, which are repeated along `axis`."""
    scales = jnp.array(variance or 1.0) if variances is None else jnp.expand_dims(variances, axis)
    (low, high), extra = jnp.split(jnp.expand_dims(anchors, axis), 2, -1), int(not box_normalized)
    shift, growth = jnp.split(offsets * scales, 2, -1)
    size = high - low + extra
    centre, half = low + size * (0.5 + shift), size * jnp.exp(growth) / 2
    return jnp.concatenate([centre - half, centre + half - extra], -1)
