"""Dropout."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from numpy.lib.array_utils import normalize_axis_tuple

from paddlejax._core.checks import as_floating, check_choice, check_number, concrete, widen


def dropout(
    x: ArrayLike,
    p: ArrayLike = 0.5,
    axis: int | Sequence[int] | None = None,
    training: bool = True,
    mode: str = "upscale_in_train",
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
