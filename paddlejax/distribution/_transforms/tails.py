"""The tail probabilities of a scalar after a chain of transforms."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._distribution import Distribution
from paddlejax.distribution._special.exact import finite_or_zero
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._transforms.base import Transform
from paddlejax.distribution._transforms.elementwise import AbsTransform


class Tail(NamedTuple):
    """One of `cdf`, `survival` and their logarithms."""

    upper: bool
    log: bool

    @property
    def member(self) -> str:
        return "log_" * self.log + ("survival" if self.upper else "cdf")

    def other(self) -> "Tail":
        return Tail(not self.upper, self.log)

    def of(self, distribution: Distribution, value: Array) -> Array:
        return getattr(distribution, self.member)(value)

    def of_split(self, split: Split) -> Array:
        return split[self.upper + 2 * self.log]


CDF, LOG_CDF = Tail(False, False), Tail(False, True)
Tails = Callable[[Tail], Array]


def pushed_tail(
    base: Distribution,
    transforms: Sequence[Transform],
    y: Array,
    falls: Callable[[Transform], Array],
) -> Tails:
    """The tails at `y`, each computed when asked for. A decreasing transform exchanges the two."""
    if not transforms:
        return functools.cache(lambda tail: tail.of(base, y))
    *earlier, last = transforms
    if isinstance(last, AbsTransform):
        size = jnp.where(y < 0, 0, y)
        left, right = (pushed_tail(base, earlier, x, falls) for x in (-size, size))
        return functools.cache(functools.partial(_folded, left, right))
    inside, side = last._into_image(y)
    before = pushed_tail(base, earlier, last.inverse(inside), falls)

    @functools.cache
    def after(tail: Tail) -> Array:
        chance = before(tail)
        if not last._rises:
            chance = jnp.where(falls(last), before(tail.other()), chance)
        beyond = tail.of_split(Split.of((side > 0).astype(chance.dtype)))
        return jnp.where((side == 0) | jnp.isnan(chance), chance, beyond)

    return after


def _folded(left: Tails, right: Tails, tail: Tail) -> Array:
    """The mass outside an interval, as a sum, or inside, as a difference of the lesser tails."""
    lower, upper = Tail(False, tail.log), Tail(True, tail.log)
    if not tail.log:
        outside = left(lower) + right(upper)
        low = right(lower) < left(upper)
        inside = jnp.where(low, right(lower) - left(lower), left(upper) - right(upper))
        return jnp.minimum(outside, 1) if tail.upper else jnp.maximum(inside, 0)
    neither = (left(lower) == -jnp.inf) & (right(upper) == -jnp.inf)
    outside = jnp.logaddexp(left(lower), jnp.where(neither, 0, right(upper)))
    outside = jnp.where(neither, -jnp.inf, outside)
    low = right(lower) < left(upper)
    wide, narrow = (
        jnp.where(low, right(lower), left(upper)),
        jnp.where(low, left(lower), right(upper)),
    )
    share = narrow - finite_or_zero(wide)
    inside = wide + Split.from_log(jnp.where(share > 0, 0, share)).log_q
    lesser = Split.from_log(jnp.where(inside < outside, inside, outside))
    return tail.of_split(lesser.flipped(inside >= outside))
