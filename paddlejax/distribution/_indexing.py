"""Indexing the batch axes of a distribution's leaves."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from paddlejax.distribution._arguments import Shape


class BatchIndex:
    """An index into a batch, for arrays whose shapes begin with that of the batch.

    JAX clamps an index that is out of range. Here a known one raises, and a traced one gives NaN.
    """

    def __init__(self, index: Any, batch_shape: Shape) -> None:
        parts = index if isinstance(index, tuple) else (index,)
        self._parts = tuple(np.asarray(part) if isinstance(part, list) else part for part in parts)
        self.batch_shape = batch_shape
        known = tuple(
            np.zeros(part.shape, part.dtype) if isinstance(part, jax.core.Tracer) else part
            for part in self._parts
        )
        try:
            np.broadcast_to(False, batch_shape)[known]
        except IndexError as error:
            raise IndexError(f"The batch has shape {batch_shape}: {error}") from None

    def fits(self, leaf: Any) -> bool:
        return np.shape(leaf)[: len(self.batch_shape)] == self.batch_shape

    def __call__(self, leaf: Any) -> Array:
        whole = (slice(None),) * (np.ndim(leaf) - len(self.batch_shape))
        return jnp.asarray(leaf).at[self._parts + whole].get(mode="fill")

    def of_trailing(self, leaf: Any, rank: int) -> Any:
        """The same, for a leaf that lines up with the last of `rank` axes, as in broadcasting."""
        own = rank - len(self.batch_shape)
        if np.ndim(leaf) <= own:
            return leaf
        return self(
            jnp.broadcast_to(leaf, self.batch_shape + np.shape(leaf)[np.ndim(leaf) - own :])
        )

    def shape_of(self, shape: Shape) -> Shape:
        return jax.eval_shape(self, jax.ShapeDtypeStruct(shape, bool)).shape
