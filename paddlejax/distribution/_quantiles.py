"""Quantiles by bisection, for a cdf that has no closed-form inverse."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._special.exact import by_precision
from paddlejax.distribution._special.split import Split


def cdf_from(tails: Split) -> Array:
    """The lower tail, taken from whichever tail is the smaller and so the more accurate."""
    return jnp.where(tails.p > 0.5, 1 - tails.q, tails.p)


def continuous_quantile(tails: Callable[[Array], Split], level: Split, high: float) -> Array:
    """The `x` in `[0, high]` with `F(x) = level`, where `tails(x)` is `F` and its complement.

    Bisection compares the logarithms of the smaller tail, so extreme levels keep their digits. The
    derivatives come from the implicit function theorem, for a parameter `θ`:

        dx = (d level - ∂F/∂θ dθ) / (∂F/∂x)
    """
    upper = level.p > 0.5
    wanted = level.flipped(upper).log_p

    def surplus(x: Array) -> Array:
        gap = tails(x).flipped(upper).log_p - wanted
        return jnp.where(upper, -gap, gap)

    def residual(x: Array) -> Array:
        interior = (x > 0) & (x < high)
        return jnp.where(interior, surplus(jnp.where(interior, x, 0.5)), x)

    def solve(_: Callable[[Array], Array], like: Array) -> Array:
        found = _first(lambda x: surplus(x) >= 0, like, high)
        return jnp.where(level.p == 0, 0, jnp.where(level.q == 0, high, found))

    return lax.custom_root(
        residual,
        _result_like(tails, level.p),
        solve,
        lambda linear, y: y / linear(jnp.ones_like(y)),
    )


def discrete_quantile(tails: Callable[[Array], Split], level: Array) -> Array:
    """The generalised inverse `min {k: F(k) >= level}`, so that `icdf(cdf(k))` is `k`."""
    # The cdf that gave the level may have been compiled, and so rounded, a little differently.
    slack = 4 * jnp.finfo(level.dtype).eps

    def reached(x: Array) -> Array:
        split = tails(jnp.floor(x))
        lower, upper = jnp.exp(split.log_p * (1 - slack)), jnp.exp(split.log_q * (1 + slack))
        cdf = jnp.where(split.p > 0.5, 1 - upper * (1 - slack), lower * (1 + slack))
        return jnp.where(level == 1, split.log_q == -jnp.inf, cdf >= level)

    return jnp.floor(_first(reached, _result_like(tails, level), jnp.inf))


def _result_like(tails: Callable[[Array], Split], level: Array) -> Array:
    return jnp.zeros_like(tails(jnp.zeros_like(level)).p)


def _first(holds: Callable[[Array], Array], like: Array, high: float) -> Array:
    """The least float in `[0, high]` at which the monotone predicate `holds`.

    Positive floats are ordered as their bit patterns are, so bisecting those as integers reaches
    one unit in the last place in 31 steps (63 in float64), at any magnitude.
    """
    info, integer = jnp.finfo(like.dtype), by_precision(like, jnp.int32, jnp.int64)

    def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        below, above = bracket
        middle = above - (above - below) // 2
        found = holds(lax.bitcast_convert_type(middle, like.dtype))
        return jnp.where(found, below, middle), jnp.where(found, middle, above)

    least, most = (
        lax.bitcast_convert_type(jnp.full_like(like, x), integer) for x in (info.tiny, high)
    )
    above = lax.fori_loop(0, info.bits - 1, halve, (least - 1, most))[1]
    return jnp.where(above == least, 0, lax.bitcast_convert_type(above, like.dtype))
