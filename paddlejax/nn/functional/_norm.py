"""Batch, layer and group normalisation, from a centred variance in at least float32."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas import _internal as kernels
from paddlejax._core.checks import (
    as_floating,
    check_choice,
    check_count,
    check_number,
    check_shape,
    widen,
    working_dtype,
)

_Triple = tuple[jax.Array, jax.Array, jax.Array]
_CHANNELS_FIRST = ("NC", "NCL", "NCHW", "NCDHW")
_CHANNELS_LAST = ("NLC", "NHWC", "NDHWC")
DATA_FORMATS = _CHANNELS_FIRST + _CHANNELS_LAST


def batch_norm(
    x: ArrayLike,
    running_mean: ArrayLike,
    running_var: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: ArrayLike = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
    *,
    residual: ArrayLike | None = None,
    activation: str | None = None,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Batch normalisation: standardise each channel over all the other axes.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias
        running = momentum * running + (1 - momentum) * batch

    In training, `mean` and `variance` are the batch's own, and the variance is the biased one in
    both lines. Otherwise they are the running values, which stay as they are. Ioffe and Szegedy
    (2015), "Batch Normalization: Accelerating Deep Network Training by Reducing Internal Covariate
    Shift".

    Args:
        x: `[batch, channels, ...]`, or `[batch, ..., channels]`.
        running_mean, running_var: `[channels]`.
        weight, bias: `[channels]`. Default: 1 and 0.
        training: Use the batch's statistics, and move the running ones.
        momentum: The share of a running value that a step keeps: 1 minus torch's.
        epsilon: Added to the variance.
        data_format: Where the channels are: second for `"NC"`, `"NCL"`, `"NCHW"` and `"NCDHW"`, and
            last for `"NLC"`, `"NHWC"` and `"NDHWC"`.
        use_global_stats: If given, it overrides `training`: True means the running values.
        residual: An array like `x`, which is added to `y`.
        activation: `"relu"`, `"relu6"`, `"hardswish"` or `"silu"`, applied after that. On a CPU
            neither takes a further pass over memory.

    Returns:
        `y`, shaped like `x`, and the new running mean and variance.

    >>> y, mean, var = batch_norm(jnp.array([[1.0], [3.0]]), jnp.zeros(1), jnp.ones(1),
    ...                           training=True, momentum=0.5, epsilon=0.0)
    >>> y.ravel().tolist(), mean.tolist(), var.tolist()
    ([-1.0, 1.0], [1.0], [1.0])
    """
    x = as_floating(x)
    if x.ndim < 2:
        raise ValueError(f"batch_norm needs a batch axis and a channel axis, got shape {x.shape}.")
    frozen = not training if use_global_stats is None else use_global_stats
    return normalize(
        jnp.moveaxis(x, channel_axis(data_format), -1),
        *(running_mean, running_var, weight, bias, frozen, momentum, epsilon, data_format),
        residual=residual,
        activation=activation,
    )


def normalize(
    source: jax.Array | kernels.Convolution,
    *arguments: Any,
    residual: ArrayLike | None,
    activation: str | None,
) -> _Triple:
    """`batch_norm` of an array or a convolution with its channels last, into `data_format`."""
    mean, variance, weight, bias, frozen, momentum, epsilon, data_format = arguments
    momentum = check_number("momentum", momentum, 0, 1)
    epsilon = check_number("epsilon", epsilon, 0)
    check_choice("activation", activation, kernels.ACTIVATIONS)
    axis, (*others, channels) = channel_axis(data_format), source.shape
    shape = source.shape if axis == -1 else (others[0], channels, *others[1:])
    mean = check_shape(f"running_mean, for {data_format} input {shape},", mean, (channels,))
    variance = check_shape("running_var", variance, (channels,))
    added = (
        None
        if residual is None
        else jnp.moveaxis(check_shape("residual", residual, shape), axis, -1)
    )
    norm = kernels.Norm(
        (mean, variance) if frozen or math.prod(shape) == 0 else None,
        *_affine(weight, bias, (channels,)),
        jnp.asarray(epsilon, working_dtype(source.dtype)),
    )
    if isinstance(source, kernels.Convolution):
        y, moments = source.normalized(norm, added, activation)
    else:
        y, moments = kernels.batch_norm(source, norm, added, activation)

    if moments:
        mean, variance = moved(mean, moments[0], momentum), moved(variance, moments[1], momentum)
    return jnp.moveaxis(y, -1, axis), mean, variance


def moved(running: jax.Array, batch: jax.Array, momentum: Any) -> jax.Array:
    new = momentum * widen(running) + (1 - momentum) * batch
    return new.astype(as_floating(running).dtype)


def layer_norm(
    x: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> jax.Array:
    """Layer normalisation: standardise each example over its last axes.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias

    The variance is the biased one. Ba, Kiros and Hinton (2016), "Layer Normalization".

    Args:
        x: `[..., *normalized_shape]`.
        normalized_shape: The sizes of the axes that the statistics are taken over.
        weight, bias: Flat, as in Paddle: `[prod(normalized_shape)]`. Default: 1 and 0.
        epsilon: Added to the variance.

    Returns:
        An array like `x`.

    >>> layer_norm(jnp.array([4096.0, 4097.0]), 2, epsilon=0.0).tolist()
    [-1.0, 1.0]
    """
    x, epsilon = as_floating(x), check_number("epsilon", epsilon, 0)
    flat = _rows(x, normalized_shape)
    return kernels.layer_norm(flat, *_affine(weight, bias, flat.shape[-1:]), epsilon).reshape(
        x.shape
    )


def rms_norm(
    input: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: ArrayLike | None = None,
    eps: float = 1e-5,
    name: str | None = None,
) -> jax.Array:
    """Scale each example to a root mean square of 1 over its last axes.

        y = x / sqrt(mean(x^2) + eps) * weight

    Zhang and Sennrich (2019), "Root Mean Square Layer Normalization".

    Args:
        input: `[..., *normalized_shape]`.
        normalized_shape: The sizes of the axes that the mean is taken over.
        weight: Flat, as for `layer_norm`. Default: 1.
        eps: Added to the mean square.

    Returns:
        An array like `input`.

    >>> rms_norm(jnp.array([4.0, 0.0, 0.0, 0.0]), 4, eps=0.0).tolist()
    [2.0, 0.0, 0.0, 0.0]
    """
    x, eps = as_floating(input), check_number("eps", eps, 0)
    flat = widen(_rows(x, normalized_shape))
    y = flat * jax.lax.rsqrt(jnp.square(flat).mean(-1, keepdims=True) + eps)
    y = y if weight is None else y * check_shape("weight", weight, flat.shape[-1:])
    return y.astype(x.dtype).reshape(x.shape)


def group_norm(
    x: ArrayLike,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> jax.Array:
    """Group normalisation: standardise each example over each run of channels, at all positions.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias

    The variance is the biased one. Wu and He (2018), "Group Normalization".

    Args:
        x: `[batch, channels, ...]`, or `[batch, ..., channels]`.
        num_groups: The number of runs, which must divide the channels.
        epsilon: Added to the variance.
        weight, bias: `[channels]`. Default: 1 and 0.
        data_format: Where the channels are, as for `batch_norm`.

    Returns:
        An array like `x`.

    >>> group_norm(jnp.array([[1.0, 3.0, 20.0, 4.0]]), 2, epsilon=0.0).tolist()
    [[-1.0, 1.0, 1.0, -1.0]]
    """
    x, axis = as_floating(x), channel_axis(data_format)
    epsilon = check_number("epsilon", epsilon, 0)
    check_count("num_groups", num_groups)
    if x.ndim < 2 or x.shape[axis] % num_groups:
        raise ValueError(
            f"group_norm needs a batch axis, and channels that num_groups={num_groups} divides;"
            f" got {data_format} input {x.shape}."
        )
    values, channels = jnp.moveaxis(widen(x), axis, -1), x.shape[axis]
    scale, shift = _affine(weight, bias, (channels,))

    def group_means(values: jax.Array) -> jax.Array:
        by_channel = values.mean(range(1, x.ndim - 1), keepdims=True)
        grouped = by_channel.reshape(*by_channel.shape[:-1], num_groups, channels // num_groups)
        means = jnp.broadcast_to(grouped.mean(-1, keepdims=True), grouped.shape)
        return means.reshape(by_channel.shape)

    y = kernels.standardized(values, group_means, epsilon) * scale + shift
    return jnp.moveaxis(y.astype(x.dtype), -1, axis)


def channel_axis(data_format: str) -> int:
    check_choice("data_format", data_format, DATA_FORMATS)
    return 1 if data_format in _CHANNELS_FIRST else -1


def as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)


def _rows(x: jax.Array, normalized_shape: int | Sequence[int]) -> jax.Array:
    shape = as_shape(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"x of shape {x.shape} does not end in normalized_shape {shape}.")
    return x.reshape(*x.shape[: -len(shape)], math.prod(shape))


def _affine(
    weight: ArrayLike | None, bias: ArrayLike | None, shape: tuple[int, ...]
) -> tuple[jax.Array, jax.Array]:
    return (
        jnp.ones(shape, jnp.float32) if weight is None else check_shape("weight", weight, shape),
        jnp.zeros(shape, jnp.float32) if bias is None else check_shape("bias", bias, shape),
    )
