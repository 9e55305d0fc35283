"""One-dimensional convolution, as that of images one pixel high."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_choice, is_integer
from paddlejax.nn.functional._conv import conv2d
from paddlejax.nn.functional._windows import Padding, Size


def conv1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: str = "NCL",
) -> jax.Array:
    """Cross-correlate sequences, `"NCL"` or `"NLC"`, with `weight [out, in / groups, k]`.

    `padding` is `"SAME"`, `"VALID"`, an integer, `[before, after]`, or such a pair for each of the
    three axes.

    >>> conv1d(jnp.array([[[1.0, 2.0, 3.0]]]), jnp.ones((1, 1, 2)), padding=[1, 0]).tolist()
    [[[1.0, 3.0, 5.0]]]
    """
    x, weight, axis = jnp.asarray(x), jnp.asarray(weight), length_axis(data_format)
    if x.ndim != 3 or weight.ndim != 3:
        raise ValueError(
            f"conv1d takes {data_format} sequences and a weight [out, in / groups, k], got shapes"
            f" {x.shape} and {weight.shape}."
        )
    y = conv2d(
        jnp.expand_dims(x, axis),
        weight[:, :, None],
        bias,
        (1, as_single("stride", stride)),
        image_padding(padding, data_format),
        (1, as_single("dilation", dilation)),
        groups,
        "NCHW" if data_format == "NCL" else "NHWC",
    )
    return y.squeeze(axis)


def length_axis(data_format: str) -> int:
    check_choice("data_format", data_format, ("NCL", "NLC"))
    return data_format.index("L")


def as_single(name: str, value: Any) -> int:
    single: Any = value[0] if isinstance(value, Sequence) and len(value) == 1 else value
    if not is_integer(single) or single < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}.")
    return int(single)


def image_padding(padding: Any, data_format: str) -> Padding:
    """A sequence's padding as that of an image one pixel high."""
    if isinstance(padding, str):
        return padding
    sides = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(sides) == 3 and all(isinstance(side, Sequence) and len(side) == 2 for side in sides):
        pair = sides.pop(length_axis(data_format))
        sides = [] if any(map(any, sides)) else list(pair)
    if len(sides) not in (1, 2) or not all(is_integer(side) and side >= 0 for side in sides):
        raise ValueError(
            "padding must be 'SAME', 'VALID', an integer, [before, after] or a pair for each axis"
            f" with zeros for batch and channels, and never negative; got {padding!r}."
        )
    return 0, 0, sides[0], sides[-1]
