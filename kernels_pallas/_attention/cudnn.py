"""cuDNN's attention, through `jax.nn`. `serving` says which calls it gets right."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._attention.borrowed import Borrowed
from kernels_pallas._attention.masks import Masks
from kernels_pallas._dtypes import widened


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
    out = jax.nn.dot_product_attention(
        *(widened((query, key, value)) if interpret else (query, key, value)),
        scale=scale,
        is_causal=band[1] is not None,
        key_value_seq_lengths=lengths,
        local_window_size=None if band[0] is None else (-band[0], 0),
        implementation="xla" if interpret else "cudnn",  # JAX gives both the same meaning.
    )
    return out.astype(query.dtype)


def _on_this_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """Outside `shard_map`, JAX would ask for the devices, which a `Kernel` is lowered without."""

    def call(*operands: Any, **options: Any) -> Any:
        mesh, whole = jax.sharding.get_abstract_mesh(), jax.sharding.PartitionSpec()
        mesh = jax.sharding.AbstractMesh((1,), ("device",)) if mesh.empty else mesh
        bound, names = functools.partial(function, **options), {*mesh.axis_names}
        if names := names - {*mesh.manual_axes}:
            settings: Any = {"in_specs": whole, "out_specs": whole, "check_vma": False}
            bound = jax.shard_map(bound, mesh=mesh, axis_names=names, **settings)
        return bound(*operands)

    return call


_passes = Borrowed(_attend)
forward, backward = _on_this_device(_passes.forward), _on_this_device(_passes.backward)
kept = _passes.kept
