"""Rotary position embeddings."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, check_number, widen


def rotary_embedding(
    x: ArrayLike,
    positions: ArrayLike | None = None,
    *,
    base: float = 10000.0,
    frequencies: ArrayLike | None = None,
    interleaved: bool = False,
) -> jax.Array:
    """Turn each pair of a query's or a key's features by an angle that grows with its position.

        (a, b) -> (a cos t - b sin t, a sin t + b cos t)        t = position * base^(-2 i / width)

    for pair `i`. A score then depends on the two positions' difference alone. Su et al. (2021),
    "RoFormer: Enhanced Transformer with Rotary Position Embedding".

    Args:
        x: `[batch, length, heads, width]`, with an even width.
        positions: `[batch, length]` or `[length]`. Default: 0, 1, 2 and so on.
        base: The longest wavelength is about `2 pi` times this.
        frequencies: Each pair's radians a position, in place of those from `base`. With fewer than
            `width / 2`, only the first features turn.
        interleaved: Pair adjacent features, as GPT-J does. By default one from each half, as Llama
            in transformers does.

    Returns:
        An array like `x`.

    >>> rotary_embedding(jnp.array([[[1.0, 0.0]]] * 2))[:, 0].tolist()
    [[1.0, 0.0], [0.5403..., 0.8414...]]
    """
    x = as_floating(x)
    if x.ndim < 3 or (frequencies is None and x.shape[-1] % 2):
        raise ValueError(f"x must be [batch, length, heads, an even width], got {x.shape}.")
    if frequencies is None:
        frequencies = rotary_frequencies(x.shape[-1], base)
    wide = widen(x)
    frequencies = jnp.asarray(frequencies, wide.dtype)
    if frequencies.ndim != 1 or 2 * len(frequencies) > x.shape[-1]:
        raise ValueError(
            f"frequencies must be [up to {x.shape[-1] // 2}], got {frequencies.shape}."
        )
    positions = jnp.arange(x.shape[-3]) if positions is None else jnp.asarray(positions)
    if positions.shape not in (x.shape[:-2], x.shape[-3:-2], (1, x.shape[-3])[2 - x.ndim :]):
        raise ValueError(f"positions must have shape {x.shape[:-2]}, got {positions.shape}.")
    angles = positions[..., None, None] * frequencies
    cos, sin, pairs = jnp.cos(angles), jnp.sin(angles), len(frequencies)
    axis, shape = (-1, (pairs, 2)) if interleaved else (-2, (2, pairs))
    a, b = jnp.unstack(wide[..., : 2 * pairs].reshape(*x.shape[:-1], *shape), axis=axis)
    turned = jnp.stack([a * cos - b * sin, a * sin + b * cos], axis)
    turned = turned.reshape(*x.shape[:-1], 2 * pairs).astype(x.dtype)
    return jnp.concatenate([turned, x[..., 2 * pairs :]], -1)


def rotary_frequencies(width: int, base: float) -> np.ndarray:
    return check_number("base", base, 1) ** (-np.arange(0, width, 2) / width)
