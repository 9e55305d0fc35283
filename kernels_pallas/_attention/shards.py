"""Attention on a mesh. A kernel takes a device's examples and heads, each with all its tokens."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from kernels_pallas._runtime import sharding

_Names: TypeAlias = tuple[str, ...]


def refusal(query: jax.Array, key: jax.Array, value: jax.Array) -> str | None:
    for x in (query, key, value):
        if names := _names(x, 1) + _names(x, 3):
            return f"needs whole lengths and widths, but one is sharded over {names}"
    mesh = _mesh(query, key, value)
    shares = math.prod(mesh.shape[name] for name in _names(query, 2))
    if key.shape[2] % shares and key.shape[2] != 1:
        return f"cannot share out {key.shape[2]} key heads among {shares} devices"
    return None


def is_known(query: jax.Array, key: jax.Array, value: jax.Array) -> bool:
    """Whether it is known where the arrays lie. A mesh's automatic axes do not say."""
    mesh = _mesh(query, key, value)
    return all(mesh.shape[name] == 1 for name in mesh.auto_axes)


def left_to_xla(fn: Callable[..., jax.Array], query: jax.Array, *others: Any) -> jax.Array:
    """`fn(query, *others)`, sharded like the query, with the compiler placing all in between."""
    mesh = _mesh(query, *jax.tree.leaves(others))
    if not mesh.explicit_axes:
        return fn(query, *others)
    like_query = NamedSharding(mesh, PartitionSpec(*jax.typeof(query).sharding.spec[:3]))
    placed = jax.sharding.auto_axes(fn, axes=mesh.explicit_axes, out_sharding=like_query)
    return placed(query, *others)


def tracks_variance(query: jax.Array) -> bool:
    """Whether this is inside a `shard_map` with `check_vma`."""
    names = _mesh(query).manual_axes
    marked = jax.lax.pcast(jax.numpy.zeros(()), names, to="varying") if names else query
    return bool(jax.typeof(marked).manual_axis_type.varying)


def map_over(fn: Callable[..., jax.Array], *operands: Any, check_vma: bool) -> jax.Array:
    """Call `fn(query, key, value, masks)` on each device's examples and heads."""
    query, key, value, masks = operands
    mesh = _mesh(*jax.tree.leaves(operands))
    if not mesh.explicit_axes and is_known(query, key, value):
        return fn(*operands)
    batch, heads = _names(query, 0), _names(query, 2)
    for name in mesh.auto_axes:  # The compiler has yet to place these, so guess.
        if query.shape[0] % math.prod(mesh.shape[other] for other in (*batch, name)) == 0:
            batch += (name,)

    def spec(x: jax.Array, *placed: _Names) -> PartitionSpec:
        pairs = zip(placed, x.shape, strict=False)
        return PartitionSpec(*(names if names and size > 1 else None for names, size in pairs))

    specs = (
        *(spec(x, batch, (), heads) for x in (query, key, value)),
        jax.tree.map(lambda x: spec(x, batch, heads), masks),
    )
    if mesh.explicit_axes:
        wanted = jax.tree.map(lambda s: NamedSharding(mesh, _without(mesh.auto_axes, s)), specs)
        operands = jax.sharding.reshard(operands, wanted)
    # An empty set stands for all, less any that an enclosing vmap has taken.
    names = {*mesh.auto_axes, *mesh.explicit_axes} if mesh.manual_axes else set()
    return jax.shard_map(
        fn, mesh=mesh, in_specs=specs, out_specs=specs[0], axis_names=names, check_vma=check_vma
    )(*operands)


def _mesh(*arrays: jax.Array) -> AbstractMesh:
    meshes = [sharding.mesh_of(jax.typeof(x)) for x in arrays]
    return next((mesh for mesh in meshes if not mesh.empty), meshes[0])


def _names(x: jax.Array, axis: int) -> _Names:
    (entry,) = jax.typeof(x).sharding.spec[axis : axis + 1] or (None,)
    return (entry,) if isinstance(entry, str) else tuple(entry or ())


def _without(names: _Names, spec: PartitionSpec) -> PartitionSpec:
    entries = ((entry,) if isinstance(entry, str) else entry or () for entry in spec)
    return PartitionSpec(*(tuple(n for n in entry if n not in names) or None for entry in entries))
