"""Convolutions, norms, dropout, embeddings and recurrent layers."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from paddlejax import text
from paddlejax.inference._ops.table import Ints, Mode, Tensor, as_type, op
from paddlejax.nn import functional as F

PADDING_ALGORITHMS = ("EXPLICIT", "SAME", "VALID")
LAYOUTS = ("NCHW", "NHWC", "NCDHW", "NDHWC", "AnyLayout", "ANYLAYOUT")


def layout(data_format: str, rank: int = 2) -> str:
    """The format for `rank` spatial axes. A program's says only where the channels are."""
    axes = ("L", "HW", "DHW")[rank - 1]
    return f"N{axes}C" if data_format.endswith("C") else f"NC{axes}"


def padding_and_dilation(algorithm: str, paddings: Ints, dilations: Ints) -> tuple[Any, Any]:
    """As `nn.functional` takes them. In Paddle's ops, "SAME" resets the dilation."""
    return (
        paddings if algorithm == "EXPLICIT" else algorithm,
        1 if algorithm == "SAME" else dilations,
    )


def _convolution(rank: int) -> Callable[..., Tensor]:
    def convolve(
        x: Tensor,
        weight: Tensor,
        *,
        strides: Ints,
        paddings: Ints,
        dilations: Ints,
        padding_algorithm: str = "EXPLICIT",
        groups: int = 1,
        data_format: str = "NCHW",
    ) -> Tensor:
        padding, dilation = padding_and_dilation(padding_algorithm, paddings, dilations)
        options = strides, padding, dilation, groups, layout(data_format, rank)
        return (F.conv2d if rank == 2 else F.conv3d)(x, weight, None, *options)

    return convolve


_CHOICES: dict[str, Any] = {"padding_algorithm": PADDING_ALGORITHMS, "data_format": LAYOUTS}
op("conv2d", "depthwise_conv2d", **_CHOICES)(_convolution(2))
op("conv3d", **_CHOICES)(_convolution(3))


@op("conv2d_transpose", "depthwise_conv2d_transpose", "conv3d_transpose", **_CHOICES)
def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    size: Ints | None = None,
    *,
    strides: Ints,
    paddings: Ints,
    dilations: Ints,
    output_padding: Ints = (),
    output_size: Ints = (),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    size = size or output_size
    padding, dilation = padding_and_dilation(padding_algorithm, paddings, dilations)
    return (F.conv2d_transpose if x.ndim == 4 else F.conv3d_transpose)(
        x,
        weight,
        stride=strides,
        padding=padding,
        output_padding=0 if size else output_padding or 0,
        dilation=dilation,
        groups=groups,
        output_size=size or None,
        data_format=layout(data_format, x.ndim - 2),
    )


@op("batch_norm", "sync_batch_norm", results=3, data_format=(*LAYOUTS, "NC", "NCL", "NLC"))
def _batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor = None,
    bias: Tensor = None,
    *,
    run_mode: Mode,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
) -> tuple[Tensor, Tensor, Tensor]:
    """Exporting sets `is_test` and often `use_global_stats`, so neither means "frozen"."""
    options = run_mode.batch_statistics, momentum, epsilon, layout(data_format)
    return F.batch_norm(x, mean, variance, weight, bias, *options)


@op("affine_channel", data_layout=LAYOUTS)
def _affine_channel(x: Tensor, scale: Tensor, bias: Tensor, *, data_layout: str) -> Tensor:
    shape = (-1,) if data_layout.endswith("C") else (-1,) + (1,) * (x.ndim - 2)
    return x * scale.reshape(shape) + bias.reshape(shape)


@op("layer_norm")
def _layer_norm(
    x: Tensor,
    weight: Tensor = None,
    bias: Tensor = None,
    *,
    epsilon: float = 1e-5,
    begin_norm_axis: int = 1,
) -> Tensor:
    weight, bias = (None if a is None else a.ravel() for a in (weight, bias))
    return F.layer_norm(x, x.shape[begin_norm_axis:], weight, bias, epsilon)


@op("group_norm", data_format=(*LAYOUTS, "NC", "NCL", "NLC"))
def _group_norm(
    x: Tensor,
    weight: Tensor = None,
    bias: Tensor = None,
    *,
    groups: int,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
) -> Tensor:
    return F.group_norm(x, groups, epsilon, weight, bias, layout(data_format))


@op("instance_norm")
def _instance_norm(
    x: Tensor, weight: Tensor = None, bias: Tensor = None, *, epsilon: float = 1e-5
) -> Tensor:
    return F.group_norm(x, x.shape[1], epsilon, weight, bias)


@op("dropout", mode=("upscale_in_train", "downgrade_in_infer"))
def _dropout(
    x: Tensor, seed: Tensor, p: float, *, run_mode: Mode, mode: str = "downgrade_in_infer"
) -> Tensor:
    mode = mode.replace("downgrade", "downscale")
    return F.dropout(x, p, training=run_mode.key is not None, mode=mode, key=run_mode.key)


@op("embedding")
def _embedding(ids: Tensor, table: Tensor, *, padding_idx: int = -1) -> Tensor:
    return F.embedding(ids, table, None if padding_idx == -1 else padding_idx)


@op("rnn", results=3, mode=("LSTM", "GRU"))
def _rnn(
    x: Tensor,
    states: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor = None,
    dropout_state: Tensor = None,
    *,
    run_mode: Mode,
    mode: str,
    is_bidirec: bool = False,
    num_layers: int = 1,
    dropout_prob: float = 0.0,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """It is time-major. The list has every pair of matrices, and then every pair of biases."""
    directions = ("", "_reverse")[: 1 + is_bidirec]
    if len(weights) not in (n * num_layers * len(directions) for n in (2, 4)):
        raise ValueError(f"{len(weights)} weights do not make {num_layers} layer(s).")
    names = itertools.product(("weight", "bias"), range(num_layers), directions, ("ih", "hh"))
    named = {
        f"{kind}_{source}_l{layer}{direction}": weight
        for (kind, layer, direction, source), weight in zip(names, weights, strict=False)
    }
    key = run_mode.key
    options = {"time_major": True, "dropout": dropout_prob, "training": key is not None, "key": key}
    if mode == "LSTM":
        y, ends = F.lstm(x, named, states, lengths, **options)  # type: ignore[arg-type]
        return y, np.zeros(0, np.uint8), list(ends)
    y, end = F.gru(x, named, states[0], lengths, **options)  # type: ignore[arg-type]
    return y, np.zeros(0, np.uint8), [end]


@op("viterbi_decode", results=2)
def _viterbi_decode(
    potentials: Tensor, transition: Tensor, lengths: Tensor, *, include_bos_eos_tag: bool = True
) -> tuple[Tensor, Tensor]:
    """The paths keep the input's length, where Paddle's are cut to the longest."""
    scores, paths = text.viterbi_decode(potentials, transition, lengths, include_bos_eos_tag)
    return scores, as_type(paths, np.int64)
