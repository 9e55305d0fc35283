"""What a kernel must know of meshes, and say of its results inside `shard_map`."""

from typing import Any

import jax
from jax.sharding import AbstractMesh
from jax.typing import DTypeLike


def mesh_of(array_type: Any) -> AbstractMesh:
    mesh = jax.sharding.get_abstract_mesh()
    return array_type.sharding.mesh if mesh.empty else mesh


def on_one_device(x: jax.Array) -> bool:
    """Whether nothing can shard `x`. Without a mesh in sight, `jit(in_shardings=)` still might."""
    return mesh_of(jax.typeof(x)).empty and jax.device_count() == 1


def is_local(x: jax.Array) -> bool:
    """Whether no mesh in sight spreads `x` out. Inside `shard_map` it is one device's own part."""
    mesh = mesh_of(jax.typeof(x))
    return not mesh.explicit_axes and all(mesh.shape[name] == 1 for name in mesh.auto_axes)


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
