"""Integrals of the von Mises density over arcs of the circle.

An arc begins at the angle `start` from the mode, and leads away from it as far as the antimode at
most. Along it the density only falls, by the factor `exp(-fall(t))`:

    fall(t) = κ (cos start - cos(start + t)) = 2 κ sin(start + t / 2) sin(t / 2)

Gauss-Legendre quadrature covers the part that matters, so the cost is the same at every `κ`.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from paddlejax.distribution._special.bessel import circular_variance
from paddlejax.distribution._special.exact import (
    by_precision,
    clip,
    gauss_legendre,
    product_minus,
    rounded,
    two_sum,
)
from paddlejax.distribution._special.logs import log
from paddlejax.distribution._special.quadrature import weighted_sums
from paddlejax.distribution._special.split import Split


def half_sine(x: Array, loc: Array) -> Array:
    """`sin((x - loc) / 2)`, with the rounding of the difference put back: it may be near 2π."""
    gap, dropped = two_sum(x, -loc)
    return jnp.sin(gap / 2) + jnp.cos(gap / 2) * (dropped / 2)


def wrapped(angle: Array) -> tuple[Array, Array]:
    """The angle less its whole turns, as the sum of a float and a small correction."""
    pi, pi_low = _pi(angle)
    turns = lax.stop_gradient(jnp.round(angle / (2 * pi)))
    return -product_minus(turns, 2 * pi, angle), turns * (-2 * pi_low)


@jax.jit
def circle_tails(loc: Array, kappa: Array, x: Array) -> Split:
    """The masses of `[-π, x]` and `[x, π]`.

    The circle is mirrored if need be, so that the mode `m` is not negative. The density then falls
    from -π to the antimode `m - π`, rises to `m`, and falls to π. Each of the three parts gives an
    arc, which may be empty, to each tail.
    """
    loc, kappa, x = jnp.broadcast_arrays(loc, kappa, x)
    (pi, pi_low), (mode, mode_low) = _pi(x), wrapped(loc)
    mirrored = mode < 0
    mode, mode_low = (jnp.where(mirrored, -part, part) for part in (mode, mode_low))
    # The float nearest to π may lie past it.
    past = rounded(pi - mode) + (pi_low - mode_low) < 0
    mode = jnp.where(past, 2 * pi - mode, mode)
    mode_low = jnp.where(past, 2 * pi_low - mode_low, mode_low)
    mirrored ^= past
    x = clip(jnp.where(mirrored, -x, x), -pi, pi)

    m, cut = mode + mode_low, rounded(pi - mode) + (pi_low - mode_low)
    left, right = (clip(rounded(pi + side) + pi_low, 0, jnp.inf) for side in (x, -x))
    gap, zero = rounded(x - mode) - mode_low, jnp.zeros_like(x)

    def by_part(first: Array, second: Array, third: Array) -> Array:
        return jnp.where(left < m, first, jnp.where(gap < 0, second, third))

    below = [
        (cut, by_part(left, m, m)),
        (by_part(pi, -gap, zero), by_part(zero, left - m, pi)),
        (zero, by_part(zero, zero, gap)),
    ]
    above = [
        (by_part(cut + left, pi, pi), by_part(m - left, zero, zero)),
        (zero, by_part(pi, -gap, zero)),
        (by_part(zero, zero, gap), by_part(cut, cut, right)),
    ]
    start, length = jnp.moveaxis(jnp.array([below, above]), 2, 0)
    end = _truncated(kappa, start, length)
    (mean,) = weighted_sums(lambda t: [_decay(kappa, start, end * t)], _rule(x), [end])
    height = -2 * kappa * jnp.sin(start / 2) ** 2
    top = lax.stop_gradient(jnp.where(length > 0, height, -2 * kappa).max(1, keepdims=True))
    masses = (end * mean * jnp.exp(clip(height - top, -jnp.inf, 0))).sum(1)
    share = log(masses[0]) - log(masses[1])
    return Split.from_logit((top[0, 0] - top[1, 0]) + share).flipped(mirrored)


@jax.jit
def angle_gradient(kappa: Array, angle: Array) -> Array:
    """The implicit reparameterisation gradient `∂θ/∂κ` of a draw `θ` about the mode.

    Holding the cdf fixed, with the score `s(φ) = V(κ) - 2 sin²(φ / 2)`, for `θ > 0`:

        ∂θ/∂κ = -∫₀^θ s(φ) p(φ) / p(θ) dφ = ∫_θ^π s(φ) p(φ) / p(θ) dφ

    It takes the one over which the score has a single sign. Figurnov, Mohamed and Mnih (2018),
    "Implicit reparameterization gradients".
    """
    size, variance = abs(angle), circular_variance(kappa)
    inner = 2 * jnp.sin(size / 2) ** 2 < variance
    end = jnp.where(inner, -size, _truncated(kappa, size, math.pi - size))

    def term(t: Array) -> list[Array]:
        score = variance - 2 * jnp.sin((size + end * t) / 2) ** 2
        return [score * _decay(kappa, size, end * t)]

    return jnp.sign(angle) * end * weighted_sums(term, _rule(angle), [end])[0]


def _pi(like: Array) -> tuple[Array, float]:
    """π as a float, and what that lacks."""
    low = by_precision(like, -8.742278000372485e-08, 1.2246467991473532e-16)
    return jnp.asarray(math.pi, like.dtype), low


def _rule(like: Array) -> np.ndarray:
    return gauss_legendre(by_precision(like, 16, 36))


def _decay(kappa: Array, start: Array, t: Array) -> Array:
    return jnp.exp(-2 * (kappa * jnp.sin(t / 2)) * jnp.sin(start + t / 2))


def _truncated(kappa: Array, start: Array, length: Array) -> Array:
    """The length, or if less the `t` with `fall(t) = depth`. For `s` and `c` at half the angles:

    s₂² = s² + δ,  sin(t / 2) = δ / (s₂ c + s c₂),  δ = depth / (2 κ)
    """
    kappa, start = lax.stop_gradient((kappa, start))
    rise = by_precision(start, 20, 40) / (2 * kappa)
    sine, cosine = jnp.sin(start / 2), jnp.cos(start / 2)
    across = jnp.sqrt(sine**2 + rise) * cosine + sine * jnp.sqrt(cosine**2 - rise)
    reach = 2 * jnp.arcsin(rise / across)
    return jnp.where((rise < cosine**2) & (reach < length), reach, length)
