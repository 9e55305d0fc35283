"""Sums over the nodes of a quadrature rule."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from paddlejax.distribution._special.exact import Point


def weighted_sums(
    f: Callable[[Array], Sequence[Array]], rule: np.ndarray, like: Sequence[Array]
) -> Point:
    """`Σ weight f(node)` for each result of `f`, over the `(node, weight)` rows of a rule.

    It is a loop, so that neither the program nor, under `grad`, the memory grows with the rule.
    `like` has the results' shapes and types.
    """

    @jax.checkpoint
    def add(sums: Point, row: Array) -> tuple[Point, None]:
        return tuple(total + row[1] * x for total, x in zip(sums, f(row[0]), strict=True)), None

    return lax.scan(add, tuple(map(jnp.zeros_like, like)), jnp.asarray(rule, like[0].dtype))[0]
