"""Roots and quantiles anywhere on the real line, differentiated implicitly."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._family import ScalarFamily
from paddlejax.distribution._special.exact import (
    by_precision,
    clip,
    divide_or_zero,
    finite_or_zero,
)
from paddlejax.distribution._special.split import Split

Function = Callable[[Array], Array]


def bisect(rising: Function, like: Array) -> Array:
    """The least float at which `rising` is not negative, in one step for each of its bits.

    The bit patterns of the floats' sizes, given the floats' signs, are in the floats' order.
    """
    info, integer = jnp.finfo(like.dtype), by_precision(like, jnp.int32, jnp.int64)

    def as_float(rank: Array) -> Array:
        size = lax.bitcast_convert_type(abs(rank), like.dtype)
        return jnp.where(size < info.tiny, 0, jnp.where(rank < 0, -size, size))

    def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        below, above = bracket
        middle = (below >> 1) + (above >> 1) + ((below | above) & 1)
        found = rising(as_float(middle)) >= 0
        return jnp.where(found, below, middle), jnp.where(found, middle, above)

    most = lax.bitcast_convert_type(jnp.full_like(like, jnp.inf), integer)
    return as_float(lax.fori_loop(0, info.bits, halve, (-most - 1, most))[1])


def implicit_root(f: Function, solve: Function, start: Array) -> Array:
    """The root `solve(start)` of an elementwise `f`, with the derivative `dx = -df / (∂f/∂x)`."""

    def solve_linear(linear: Function, y: Array) -> Array:
        return y * divide_or_zero(1.0, linear(jnp.ones_like(y)))

    return lax.custom_root(f, lax.stop_gradient(start), lambda _, x: solve(x), solve_linear)


def quantile(
    tails: Callable[[Array], Split], level: Split, start: Array, solve: Function | None = None
) -> Array:
    """The `x` with `F(x) = level`, where `tails(x)` is `F` and its complement.

    It is `solve(start)`, or else found by bisection, for which `start` gives the shape. Either way

        dx = (d level - ∂F/∂θ dθ) / (∂F/∂x)

    is taken in the smaller tail, with every term divided by that tail, so that none underflows.
    """
    upper = level.p > 0.5
    wanted = level.flipped(upper).log_p

    def surplus(x: Array) -> Array:
        gap = tails(x).flipped(upper).log_p - wanted
        return jnp.where(upper, -gap, gap)

    def residual(x: Array) -> Array:
        log_tail = finite_or_zero(tails(x).flipped(upper).log_p)
        unit = lax.stop_gradient(log_tail)
        return jnp.exp(log_tail - unit) - jnp.exp(clip(wanted - unit, -jnp.inf, 80))

    return implicit_root(residual, solve or (lambda like: bisect(surplus, like)), start)


@jax.custom_jvp
def on_its_quantile(family: ScalarFamily, x: Array) -> Array:
    """A draw `x`, with the implicit reparameterisation gradient, which holds its cdf `F` fixed.

        dx = -dF / p(x) = -F (1 - F) / p(x) d logit(F)

    Figurnov, Mohamed and Mnih (2018), "Implicit reparameterization gradients".
    """
    return x


@on_its_quantile.defjvp
def _on_its_quantile_jvp(
    primals: tuple[ScalarFamily, Array], tangents: tuple[ScalarFamily, Array]
) -> tuple[Array, Array]:
    family, x = primals[0], on_its_quantile(*primals)
    tails, changes = jax.jvp(lambda family: family._tails(x), (family,), tangents[:1])
    log_width = tails.log_p + tails.log_q - family._log_prob(x)
    width = jnp.exp(clip(finite_or_zero(log_width), -jnp.inf, 88)) * jnp.isfinite(log_width)
    return x, width * (changes.log_q - changes.log_p)
