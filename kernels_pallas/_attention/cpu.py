"""Attention in the kernels of `forward.cc`, `backward.cc` and, for a few queries, `decode.cc`."""

from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._runtime.native import library


def kept(query: jax.Array, *_: Any, **__: Any) -> jax.Array:
    """Each row's maximum and log of the sum."""
    return jnp.zeros((*query.shape[:3], 2), jnp.float32)


def forward(*operands: Any, keep: bool, scale: float, **_: Any) -> Any:
    query, _key, value, _masks = operands
    shapes = [(*query.shape[:3], value.shape[3]), (*query.shape[:3], 2) if keep else None]
    return library.call("attention", shapes, *_inputs(operands, scale))


def backward(operands: Any, *known: jax.Array, scale: float, **_: Any) -> Any:
    inputs = _inputs(operands, scale)
    d_query, *others = library.call(
        "attention_gradient", [x.shape for x in inputs[:3]], *inputs, *known
    )
    batch, keys, heads, _width = operands[1].shape
    d_key, d_value = (x.reshape(batch, keys, heads, -1, x.shape[3]).sum(3) for x in others)
    return d_query, d_key, d_value, jax.tree.map(lambda _: None, operands[3])


def _inputs(operands: Any, scale: float) -> list[Any]:
    """In the order of `Problem` in `cpu.h`."""
    (query, key, value, masks), hidden = operands, None
    if masks.hidden_rows:
        hidden = jnp.stack([end[:, :, 0] for pair in masks.hidden_rows for end in pair], -1)
        if hidden.shape[1] > 1:  # The rows of a panel share their keys, and with them these ranges.
            key, value = (jnp.repeat(x, query.shape[2] // x.shape[2], 2) for x in (key, value))
    return [
        *(query, key, value, jnp.float32(scale)),
        masks.attend if masks.bias is None else masks.bias.astype(jnp.float32),
        *(masks.lowest, masks.highest, masks.length),
        *(masks.segments or (None, None)),
        hidden,
        *(masks.dropout or (None, None)),
    ]
