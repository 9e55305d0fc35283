"""Batch, layer and group normalisation, from a centred variance in at least float32."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import (
    as_floating,
    check_choice,
    check_count,
    check_number,
    check_shape,
    widen,
)

_Triple = tuple[jax.Array, jax.Array, jax.Array]
_CHANNELS_FIRST = ("NC", "NCL", "NCHW", "NCDHW")
_CHANNELS_LAST = ("NLC", "NHWC", "NDHWC")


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

    Returns:
        `y`, shaped like `x`, and the new running mean and variance.

    >>> y, mean, var = batch_norm(jnp.array([[1.0], [3.0]]), jnp.zeros(1), jnp.ones(1),
    ...                           training=True, momentum=0.5, epsilon=0.0)
    >>> y.ravel().tolist(), mean.tolist(), var.tolist()
    ([-1.0, 1.0], [1.0], [1.0])
    """
    x, axis = as_floating(x), channel_axis(data_format)
    momentum = check_number("momentum", momentum, 0, 1)
    epsilon = check_number("epsilon", epsilon, 0)
    if x.ndim < 2:
        raise ValueError(f"batch_norm needs a batch axis and a channel axis, got shape {x.shape}.")
    values, channels = jnp.moveaxis(widen(x), axis, -1), (x.shape[axis],)
    mean = check_shape(f"running_mean, for {data_format} input {x.shape},", running_mean, channels)
    variance = check_shape("running_var", running_var, channels)

    def moved(running: jax.Array, batch: jax.Array) -> jax.Array:
        new = momentum * widen(running) + (1 - momentum) * jax.lax.stop_gradient(batch)
        return new.astype(as_floating(running).dtype)

    scale, shift = (value.astype(values.dtype) for value in _affine(weight, bias, channels))
    frozen = not training if use_global_stats is None else use_global_stats
    if frozen or x.size == 0:
        y = (values - mean) * (jax.lax.rsqrt(widen(variance) + epsilon) * scale) + shift
    else:
        y, batch_mean, batch_variance = _by_batch(
            values, scale, shift, jnp.asarray(epsilon, values.dtype)
        )
        mean, variance = moved(mean, batch_mean), moved(variance, batch_variance)
    return jnp.moveaxis(y.astype(x.dtype), -1, axis), mean, variance


def layer_norm(
    x: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    epsilon: float = 1e-5,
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
    x, shape = as_floating(x), as_shape(normalized_shape)
    epsilon = check_number("epsilon", epsilon, 0)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"x of shape {x.shape} does not end in normalized_shape {shape}.")
    flat = widen(x).reshape(*x.shape[: -len(shape)], math.prod(shape))
    scale, shift = _affine(weight, bias, flat.shape[-1:])
    normal = _standardized(flat, lambda values: values.mean(-1, keepdims=True), epsilon)
    return (normal * scale + shift).astype(x.dtype).reshape(x.shape)


def group_norm(
    x: ArrayLike,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    data_format: str = "NCHW",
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

    y = _standardized(values, group_means, epsilon) * scale + shift
    return jnp.moveaxis(y.astype(x.dtype), -1, axis)


def channel_axis(data_format: str) -> int:
    check_choice("data_format", data_format, _CHANNELS_FIRST + _CHANNELS_LAST)
    return 1 if data_format in _CHANNELS_FIRST else -1


def as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)


def _standardized(
    x: jax.Array, mean: Callable[[jax.Array], jax.Array], epsilon: ArrayLike
) -> jax.Array:
    """`(x - mean) / sqrt(variance + epsilon)`, centred twice.

    A large mean is rounded coarsely. The mean of what it leaves is that rounding error, so a second
    centring removes it. This applies to the values the correction that the corrected two-pass
    algorithm applies to the variance: Chan, Golub and LeVeque (1983), "Algorithms for Computing the
    Sample Variance: Analysis and Recommendations".
    """
    centred = x - jax.lax.stop_gradient(mean(x))
    centred -= mean(centred)
    return centred * jax.lax.rsqrt(mean(jnp.square(centred)) + epsilon)


def _affine(
    weight: ArrayLike | None, bias: ArrayLike | None, shape: tuple[int, ...]
) -> tuple[jax.Array, jax.Array]:
    return (
        jnp.ones(shape, jnp.float32) if weight is None else check_shape("weight", weight, shape),
        jnp.zeros(shape, jnp.float32) if bias is None else check_shape("bias", bias, shape),
    )


def _channel_means(x: jax.Array) -> jax.Array:
    return x.mean(range(x.ndim - 1))


# Below, `x - mean` is spelled in three ways. XLA would store a shared one, doubling a ResNet's
# memory, whereas it fuses each of these into its only use.
@jax.custom_jvp
@jax.jit
def _by_batch(x: jax.Array, scale: jax.Array, shift: jax.Array, epsilon: jax.Array) -> _Triple:
    mean = _channel_means(x)
    variance = _channel_means(jnp.square(mean - x))
    return (x - mean) * (jax.lax.rsqrt(variance + epsilon) * scale) + shift, mean, variance


@_by_batch.defjvp
@jax.jit
def _by_batch_jvp(
    primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[_Triple, _Triple]:
    """The derivative, grouped by channel so that the backward pass sums over the batch only twice.

    With `gain = scale / sqrt(variance + epsilon)`, `y = gain * (x - mean) + shift`, and so

        d_y = gain * d_x + (x - mean) * d_gain + (d_shift - gain * d_mean)
    """
    (x, scale, _, epsilon), (d_x, d_scale, d_shift, d_epsilon) = primals, tangents
    y, mean, variance = _by_batch(*primals)
    inverse_std = jax.lax.rsqrt(variance + epsilon)
    gain = inverse_std * scale
    d_mean, d_variance = _channel_means(d_x), 2 * _channel_means((x - mean) * d_x)
    d_gain = inverse_std * d_scale - gain * inverse_std**2 / 2 * (d_variance + d_epsilon)
    d_y = gain * d_x + (x + -mean) * d_gain + (d_shift - gain * d_mean)
    return (y, mean, variance), (d_y, d_mean, d_variance)
