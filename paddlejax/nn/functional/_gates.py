"""Activations that look along an axis."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from numpy.lib.array_utils import normalize_axis_index

from paddlejax._core.checks import as_floating, check_count
from paddlejax.nn.functional._norm import channel_axis


def prelu(
    x: ArrayLike, weight: ArrayLike, data_format: str = "NCHW", name: str | None = None
) -> jax.Array:
    """`leaky_relu` with slopes that are learned.

    He et al. (2015), "Delving Deep into Rectifiers".

    Args:
        x: Any shape.
        weight: One slope, or one for each channel.
        data_format: Where the channels are, as for `batch_norm`.

    Returns:
        An array shaped like `x`.

    >>> prelu(jnp.array([[-2.0, -2.0]]), jnp.array([0.5, 2.0])).tolist()
    [[-1.0, -4.0]]
    """
    x, weight, axis = as_floating(x), jnp.asarray(weight), channel_axis(data_format)
    shape = [1] * x.ndim
    if weight.shape not in ((), (1,)):
        if x.ndim < 2 or weight.shape != (x.shape[axis],):
            raise ValueError(
                f"weight must have one value, or one for each channel of {data_format} input"
                f" {x.shape}; got shape {weight.shape}."
            )
        shape[axis] = x.shape[axis]
    return jnp.where(x > 0, x, weight.reshape(shape) * x)


def glu(x: ArrayLike, axis: int = -1, name: str | None = None) -> jax.Array:
    """The gated linear unit, `a * sigmoid(b)` for the halves `a` and `b` of `x` along `axis`.

    Dauphin et al. (2017), "Language Modeling with Gated Convolutional Networks".

    >>> glu(jnp.array([4.0, 0.0])).tolist()
    [2.0]
    """
    x = as_floating(x)
    if x.shape[normalize_axis_index(axis, x.ndim, "axis")] % 2:
        raise ValueError(f"glu needs an even size along axis {axis}, got shape {x.shape}.")
    values, gates = jnp.split(x, 2, axis)
    return values * jax.nn.sigmoid(gates)


def maxout(x: ArrayLike, groups: int, axis: int = 1, name: str | None = None) -> jax.Array:
    """The largest of each run of channels.

    Goodfellow et al. (2013), "Maxout Networks".

    Args:
        x: Any shape.
        groups: The length of a run, which must divide the channels.
        axis: That of the channels.

    Returns:
        An array like `x`, with one channel for each run.

    >>> maxout(jnp.array([[1.0, 3.0, 2.0, 0.0]]), 2).tolist()
    [[3.0, 2.0]]
    """
    check_count("groups", groups)
    x = jnp.asarray(x)
    axis = normalize_axis_index(axis, x.ndim, "axis")
    if x.shape[axis] % groups:
        raise ValueError(f"groups={groups} must divide axis {axis} of shape {x.shape}.")
    runs = x.reshape(*x.shape[:axis], x.shape[axis] // groups, groups, *x.shape[axis + 1 :])
    return runs.max(axis + 1)
