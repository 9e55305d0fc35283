"""Sums over the nodes of a quadrature rule."""

from collections.abc import Callable, Sequence
from typing import Any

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


def unrolled_sum(f: Callable[..., Array], rule: np.ndarray, *arguments: Any) -> Array:
    """`Σ weight f(node, *arguments)`, unrolled so that it fuses with what makes and uses it.

    A derivative takes the loop of `weighted_sums`, since it would keep every node's terms.
    """

    @jax.custom_jvp
    def total(*given: Any) -> Array:
        first, *rest = (weight * f(node, *given) for node, weight in rule.tolist())
        return sum(rest, first)

    def looped(*given: Any) -> Array:
        return weighted_sums(lambda node: [f(node, *given)], rule, [f(0.0, *given)])[0]

    total.defjvp(lambda primals, tangents: jax.jvp(looped, primals, tangents))
    return total(*arguments)
