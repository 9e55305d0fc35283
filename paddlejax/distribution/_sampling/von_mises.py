"""Von Mises variates by Best and Fisher's method, with implicit reparameterisation gradients."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import Shape
from paddlejax.distribution._sampling.rejection import rejection_sample
from paddlejax.distribution._special.arcs import angle_gradient
from paddlejax.distribution._special.exact import Point
from paddlejax.distribution._special.split import Split


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def von_mises(shape: Shape, key: Array, kappa: Array) -> Array:
    """Angles about a mode of 0."""
    return 2 * jnp.arctan(rejection_sample(_propose, 1, key, shape, kappa)[0])


def _propose(u: Split, v: Split, kappa: Array) -> tuple[Point, Array]:
    """One trial of rejection from a wrapped Cauchy distribution, for `T = tan(θ / 2)`.

        T = √(c₀ / (c₀ + 2 κ)) tan(π u),  c₀ = 1/2 + √(1/4 + κ²) - κ
        accept if ln v < 1 - c + ln c,    c = c₀ + 2 κ T² / (1 + T²)

    Best and Fisher (1979), "Efficient simulation of the von Mises distribution", work with `cos θ`,
    which rounds to 1 at a large `κ`. This is their test in the half angle.
    """
    least = 0.5 + 0.25 / (jnp.hypot(0.5, kappa) + kappa)
    cauchy = jnp.tan(math.pi * jnp.where(u.p < u.q, u.p, -u.q))
    tangent = cauchy * jnp.sqrt(least / 2) * jax.lax.rsqrt(least / 2 + kappa)
    c = least + 2 * (kappa * tangent) * (tangent / (1 + tangent**2))
    return (tangent,), v.log_p > 1 - c + jnp.log(c)


@von_mises.defjvp
def _von_mises_jvp(shape: Shape, primals: Point, tangents: Point) -> tuple[Array, Array]:
    angle = von_mises(shape, *primals)
    return angle, angle_gradient(primals[1], angle) * tangents[1]
