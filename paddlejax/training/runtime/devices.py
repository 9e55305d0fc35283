"""How a run's batches and state lie on the job's devices."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from paddlejax._core.paths import PyTree


class Devices:
    """Batches are split over `mesh`. The state is replicated, or else split too if `shard` is set.

    One device gets no mesh, for the CPU's fastest convolutions need it so.
    """

    def __init__(self, mesh: Mesh | None = None, *, shard: bool = False) -> None:
        self.mesh = mesh if mesh is not None and mesh.size > 1 else None
        self.count = 1 if mesh is None else mesh.size
        self._shard = shard

    def padded(self, rows: int) -> int:
        return rows + -rows % self.count

    def own_columns(self, batches: np.ndarray) -> np.ndarray:
        """This process's part of each row of `batches`, once they are padded to split evenly."""
        size = batches.shape[1]
        columns = np.arange(self.padded(size)) % size
        return batches[:, np.split(columns, jax.process_count())[jax.process_index()]]

    def unpadded(self, rows: jax.Array, size: int) -> jax.Array:
        """XLA splits uneven rows just as they were padded, and keeps its padding out of sums."""
        if self.mesh is None:
            return rows
        return jax.lax.with_sharding_constraint(rows[:size], self._over(0))

    def abstract(self, tree: PyTree) -> PyTree:
        """The shapes and dtypes in `tree`, with the shardings that `as_state` gives them."""
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=self._sharding(x.shape)), tree
        )

    def as_state(self, tree: PyTree) -> PyTree:
        return self._constrained(tree, lambda leaf: self._sharding(leaf.shape))

    def replicated(self, tree: PyTree) -> PyTree:
        return self._constrained(tree, lambda _: self._over(None))

    def _sharding(self, shape: tuple[int, ...]) -> NamedSharding | None:
        """The shape alone decides, so a weight's mask, velocity and average lie where it does."""
        if self.mesh is None:
            return None
        even = (axis for axis, size in enumerate(shape) if size % self.count == 0)
        return self._over(next(even, None) if self._shard and len(shape) > 1 else None)

    def _constrained(self, tree: PyTree, sharding: Callable[[Any], NamedSharding | None]) -> PyTree:
        if self.mesh is None:
            return tree
        return jax.lax.with_sharding_constraint(tree, jax.tree.map(sharding, tree))

    def _over(self, axis: int | None) -> NamedSharding:
        assert self.mesh is not None
        spec = () if axis is None else (*[None] * axis, *self.mesh.axis_names)
        return NamedSharding(self.mesh, PartitionSpec(*spec))
