"""What the families with a fixed number of trials share."""

from typing import Any

import jax
import numpy as np
from jax import Array

from paddlejax.distribution._arguments import Numbers
from paddlejax.distribution._distribution import Distribution


class Trials(Distribution):
    """Under `jit` even a constant count is traced, but the size of the support must be known.

    So the argument is kept in a slot, which is no part of the pytree.
    """

    __slots__ = ("_given_count",)
    total_count: Array

    def _remember_count(self, count: Numbers) -> None:
        if not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(count)):
            self._given_count = count

    def _common_count(self) -> int:
        count: Any = self.total_count
        if isinstance(count, jax.core.Tracer):
            count = getattr(self, "_given_count", None)
        if count is None:
            raise self._lacks(
                "enumerate_support while total_count is traced. "
                "Build it inside the compiled function, from a Python number"
            )
        if len(different := np.unique(count)) != 1:
            raise self._lacks("enumerate_support, because total_count differs within the batch")
        return int(different[0])
