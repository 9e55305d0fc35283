"""JAX's splash attention for TPUs. `serving` says which calls it gets right."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas.ops.tpu import splash_attention as splash

from kernels_pallas._attention.borrowed import Borrowed
from kernels_pallas._attention.masks import FAR, Masks, positions

_LANES = 128
_BLOCKS = (512, 256, 128)
_NO_SEGMENT = -FAR


def _attend(
    query: Any, key: Any, value: Any, masks: Masks, *, scale: float, band: Any, interpret: bool
) -> jax.Array:
    (batch, queries, heads, _), keys = query.shape, key.shape[1]
    rows, columns = (pl.cdiv(length, _LANES) * _LANES for length in (queries, keys))
    height, width = (next(b for b in _BLOCKS if length % b == 0) for length in (rows, columns))
    mask: Any = splash.FullMask((rows, columns))
    if band != (None, None):
        window = None if band[0] is None else -band[0], band[1]
        mask = splash.LocalMask((rows, columns), window, offset=0)
    blocks: Any = dict.fromkeys(("block_q", "block_q_dkv", "block_q_dq"), height)
    blocks |= dict.fromkeys(("block_kv", "block_kv_dkv", "block_kv_dq"), width)
    sizes = splash.BlockSizes(**blocks)
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([mask] * heads), block_sizes=sizes, interpret=interpret
    )

    # Keys that no query sees, padding among them, go in a segment of their own.
    segments, by_key = None, Masks(attend=masks.attend, length=masks.length)
    if masks.segments or by_key.hide or columns > keys:
        of_rows, of_columns = masks.segments or (jnp.int32(0),) * 2
        of_columns = jnp.where(by_key.visible(*positions(1, keys)), of_columns, _NO_SEGMENT)
        of_rows = jnp.broadcast_to(of_rows, (batch, 1, queries, 1))[:, 0, :, 0]
        of_columns = jnp.broadcast_to(of_columns, (batch, 1, 1, keys))[:, 0, 0]
        segments = splash.SegmentIds(
            _padded(of_rows, rows), _padded(of_columns, columns, _NO_SEGMENT)
        )

    scaled = (query.astype(jnp.float32) * scale).astype(query.dtype)
    arrays = _padded(scaled, rows), _padded(key, columns), _padded(value, columns)
    out = jax.vmap(kernel)(*(x.swapaxes(1, 2) for x in arrays), segments)
    return out.swapaxes(1, 2)[:, :queries]


def _padded(x: jax.Array, length: int, value: int = 0) -> jax.Array:
    widths = [(0, 0), (0, length - x.shape[1]), *[(0, 0)] * (x.ndim - 2)]
    return jnp.pad(x, widths, constant_values=value)


_passes, _in_32_bits = Borrowed(_attend), jax.enable_x64(False)  # Its indices need that.
forward, backward, kept = map(_in_32_bits, (_passes.forward, _passes.backward, _passes.kept))
