"""Computing on a batch that is sharded over a mesh, or that varies under `shard_map`."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from jax import lax

from paddlejax.distribution._arguments import Shape

# A pytree of arrays, and the axis of the result that their first axis lines up with.
Aligned = tuple[Any, int]


def on_any_mesh(function: Callable[..., Any], *operands: Aligned) -> Any:
    """`function` of the operands' pytrees, with each axis of a result sharded as theirs is.

    Explicit mesh axes are left to the compiler meanwhile, since JAX would want a sharding stated
    for every gather and loop carry. Under `shard_map` all operands are made to vary over the same
    axes, so that a carry or a tangent has the type of whichever operand it was made from.
    """
    trees = varying_alike([tree for tree, _ in operands])
    meshes = (jax.typeof(leaf).sharding.mesh for leaf in _arrays(trees))
    mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
    if mesh is None:
        return function(*trees)

    def automatic(out_sharding: Any) -> Callable[..., Any]:
        return jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=out_sharding)

    results = jax.eval_shape(automatic(jax.NamedSharding(mesh, jax.P())), *trees)
    shardings = jax.tree.map(lambda x: jax.NamedSharding(mesh, _spec(x.shape, operands)), results)
    return automatic(shardings)(*trees)


def varying_alike(trees: list[Any]) -> list[Any]:
    """Under `shard_map`, the pytrees cast to vary over every mesh axis that one of them does."""

    def varying(leaf: Any) -> frozenset[str]:
        return jax.typeof(leaf).manual_axis_type.varying

    def vary(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array | np.ndarray):
            return leaf
        return lax.pcast(leaf, tuple(axes - varying(leaf)), to="varying")

    axes = frozenset().union(*map(varying, _arrays(trees)))
    return jax.tree.map(vary, trees) if axes else trees


def _arrays(tree: Any) -> list[jax.Array]:
    return [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array)]


def _spec(shape: Shape, operands: Iterable[Aligned]) -> jax.P:
    """The first operand that shards an axis decides, unless those mesh axes are taken."""
    entries: list[Any] = [None] * len(shape)
    for tree, start in operands:
        for kind in map(jax.typeof, _arrays(tree)):
            axes = zip(range(start, len(shape)), kind.shape, kind.sharding.spec, strict=False)
            for axis, size, entry in axes:
                taken = set(jax.tree.leaves(entry)) & set(jax.tree.leaves(entries))
                if entries[axis] is None and size == shape[axis] and not taken:
                    entries[axis] = entry
    return jax.P(*entries)
