"""Running a kernel shard by shard. Left alone, a GPU would gather its inputs and a TPU refuse."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import AbstractMesh, PartitionSpec
from jax.typing import DTypeLike


def _mesh(x: jax.Array) -> AbstractMesh:
    mesh = jax.sharding.get_abstract_mesh()
    return jax.typeof(x).sharding.mesh if mesh.empty else mesh


def on_one_device(x: jax.Array) -> bool:
    """Whether nothing can shard `x`. Without a mesh in sight, `jit(in_shardings=)` still might."""
    return _mesh(x).empty and jax.device_count() == 1


def rows_are_local(x: jax.Array) -> bool:
    """Whether each row is known to lie on one device. An automatic mesh does not say."""
    mesh = _mesh(x)
    if mesh.empty:
        return on_one_device(x)
    automatic = math.prod(mesh.shape[name] for name in mesh.auto_axes)
    return automatic == 1 and jax.typeof(x).sharding.spec[-1] is None


def map_over_shards(fn: Callable[..., Any], x: jax.Array, *others: Any) -> Any:
    """Call `fn` on each device's rows of `x`, and of `others`, which broadcast against it."""
    mesh = _mesh(x)
    if all(mesh.shape[name] == 1 for name in mesh.auto_axes) and not mesh.explicit_axes:
        return fn(x, *others)
    placed = _explicit_axes(jax.tree.leaves((x, others)))
    if placed[-1]:
        raise ValueError(
            f"A kernel needs whole rows, but the last axis is sharded over {placed[-1]}."
            " Pass implementation='xla'."
        )
    if mesh.explicit_axes:
        x, others = jax.tree.map(
            lambda array: jax.sharding.reshard(
                array, jax.NamedSharding(mesh, _spec(placed, array))
            ),
            (x, others),
        )
    placed = _with_automatic_axes(placed, x.shape, mesh)
    in_specs = jax.tree.map(lambda array: _spec(placed, array), (x, *others))
    # An empty set stands for all, less any that an enclosing vmap has taken.
    names = {*mesh.auto_axes, *mesh.explicit_axes} if mesh.manual_axes else set()
    return jax.shard_map(fn, mesh=mesh, in_specs=in_specs, out_specs=in_specs[0], axis_names=names)(
        x, *others
    )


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


def output_like(x: jax.Array, shape: tuple[int, ...], dtype: DTypeLike) -> jax.ShapeDtypeStruct:
    """A kernel's output type, which inside `shard_map` must vary over the same axes as `x`."""
    return jax.ShapeDtypeStruct(shape, dtype, manual_axis_type=jax.typeof(x).manual_axis_type)


def varying_like(sources: Any, arrays: Any) -> Any:
    """Inside `shard_map`, mark `arrays` as varying over each mesh axis that any source does."""
    wanted = frozenset().union(*map(_varying, jax.tree.leaves(sources)))

    def marked(array: jax.Array) -> jax.Array:
        missing = tuple(sorted(wanted - _varying(array)))
        return jax.lax.pcast(array, missing, to="varying") if missing else array

    return jax.tree.map(marked, arrays)


def _varying(array: jax.Array) -> frozenset[str]:
    return jax.typeof(array).manual_axis_type.varying
