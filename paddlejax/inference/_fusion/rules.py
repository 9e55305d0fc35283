"""Which ops join a convolution, and which run with the channels last."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax.inference._analysis import reads, statistics
from paddlejax.inference._fusion.values import (
    Affine,
    Image,
    Layer,
    RunningMoment,
    Standardizing,
    settled,
)
from paddlejax.inference._ops import table
from paddlejax.inference._ops.layers import padding_and_dilation
from paddlejax.inference._ops.table import Mode, is_known, to_jax
from paddlejax.inference._program import Op, Program
from paddlejax.nn._internal import Layout, convolution

_CHANNELS_LAST = Layout(2, "NHWC")
_ACTIVATIONS = {name: name for name in ("relu", "relu6", "hardswish", "silu")} | {"swish": "silu"}


class Fusion:
    """`apply` is `table.apply` for the program's outermost ops, whose results it may defer."""

    def __init__(self, program: Program) -> None:
        self._readers = Counter(value for op in program.ops for value in reads(op))
        self._plain = {
            *program.outputs,
            *(v for op in program.ops if op.regions for v in reads(op)),
        }

    def apply(self, op: Op, operands: Sequence[Any], mode: Mode) -> tuple[Any, ...]:
        rule = _RULES.get(op.name, _elementwise)
        results = rule(op, operands, mode) if operands else None
        if results is None:
            return table.apply(op, settled(operands), mode)
        if not isinstance(results, tuple):
            results = (results,)
        if not self._plain.isdisjoint(statistics(op)):  # They take the old statistics' place.
            results = results[0], *settled(results[1:])
        return tuple(map(self._kept, op.results, results)) + results[len(op.results) :]

    def _kept(self, slot: Any, result: Any) -> Any:
        """A layer stays open only for its one reader, so it is computed once."""
        if slot in self._plain:
            return settled(result)
        return result.image() if isinstance(result, Layer) and self._readers[slot] != 1 else result


# A rule gives an op's results, or None to leave it to the table.


def _is_image(x: Any) -> bool:
    return isinstance(x, Image | Layer)


def _is_nchw(op: Op) -> bool:
    return op.attributes.get("data_format", "NCHW") in ("NCHW", "AnyLayout", "ANYLAYOUT")


def _image(x: Any) -> Image:
    """Of any tensor with up to four axes, which broadcasts as it did."""
    if _is_image(x):
        return x.image()
    x = to_jax(settled(x))
    x = x.reshape((1,) * (4 - x.ndim) + x.shape)
    if x.shape[1] == 3:  # XLA's transposition of a picture takes more than twice as long.
        return Image(jnp.stack(jnp.unstack(x, axis=1), -1))
    return Image(x.transpose(0, 2, 3, 1))


def _is_small(shape: Sequence[Any]) -> bool:
    return math.prod(n for n in shape if isinstance(n, int)) <= table.MOST_ELEMENTS


def _convolution(op: Op, operands: Sequence[Any], mode: Mode) -> Layer | None:
    x, weight, attributes = operands[0], to_jax(settled(operands[1])), op.attributes
    if not (_is_nchw(op) and len(x.shape) == 4 and jnp.issubdtype(weight.dtype, jnp.floating)):
        return None
    algorithm = attributes.get("padding_algorithm", "EXPLICIT")
    given = attributes["paddings"], attributes["dilations"]
    padding, dilation = padding_and_dilation(algorithm, *given)
    options = attributes["strides"], padding, dilation, attributes.get("groups", 1)
    layer = Layer(convolution(_CHANNELS_LAST, _image(x).in_order(), weight, None, *options))
    return layer if _is_small(layer.shape) else None


def _transposed_convolution(op: Op, operands: Sequence[Any], mode: Mode) -> Layer | None:
    """Windows that just touch make it a 1 x 1 convolution, from each pixel to a block of them."""
    x, weight, attributes = operands[0], to_jax(settled(operands[1])), op.attributes
    extras = [attributes.get(name, ()) for name in ("paddings", "output_padding", "output_size")]
    if not (
        _is_nchw(op)
        and len(x.shape) == 4
        and jnp.issubdtype(weight.dtype, jnp.floating)
        and weight.size
        and (weight.shape[0], *weight.shape[2:]) == (x.shape[1], *attributes["strides"])
        and (attributes.get("groups", 1), *attributes["dilations"]) == (1, 1, 1)
        and attributes.get("padding_algorithm") != "SAME"
        and not any(map(any, extras))
        and not any(size.size for size in jax.tree.leaves(operands[2:]))
    ):
        return None
    image, (height, width) = _image(x), weight.shape[2:]
    pointwise = weight.transpose(2, 3, 1, 0).reshape(-1, len(weight), 1, 1)
    source = convolution(_CHANNELS_LAST, image.array, pointwise, None, 1, 0, 1, 1)
    layer = Layer(source, (*image.blocks, (height, width)), height * width)
    return layer if _is_small(layer.shape) else None


def _batch_norm(op: Op, operands: Sequence[Any], mode: Mode) -> tuple[Any, ...] | None:
    x, arrays = operands[0], jax.tree.map(to_jax, settled(operands[1:]))
    momentum, epsilon = op.attributes.get("momentum", 0.9), op.attributes.get("epsilon", 1e-5)
    if not (
        isinstance(x, Layer)
        and x.is_bare
        and _is_nchw(op)
        and all(array is not None and array.shape == x.shape[1:2] for array in arrays)
        and 0 <= momentum <= 1
        and epsilon >= 0
        and (not mode.batch_statistics or (x.copies == 1 and 0 not in x.shape))
    ):
        return _in_layout(op, operands, mode)
    moments = arrays[0], arrays[1]
    standardizing = Standardizing(None if mode.batch_statistics else moments, epsilon)
    layer = replace(x, standardizing=standardizing, before=Affine(*arrays[2:]))
    if not mode.batch_statistics:
        return layer, *moments
    return layer, *(RunningMoment(layer, *pair, momentum) for pair in enumerate(moments))


def _by_channel(layer: Layer, operand: Any) -> jax.Array | None:
    """`[channels]` or `[1]`, if the operand is the same at every pixel and widens nothing."""
    shape = (1,) * (4 - len(operand.shape)) + operand.shape
    if shape not in ((1, 1, 1, 1), (1, layer.shape[1], 1, 1)) or _is_image(operand):
        return None
    array, dtype = to_jax(settled(operand)), layer.source.dtype
    is_narrow = jnp.issubdtype(array.dtype, jnp.floating) and jnp.result_type(array, dtype) == dtype
    return array.ravel() if is_narrow else None


def _add(op: Op, operands: Sequence[Any], mode: Mode) -> Any:
    for x, other in (operands, operands[::-1]):
        if not isinstance(x, Layer):
            continue
        if (offset := _by_channel(x, other)) is not None:
            return x.followed_by(Affine(offset=offset))
        if x.is_linear and not x.blocks and _is_image(other) and other.shape == x.shape:
            residual = other.image().in_order()
            if residual.dtype == x.source.dtype:
                return replace(x, residual=residual)
    return _elementwise(op, operands, mode)


def _multiply(op: Op, operands: Sequence[Any], mode: Mode) -> Any:
    for x, other in (operands, operands[::-1]):
        if isinstance(x, Layer) and (scale := _by_channel(x, other)) is not None:
            return x.followed_by(Affine(scale))
    return _elementwise(op, operands, mode)


def _activation(op: Op, operands: Sequence[Any], mode: Mode) -> Any:
    (x,) = operands
    if isinstance(x, Layer) and not (x.activation or x.after):
        return replace(x, activation=_ACTIVATIONS[op.name])
    return _elementwise(op, operands, mode)


def _hardsigmoid(op: Op, operands: Sequence[Any], mode: Mode) -> Any:
    """clip(slope x + offset, 0, 1) = relu6(6 slope x + 6 offset) / 6"""
    (x,) = operands
    if not (isinstance(x, Layer) and x.is_linear):
        return _elementwise(op, operands, mode)
    slope, offset = op.attributes.get("slope", 0.2), op.attributes.get("offset", 0.5)
    dtype = jnp.promote_types(x.source.dtype, jnp.float32)
    scale, shift, sixth = np.array([[6 * slope], [6 * offset], [1 / 6]], dtype)
    return replace(x.followed_by(Affine(scale, shift)), activation="relu6", after=Affine(sixth))


def _elementwise(op: Op, operands: Sequence[Any], mode: Mode) -> Image | None:
    tensors = jax.tree.leaves(operands)
    if not (table.TABLE[op.name].elementwise and any(map(_is_image, tensors))):
        return None
    if any(len(x.shape) > 4 for x in tensors):
        return None

    def last(x: Any) -> Any:
        return x if is_known(x) and x.size == 1 else _image(x).in_order()

    (y,) = table.apply(op, jax.tree.map(last, operands), mode)
    return Image(y) if y.ndim == 4 else None  # Not if the image was only a bound or a factor.


def _in_layout(op: Op, operands: Sequence[Any], mode: Mode) -> tuple[Any, ...] | None:
    """For an op whose `data_format` says where the channels of its first operand are."""
    if not (_is_image(operands[0]) and _is_nchw(op) and op.attributes.get("mode") != "element"):
        return None
    last = replace(op, attributes={**op.attributes, "data_format": "NHWC"})
    y, *others = table.apply(last, [_image(operands[0]).in_order(), *settled(operands[1:])], mode)
    return Image(y), *others


def _concat(op: Op, operands: Sequence[Any], mode: Mode) -> Image | None:
    parts, axis = operands
    if not (any(map(_is_image, parts)) and all(len(x.shape) == 4 for x in parts)):
        return None
    if not (is_known(axis) and axis.size == 1 and axis.item() in (1, -3)):
        return None
    return Image(*table.apply(op, [[_image(x).in_order() for x in parts], np.array(3)], mode))


_RULES: dict[str, Callable[[Op, Sequence[Any], Mode], Any]] = {
    **dict.fromkeys(("conv2d", "depthwise_conv2d"), _convolution),
    **dict.fromkeys(("batch_norm", "sync_batch_norm"), _batch_norm),
    **dict.fromkeys(_ACTIVATIONS, _activation),
    **dict.fromkeys(("pool2d", "group_norm", "prelu", "channel_shuffle"), _in_layout),
    **dict.fromkeys(("nearest_interp", "bilinear_interp", "bicubic_interp"), _in_layout),
    "conv2d_transpose": _transposed_convolution,
    "add": _add,
    "multiply": _multiply,
    "hardsigmoid": _hardsigmoid,
    "concat": _concat,
}
