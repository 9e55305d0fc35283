"""The mass, moments and density of a normal distribution between two ends.

The textbook's `Φ(b) - Φ(a)` cancels for a narrow interval and underflows for a distant one. Here
all is measured from the anchor, the point of the interval that is nearest to `loc`. In standard
deviations `t` from there, the density is proportional to

    exp(-slope t - t² / 2),  slope = (anchor - loc) / scale

The interval is cut into a core that is symmetric about the anchor, whose mass is an `erf`, and an
arm on one side, along which the density only falls. Gauss-Legendre quadrature covers as much of the
arm as matters. Every term of every sum is positive.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._special.exact import (
    Point,
    by_precision,
    clip,
    clip_finite,
    divide,
    divide_or_zero,
    gauss_legendre,
    polynomial,
)
from paddlejax.distribution._special.logs import log

_OUT_OF_SIGHT = 40  # This many deviations from the anchor, the density is 0 in any dtype.


class Window(NamedTuple):
    """An interval of a normal density. The mass, the mean and the variance are in `t`."""

    anchor: Array
    slope: Array
    mass: Array
    mean: Array
    variance: Array

    def fall(self, t: Array) -> Array:
        """The log density at the anchor, less that at `t`."""
        return t * (self.slope + t / 2)


def reach(slope: Array, depth: Array | float) -> Array:
    """The `t > 0` at which `slope t + t² / 2` is `depth`."""
    return depth / (slope / 2 + jnp.hypot(slope / 2, jnp.sqrt(depth / 2)))


def deviations(distance: Array, scale: Array) -> Array:
    """`distance / scale`, clipped where the density is 0, so that an end may be infinite."""
    most = lax.stop_gradient(_OUT_OF_SIGHT * scale)
    return divide(clip(distance, -most, most), scale)


@jax.jit
def window(loc: Array, scale: Array, low: Array, high: Array) -> Window:
    anchor = clip(loc, low, high)
    slope, below, above = clip_finite(divide(anchor - loc, scale)), anchor - low, high - anchor
    rightward = jnp.where(slope == 0, above >= below, slope > 0)
    sign = jnp.where(rightward, 1, -1).astype(slope.dtype)
    near, far = jnp.where(rightward, below, above), jnp.where(rightward, above, below)
    radius, length = deviations(near, scale), deviations(far - clip_finite(near), scale)

    start = sign * slope + radius
    depth, nodes = by_precision(slope, (20.0, 12), (42.0, 26))
    end = clip(length, 0, lax.stop_gradient(reach(start, depth)))
    linear, square = -start * end, -end / 2 * end
    terms = [
        (node, weight * jnp.exp(node * linear + node**2 * square))
        for node, weight in gauss_legendre(nodes).tolist()
    ]
    total, first, second = (sum(node**power * x for node, x in terms) for power in range(3))
    first, second = first / total, second / total

    height = jnp.exp(-radius / 2 * radius)
    core, arm = math.sqrt(2 * math.pi) * lax.erf(radius * math.sqrt(0.5)), height * end * total
    share, rest = divide_or_zero(arm, core + arm), divide_or_zero(core, core + arm)
    distance = radius + end * first
    variance = rest * _core_variance(radius, height, core) + share * (
        end * end * (second - first * first) + rest * distance * distance
    )
    return Window(anchor, slope, core + arm, sign * share * distance, variance)


def _core_variance(r: Array, height: Array, mass: Array) -> Array:
    """`1 - 2 r exp(-r² / 2) / mass`. Below `r = 1` it is `R / (1 + R)`, by the series (DLMF 7.6)

    mass = 2 r exp(-r² / 2) (1 + R),  R = r² / 3 + r⁴ / (3 5) + r⁶ / (3 5 7) + ...
    """
    terms = [1 / math.prod(range(3, odd + 1, 2)) for odd in range(3, by_precision(r, 19, 33), 2)]
    square = jnp.where(r < 1, r * r, 0)
    series = square * polynomial(terms, square)
    return jnp.where(r < 1, series / (1 + series), 1 - 2 * r * height / jnp.where(r < 1, 1, mass))


@jax.custom_jvp
def log_density(loc: Array, scale: Array, low: Array, high: Array, x: Array, unit: Array) -> Array:
    """`ln(unit p(x))`, for an `x` between the ends. `unit` gets no gradient."""
    part = window(loc, scale, low, high)
    return -part.fall(divide(x - part.anchor, scale)) - log(part.mass * divide(scale, unit))


@log_density.defjvp
def _log_density_jvp(primals: Point, tangents: Point) -> tuple[Array, Array]:
    """The scores of an exponential family are its statistics less their means. For `z` as usual:

    ∂/∂loc = (z - E z) / scale,  ∂/∂scale = (z² - E z²) / scale,  ∂/∂low = p(low)
    """
    (loc, scale, low, high, x, _), (dloc, dscale, dlow, dhigh, dx, _) = primals, tangents
    part = window(loc, scale, low, high)
    t = clip_finite(divide(x - part.anchor, scale))
    at_low, at_high = (
        divide_or_zero(jnp.exp(-part.fall(deviations(end - part.anchor, scale))), part.mass)
        for end in (low, high)
    )
    by_scale = (t - part.mean) * (2 * part.slope + t + part.mean) - part.variance
    slopes = t - part.mean, by_scale, at_low, -at_high, -(part.slope + t)
    changes = zip((dloc, dscale, dlow, dhigh, dx), slopes, strict=True)
    first, *rest = (d * clip_finite(divide(s, scale)) for d, s in changes)
    return log_density(*primals), sum(rest, first)


@jax.jit
def log_hazards(loc: Array, scale: Array, low: Array, high: Array, x: Array) -> tuple[Array, Array]:
    """`ln(unit p / F)` and `ln(unit p / (1 - F))` at `x`, on a first axis, and that `unit`.

    They are the densities at `x` of the distribution cut off there, from above and from below.
    """
    loc, scale, low, high, x = jnp.broadcast_arrays(loc, scale, low, high, x)
    unit = lax.stop_gradient(jnp.minimum(scale, high - low))
    both = log_density(loc, scale, jnp.stack([low, x]), jnp.stack([x, high]), x, unit)
    # Or XLA would repeat the quadrature for each use.
    return lax.optimization_barrier(both), unit
