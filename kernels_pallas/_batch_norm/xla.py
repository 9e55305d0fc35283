"""Batch norm in plain XLA, with the channels last."""

from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from kernels_pallas._batch_norm.activations import ACTIVATIONS
from kernels_pallas._dtypes import widened

_Triple = tuple[jax.Array, jax.Array, jax.Array]
Moments: TypeAlias = tuple[jax.Array, jax.Array]  # Each channel's mean and biased variance.
Normalized: TypeAlias = tuple[jax.Array, Moments | None]


class Norm(NamedTuple):
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias`. No `moments` means the batch's.

    `after` is a scale and an offset that follow the activation. Each array but `epsilon` has a
    value for each channel, or is `[1]`.
    """

    moments: Moments | None
    weight: jax.Array
    bias: jax.Array
    epsilon: jax.Array
    after: tuple[jax.Array, jax.Array] | None = None


def batch_norm(
    x: jax.Array, norm: Norm, residual: jax.Array | None, *, activation: str | None
) -> Normalized:
    values, found = widened(x), None
    scale, shift, epsilon = (array.astype(values.dtype) for array in norm[1:4])
    if norm.moments:
        mean, variance = widened(norm.moments)
        y = (values - mean) * (jax.lax.rsqrt(variance + epsilon) * scale) + shift
    else:
        y, mean, variance = _by_batch(values, scale, shift, epsilon)
        found = jax.lax.stop_gradient((mean, variance))
    y = ACTIVATIONS[activation](y if residual is None else y + residual)
    if norm.after:
        y = y * widened(norm.after[0]) + widened(norm.after[1])
    return y.astype(x.dtype), found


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
