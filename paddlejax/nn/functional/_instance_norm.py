"""Instance and local response normalisation."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, check_count, widen
from paddlejax.nn.functional._norm import channel_axis, group_norm


def instance_norm(
    x: ArrayLike,
    running_mean: None = None,
    running_var: None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
) -> jax.Array:
    """Standardise each channel of each example: `group_norm` with a group for each channel.

    Ulyanov, Vedaldi and Lempitsky (2016), "Instance Normalization".

    Args:
        x: `[batch, channels, ...]`, or `[batch, ..., channels]`.
        running_mean, running_var, use_input_stats, momentum: Paddle ignores these, and here only
            their defaults are taken.
        weight, bias: `[channels]`. Default: 1 and 0.
        eps: Added to the variance.
        data_format: Where the channels are, as for `batch_norm`.

    Returns:
        An array like `x`.

    >>> instance_norm(jnp.array([[[1.0, 5.0]]]), eps=0.0).tolist()
    [[[-1.0, 1.0]]]
    """
    given = running_mean is not None or running_var is not None or not use_input_stats
    check_no_running_statistics(momentum, given)
    x = as_floating(x)
    if x.ndim < 2:
        raise ValueError(f"instance_norm needs a batch axis and a channel axis, got {x.shape}.")
    return group_norm(x, x.shape[channel_axis(data_format)], eps, weight, bias, data_format)


def local_response_norm(
    x: ArrayLike,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> jax.Array:
    """Divide each value by a power of the mean square of the channels around it.

        y = x / (k + alpha * mean(x^2)) ** beta

    Krizhevsky, Sutskever and Hinton (2012), "ImageNet Classification with Deep Convolutional
    Neural Networks".

    Args:
        x: `[batch, channels, ...]`, or `[batch, ..., channels]`.
        size: The channels in a mean, of which `size // 2` lie before. Missing ones count as 0.
        alpha, beta, k: As above.
        data_format: Where the channels are, as for `batch_norm`.

    Returns:
        An array like `x`.

    >>> local_response_norm(jnp.array([[[-3.0, 2.0]]]), 1, 1.0, 0.5, 0.0).round(3).tolist()
    [[[-1.0, 1.0]]]
    """
    check_count("size", size)
    x, axis = as_floating(x), channel_axis(data_format)
    if x.ndim < 3:
        raise ValueError(f"local_response_norm needs three axes or more, got shape {x.shape}.")
    window, padding = [1] * x.ndim, [(0, 0)] * x.ndim
    window[axis], padding[axis] = size, (size // 2, (size - 1) // 2)
    sums = jax.lax.reduce_window(jnp.square(widen(x)), 0.0, jax.lax.add, window, None, padding)
    return (x * (k + alpha / size * sums) ** -beta).astype(x.dtype)


def check_no_running_statistics(momentum: float, are_given: bool = False) -> None:
    if are_given or momentum != 0.9:
        raise ValueError(
            "Instance norm has no running statistics, here or in Paddle, which ignores their"
            " arguments. Drop momentum, running_mean, running_var and use_input_stats."
        )
