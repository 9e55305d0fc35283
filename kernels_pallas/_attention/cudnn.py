"""cuDNN's attention, through `jax.nn`. `serving` says which calls it gets right."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._attention.borrowed import Borrowed
from kernels_pallas._attention.masks import Masks


@functools.cache
def unavailable() -> str | None:
    """Why JAX would not call it here, if so."""
    x = jax.ShapeDtypeStruct((1, 64, 1, 64), jnp.bfloat16)
    try:
        jax.eval_shape(
            functools.partial(jax.nn.dot_product_attention, implementation="cudnn"), x, x, x
        )
    except RuntimeError as error:
        return f"is not available: {str(error).rstrip('.')}"
    return None


def _attend(
    query: Any, key: Any, value: Any, masks: Masks, *, scale: float, band: Any, interpret: bool
) -> jax.Array:
    lengths = None
    if masks.length is not None:  # It is given a key where there is none, and `Borrowed` zeroes it.
        lengths = jnp.broadcast_to(masks.length.ravel(), len(query)).clip(1, key.shape[1])
    return jax.nn.dot_product_attention(
        query,
        key,
        value,
        scale=scale,
        is_causal=band[1] is not None,
        key_value_seq_lengths=lengths,
        local_window_size=None if band[0] is None else (-band[0], 0),
        implementation="xla" if interpret else "cudnn",  # JAX gives both the same meaning.
    )


_passes = Borrowed(_attend)
forward, backward, kept = _passes.forward, _passes.backward, _passes.kept
