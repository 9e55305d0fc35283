"""Running a kernel shard by shard. Left alone, a GPU would gather its inputs and a TPU refuse."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import AbstractMesh, PartitionSpec

from kernels_pallas._runtime import sharding


def may_split_rows(x: jax.Array, mask: jax.Array | None) -> bool:
    """Whether a mesh may spread a row over several devices. An automatic one does not say."""
    mesh = _mesh(x)
    if any(mesh.shape[name] > 1 for name in mesh.auto_axes):
        return True
    return any(any(jax.typeof(array).sharding.spec[-1:]) for array in jax.tree.leaves((x, mask)))


def aligned(*operands: Any) -> Any:
    """Operands of one rank, with each of their leading axes sharded alike and their rows whole."""
    operands = sharding.varying_like(operands, operands)
    arrays = jax.tree.leaves(operands)
    mesh = next(filter(lambda m: not m.empty, map(_mesh, arrays)), _mesh(arrays[0]))
    if not mesh.explicit_axes:
        return operands
    placed = _explicit_axes(arrays)
    if placed[-1]:
        raise ValueError(
            f"A kernel needs whole rows, but the last axis is sharded over {placed[-1]}."
            " Pass implementation='xla'."
        )
    return jax.tree.map(
        lambda array: jax.sharding.reshard(array, jax.NamedSharding(mesh, _spec(placed, array))),
        operands,
    )


def explicit(x: jax.Array) -> jax.NamedSharding | None:
    """The sharding of `x` as an `out_sharding`, which only a mesh with explicit axes takes."""
    placement = jax.typeof(x).sharding
    return placement if placement.mesh.explicit_axes else None


def map_over(fn: Callable[..., Any], *operands: Any) -> Any:
    """Call `fn` on each device's rows of the operands, which broadcast against the first."""
    x, *_ = operands = aligned(*operands)
    mesh = _mesh(x)
    if all(mesh.shape[name] == 1 for name in mesh.auto_axes) and not mesh.explicit_axes:
        return fn(*operands)
    placed = _with_automatic_axes(_explicit_axes(jax.tree.leaves(operands)), x.shape, mesh)
    specs = jax.tree.map(lambda array: _spec(placed, array), operands)
    # An empty set stands for all, less any that an enclosing vmap has taken.
    names = {*mesh.auto_axes, *mesh.explicit_axes} if mesh.manual_axes else set()
    mapped = jax.shard_map(fn, mesh=mesh, in_specs=specs, out_specs=specs[0], axis_names=names)
    return mapped(*operands)


def _mesh(x: jax.Array) -> AbstractMesh:
    return sharding.mesh_of(jax.typeof(x))


_Placement = list[tuple[str, ...]]  # The mesh axes that shard each axis of an array.


def _explicit_axes(arrays: list[jax.Array]) -> _Placement:
    """The sharding of the first array, extended by that of the others where it is free."""
    placed: _Placement = [()] * arrays[0].ndim
    for array in arrays:
        for axis, entry in enumerate(jax.typeof(array).sharding.spec):
            names = (entry,) if isinstance(entry, str) else entry or ()
            if not placed[axis] and not any(set(names) & set(taken) for taken in placed):
                placed[axis] = names
    return placed


def _with_automatic_axes(
    placed: _Placement, shape: tuple[int, ...], mesh: AbstractMesh
) -> _Placement:
    """The compiler has yet to place these, so give each the first leading axis that it divides."""
    placed = list(placed)
    for name in mesh.auto_axes:
        for axis, size in enumerate(shape[:-1]):
            if size % math.prod(mesh.shape[other] for other in (*placed[axis], name)) == 0:
                placed[axis] += (name,)
                break
    return placed


def _spec(placed: _Placement, array: jax.Array) -> PartitionSpec:
    pairs = zip(placed, array.shape, strict=True)
    return PartitionSpec(*(names if names and size > 1 else None for names, size in pairs))
