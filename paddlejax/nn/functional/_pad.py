"""Padding and cropping."""

from collections.abc import Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from paddlejax._core.checks import check_choice, is_inexact, is_integer, widen
from paddlejax.nn.functional._spatial import layout_of, static
from paddlejax.nn.functional._windows import Layout

Widths: TypeAlias = ArrayLike | Sequence[int]

_NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(
    x: ArrayLike,
    pad: Widths,
    mode: str = "constant",
    value: ArrayLike = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> jax.Array:
    """Add entries before and after some axes. The length of `pad` says which:

    - With a pair for each spatial axis, the last comes first: `[left, right, top, bottom, front,
      back]`. Only this form reads `data_format`, and has modes other than `"constant"`.
    - With a pair for every axis, the first comes first, unless `pad_from_left_axis` is False.
    - Any other number of pairs is for the last axes, the last one first.

    Args:
        x: Any array. For the first form, a batch of sequences, images or volumes.
        pad: Pairs of widths in one flat list, which cannot be traced. A negative width crops.
        mode: `"constant"`; `"reflect"`, which mirrors about the edge and must be narrower than the
            side; `"replicate"`, which repeats the edge; or `"circular"`.
        value: What `"constant"` adds.
        data_format: `"NCL"`, `"NCHW"` or `"NCDHW"`, which are the defaults, or `"NLC"`, `"NHWC"` or
            `"NDHWC"`.
        pad_from_left_axis: The order of the second form.

    Returns:
        `x`, with each of those axes longer by its two widths.

    >>> pad(jnp.array([[[1, 2, 3]]]), [2, 1], "reflect").tolist()
    [[[3, 2, 1, 2, 3, 2]]]
    """
    check_choice("mode", mode, ("constant", *_NUMPY_MODES))
    x = jnp.asarray(x)
    widths = _by_axis(x, static("pad", pad), mode, data_format, pad_from_left_axis)
    for side, (before, after) in zip(x.shape, widths, strict=True):
        if min(before, after) < 0 and side + before + after < 0:
            raise ValueError(f"pad={pad} crops more than there is of shape {x.shape}.")
        if mode == "reflect" and 0 < max(before, after) >= side:
            raise ValueError(
                f"To reflect, each width must be less than its side; got pad={pad} for {x.shape}."
            )
    if mode != "constant":
        added = [(max(before, 0), max(after, 0)) for before, after in widths[1:]]
        # Mapped, since `jnp.pad` slices every axis, which a batch on an explicit mesh forbids.
        extend = jax.vmap(lambda one: jnp.pad(one, added, _NUMPY_MODES[mode]))
        # Widened for the gradient's sake, which sums over the copies of a pixel.
        x = extend(widen(x) if is_inexact(x) else x).astype(x.dtype)
        widths = [(min(before, 0), min(after, 0)) for before, after in widths]
    return jax.lax.pad(x, jnp.asarray(value, x.dtype), [(*pair, 0) for pair in widths])


def zeropad2d(
    x: ArrayLike, padding: Widths, data_format: str = "NCHW", name: str | None = None
) -> jax.Array:
    """Put zeros around images.

    Args:
        x: `[batch, channels, height, width]`, or `[batch, height, width, channels]` for `"NHWC"`.
        padding: `[left, right, top, bottom]`, or one integer for all four.
        data_format: `"NCHW"` or `"NHWC"`.

    Returns:
        The larger images, in `data_format`.

    >>> zeropad2d(jnp.ones((1, 1, 1, 1), int), [1, 0, 0, 1]).tolist()
    [[[[0, 1], [0, 0]]]]
    """
    return pad_sides(x, 2, padding, "constant", 0.0, data_format)


def pad_sides(
    x: ArrayLike, rank: int, padding: Widths, mode: str, value: float, data_format: str
) -> jax.Array:
    """`pad` for `rank` spatial axes, where one integer stands for every width."""
    widths = static("padding", padding)
    widths = (widths,) * 2 * rank if is_integer(widths) else widths
    if np.shape(widths) != (2 * rank,):
        raise ValueError(f"padding must be an integer or {2 * rank} of them, got {padding!r}.")
    return pad(Layout(rank, data_format).checked(x), widths, mode, value, data_format)


def _by_axis(
    x: jax.Array, pad: object, mode: str, data_format: str | None, from_left: bool
) -> list[tuple[int, int]]:
    """The widths before and after each axis of `x`."""
    lengths = range(0, 2 * x.ndim + 1, 2)
    if not (isinstance(pad, tuple) and len(pad) in lengths and all(map(is_integer, pad))):
        raise ValueError(
            f"pad must list two integers for each of at most {x.ndim} axes, got {pad!r}."
        )
    pairs = list(zip(pad[::2], pad[1::2], strict=True))
    if mode != "constant" or 1 <= len(pairs) == x.ndim - 2 <= 3:
        axes = layout_of(x, data_format).spatial_axes[::-1]
        if len(pairs) != len(axes):
            raise ValueError(
                f"mode={mode!r} pads the spatial axes, so shape {x.shape} needs {2 * len(axes)}"
                f" widths; got {pad!r}."
            )
    else:
        axes = range(x.ndim)[:: 1 if from_left and len(pairs) == x.ndim else -1]
    found = dict(zip(axes, pairs, strict=False))
    return [found.get(axis, (0, 0)) for axis in range(x.ndim)]
