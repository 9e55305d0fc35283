"""Resizing sequences, images and volumes."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from kernels_pallas._internal import Taps, resize
from paddlejax._core.checks import as_floating, check_choice, working_dtype
from paddlejax.nn.functional import _filters
from paddlejax.nn.functional._pooling import adaptive_avg_pool
from paddlejax.nn.functional._spatial import layout_of, static
from paddlejax.nn.functional._windows import Layout

Sides: TypeAlias = ArrayLike | Sequence[ArrayLike] | None

# The number of spatial axes that a mode is for, where its name says so.
_RANKS = {"nearest": None, "linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2, "area": None}


def interpolate(
    x: ArrayLike,
    size: Sides = None,
    scale_factor: Sides = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> jax.Array:
    """Resize each spatial axis. When `n` pixels become `m`, new pixel `i` is read at

        (i + 1/2) * step - 1/2     by default
        i * step                   for "nearest", which rounds down, and for `align_mode=1`
        i * (n - 1) / (m - 1)      for `align_corners`, where "nearest" takes the closest pixel

    where `step` is `n / m`, or `1 / scale_factor`. An input of the new size is returned as it is.

    Args:
        x: `[batch, channels, *sides]` with one to three sides, or with the channels last.
        size: The new sides: an integer, or one for each. It cannot be traced.
        scale_factor: Instead of `size`: a number, or one for each side, which becomes
            `floor(side * scale_factor)`.
        mode: `"nearest"`; `"linear"`, `"bilinear"` or `"trilinear"`, by the number of sides;
            `"bicubic"`, which is Keys's filter with `a = -0.75`; or `"area"`, which is adaptive
            average pooling.
        align_corners: Keep the centres of the end pixels in place, not their outer edges.
        align_mode: 0 or 1. It moves the places of the three linear modes only, without `antialias`.
        data_format: `"NCW"`, `"NCHW"` or `"NCDHW"`, which are the defaults, or `"NWC"`, `"NHWC"` or
            `"NDHWC"`.
        recompute_scale_factor: Take `step` from the rounded sides, not from `scale_factor`.
        antialias: Widen the filter when shrinking, so that every pixel counts, as Pillow does. For
            `"bilinear"`, and for `"bicubic"`, which then has `a = -0.5`.

    Returns:
        `x` with the new sides. Integers stay integers for `"nearest"`, and otherwise become floats.

    >>> interpolate(jnp.array([[[0.0, 4.0]]]), scale_factor=2, mode="linear").tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    mode = str(mode).lower()
    x = jnp.asarray(x) if mode == "nearest" else as_floating(x)
    layout = layout_of(x, data_format)
    _check_mode(mode, x.shape, align_corners, align_mode, antialias)
    sides = tuple(x.shape[axis] for axis in layout.spatial_axes)
    new_sides, steps = _new_sides(layout, sides, size, scale_factor, recompute_scale_factor)
    if new_sides == sides:
        return x
    if mode == "area":
        return adaptive_avg_pool(layout, x, new_sides)

    def taps(side: int, new_side: int, step: float) -> Taps:
        if align_corners:
            step = (side - 1) / (new_side - 1) if new_side > 1 else 0.0
        if mode == "nearest":
            return _filters.nearest(side, new_side, np.float32(step), bool(align_corners))
        cubic = mode == "bicubic"
        centred = not align_corners and (align_mode == 0 or cubic or antialias)
        make = _filters.antialiased if antialias else _filters.interpolating
        return make(side, new_side, working_dtype(x).type(step), bool(centred), cubic)

    return resize(x, layout.spatial_axes[0], tuple(map(taps, sides, new_sides, steps)))


def upsample(
    x: ArrayLike,
    size: Sides = None,
    scale_factor: Sides = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> jax.Array:
    """`interpolate` by its other name. It shrinks too.

    Args:
        x: `[batch, channels, *sides]` with one to three sides, or with the channels last.
        size, scale_factor, mode, align_corners, align_mode, data_format: As for `interpolate`.

    Returns:
        `x` with the new sides.

    >>> upsample(jnp.array([[[[1, 2]]]]), scale_factor=2).tolist()
    [[[[1, 1, 2, 2], [1, 1, 2, 2]]]]
    """
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)


def _check_mode(
    mode: str, shape: tuple[int, ...], align_corners: bool, align_mode: int, antialias: bool
) -> None:
    check_choice("mode", mode, _RANKS)
    check_choice("align_corners", align_corners, (False, True))
    check_choice("align_mode", align_mode, (0, 1))
    if (rank := _RANKS[mode]) and len(shape) != rank + 2:
        raise ValueError(f"mode={mode!r} takes an input of {rank + 2} axes, but got shape {shape}.")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError(f"antialias is for mode 'bilinear' or 'bicubic', not {mode!r}.")
    if align_corners and mode == "area":
        raise ValueError("mode='area' has no corners to align, so leave align_corners False.")


def _new_sides(
    layout: Layout, sides: tuple[int, ...], size: Any, scale_factor: Any, recompute: bool | None
) -> tuple[tuple[int, ...], list[float]]:
    """The result's sides, and the step along each."""
    if (size is None) == (scale_factor is None):
        raise ValueError("Give either size or scale_factor, and not both.")
    if any(map(jax.export.is_symbolic_dim, sides)) or 0 in sides:
        raise ValueError(f"The sides to resize must be fixed and not empty, got {sides}.")
    if size is None:
        factors = _factors(layout, scale_factor)
        new_sides = tuple(int(side * factor) for side, factor in zip(sides, factors, strict=True))
        if 0 in new_sides:
            raise ValueError(f"scale_factor={scale_factor} leaves no pixel of the sides {sides}.")
        if not recompute:
            return new_sides, [1 / factor for factor in factors]
    elif recompute:
        raise ValueError("recompute_scale_factor goes with scale_factor, not with size.")
    else:
        new_sides = layout.sizes("size", static("size", size))
    return new_sides, [side / new_side for side, new_side in zip(sides, new_sides, strict=True)]


def _factors(layout: Layout, scale_factor: Any) -> tuple[float, ...]:
    given = static("scale_factor", scale_factor)
    factors = given if isinstance(given, tuple) else (given,) * layout.rank
    positive = all(isinstance(f, numbers.Real) and 0 < float(f) < math.inf for f in factors)
    if len(factors) != layout.rank or not positive:
        raise ValueError(
            f"scale_factor must be a positive number{layout.words.or_several}, got {given!r}."
        )
    return factors
