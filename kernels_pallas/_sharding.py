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


def rows_are_local(x: jax.Array) -> bool:
    """Whether each row is known to lie on one device. An automatic mesh does not say."""
    mesh = _mesh(x)
    automatic = math.prod(mesh.shape[name] for name in mesh.auto_axes)
    return automatic == 1 and jax.typeof(x).sharding.spec[-1] is None


def map_over_shards(fn: Callable[..., Any], x: jax.Array, *per_row: jax.Array) -> Any:
    """Call `fn(x, *per_row)`, whose results have one value a row, on each device's rows."""
    mesh = _mesh(x)
    automatic, explicit = mesh.auto_axes, mesh.explicit_axes
    if x.ndim == 1 or all(mesh.shape[name] == 1 for name in automatic + explicit):
        return fn(x, *per_row)
    *leading, last = jax.typeof(x).sharding.spec
    if last is not None:
        raise ValueError(
            f"A kernel needs whole rows, but the last axis is sharded over {last!r}."
            " Pass implementation='xla'."
        )
    if explicit:
        per_row = jax.sharding.reshard(per_row, jax.NamedSharding(mesh, PartitionSpec(*leading)))
    elif x.shape[0] % math.prod(mesh.shape[name] for name in automatic) == 0:
        leading[0] = automatic  # The compiler has yet to place x, so assume data parallelism.
    rows = PartitionSpec(*leading)
    return jax.shard_map(
        fn, mesh=mesh, in_specs=rows, out_specs=rows, axis_names={*automatic, *explicit}
    )(x, *per_row)


def output_like(x: jax.Array, shape: tuple[int, ...], dtype: DTypeLike) -> jax.ShapeDtypeStruct:
    """A kernel's output type, which inside `shard_map` must vary over the same axes as `x`."""
    return jax.ShapeDtypeStruct(shape, dtype, manual_axis_type=jax.typeof(x).manual_axis_type)


def varying_like(x: jax.Array, results: Any) -> Any:
    """Restore the type that `output_like` asked for, which a GPU kernel's results lose."""

    def restored(result: jax.Array) -> jax.Array:
        wanted, has = (jax.typeof(array).manual_axis_type.varying for array in (x, result))
        return (
            jax.lax.pcast(result, tuple(sorted(wanted - has)), to="varying")
            if wanted - has
            else result
        )

    return jax.tree.map(restored, results)
