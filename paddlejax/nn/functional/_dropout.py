"""Dropout, of single values and of whole channels."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from numpy.lib.array_utils import normalize_axis_tuple

from paddlejax._core.checks import as_floating, check_choice, check_number, concrete, widen

_SELU_FLOOR = -1.0507009873554805 * 1.6732632423543772


def dropout(
    x: ArrayLike,
    p: ArrayLike = 0.5,
    axis: int | Sequence[int] | None = None,
    training: bool = True,
    mode: str = "upscale_in_train",
    name: str | None = None,
    *,
    key: jax.Array | None = None,
) -> jax.Array:
    """In training, zero each value with probability `p`.

    Srivastava et al. (2014), "Dropout: A Simple Way to Prevent Neural Networks from Overfitting".
    Theirs is `"downscale_in_infer"`; the default mode is known as inverted dropout.

    Args:
        x: Any array.
        p: The probability of dropping a value.
        axis: The axes along which the choice varies; it is shared along the others. Default: all.
        training: False for inference, where nothing is dropped.
        mode: `"upscale_in_train"` divides by `1 - p` in training, and `"downscale_in_infer"`
            multiplies by it in inference.
        key: A random key, needed in training.

    Returns:
        An array like `x`, of floating type.

    >>> sorted(set(dropout(jnp.ones(64), 0.5, key=jax.random.key(0)).tolist()))
    [0.0, 2.0]
    """
    x = as_floating(x)
    p = check_number("p", p, 0, 1)
    check_choice("mode", mode, ("upscale_in_train", "downscale_in_infer"))
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, "axis")
    if concrete(p) == 0 or (not training and mode == "upscale_in_train"):
        return x
    kept = 1 - widen(p)
    if not training:
        return (x * kept).astype(x.dtype)
    if key is None:
        raise ValueError(
            "dropout needs key= in training. Pass a jax.random key, or training=False."
        )
    shape = tuple(size if i in axes else 1 for i, size in enumerate(x.shape))
    scale = 1 / jnp.where(kept == 0, 1, kept) if mode == "upscale_in_train" else 1
    y = jnp.where(jax.random.bernoulli(key, kept, shape), x * scale, 0)
    return jnp.where(jnp.isnan(kept), jnp.nan, y).astype(x.dtype)


def dropout1d(
    input: ArrayLike, p: ArrayLike = 0.5, training: bool = True, *, key: jax.Array | None = None
) -> jax.Array:
    """`dropout2d` for sequences.

    Args:
        input: `[batch, channels, length]` or `[channels, length]`.
        p, training, key: As for `dropout`.

    Returns:
        An array like `input`.

    >>> len(set(dropout1d(jnp.ones((1, 64)), key=jax.random.key(0)).ravel().tolist()))
    1
    """
    x = jnp.asarray(input)
    if x.ndim not in (2, 3):
        raise ValueError(f"dropout1d takes two or three axes, but got shape {x.shape}.")
    return dropout(x, p, range(x.ndim - 1), training, key=key)


def dropout2d(
    x: ArrayLike,
    p: ArrayLike = 0.5,
    training: bool = True,
    data_format: str = "NCHW",
    name: str | None = None,
    *,
    key: jax.Array | None = None,
) -> jax.Array:
    """`dropout` of whole channels of each image.

    Tompson et al. (2015), "Efficient Object Localization Using Convolutional Networks".

    Args:
        x: A batch of images.
        p, training, key: As for `dropout`.
        data_format: `"NCHW"` or `"NHWC"`.

    Returns:
        An array like `x`.

    >>> len(set(dropout2d(jnp.ones((1, 1, 8, 8)), key=jax.random.key(0)).ravel().tolist()))
    1
    """
    return dropout(x, p, _channels(x, data_format, ("NCHW", "NHWC")), training, key=key)


def dropout3d(
    x: ArrayLike,
    p: ArrayLike = 0.5,
    training: bool = True,
    data_format: str = "NCDHW",
    name: str | None = None,
    *,
    key: jax.Array | None = None,
) -> jax.Array:
    """`dropout2d` for volumes.

    Args:
        x: A batch of volumes.
        p, training, key: As for `dropout`.
        data_format: `"NCDHW"` or `"NDHWC"`.

    Returns:
        An array like `x`.

    >>> dropout3d(jnp.ones((1, 1, 1, 1, 2)), training=False).ravel().tolist()
    [1.0, 1.0]
    """
    return dropout(x, p, _channels(x, data_format, ("NCDHW", "NDHWC")), training, key=key)


def alpha_dropout(
    x: ArrayLike,
    p: ArrayLike = 0.5,
    training: bool = True,
    name: str | None = None,
    *,
    key: jax.Array | None = None,
) -> jax.Array:
    """Dropout that keeps a mean of 0 and a variance of 1, for networks of `selu`.

    A dropped value becomes `selu`'s floor `f`, and then

        y = (x - p * f) / sqrt((1 - p) * (1 + p * f^2))

    Klambauer et al. (2017), "Self-Normalizing Neural Networks".

    Args:
        x: Any array.
        p, training, key: As for `dropout`.

    Returns:
        An array like `x`.

    >>> len(set(alpha_dropout(jnp.ones(64), key=jax.random.key(0)).tolist()))
    2
    """
    x, p = as_floating(x), check_number("p", p, 0, 1)
    if not training or concrete(p) == 0:
        return x
    y = dropout(widen(x) - _SELU_FLOOR, p, mode="downscale_in_infer", key=key)
    variance = jnp.where(p == 1, 1, (1 - p) * (1 + p * _SELU_FLOOR**2))
    return ((y + (1 - p) * _SELU_FLOOR) * jax.lax.rsqrt(variance)).astype(x.dtype)


def _channels(x: ArrayLike, data_format: str, formats: tuple[str, str]) -> tuple[int, int]:
    check_choice("data_format", data_format, formats)
    if (shape := jnp.asarray(x).shape) and len(shape) == len(data_format):
        return 0, data_format.index("C")
    raise ValueError(f"{data_format} input has {len(data_format)} axes, but got shape {shape}.")
