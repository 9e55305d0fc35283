"""Gamma variates by Marsaglia and Tsang's method, with implicit reparameterisation gradients."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from paddlejax.distribution._arguments import Shape
from paddlejax.distribution._sampling.rejection import rejection_sample
from paddlejax.distribution._special.exact import clip_finite, flat
from paddlejax.distribution._special.logs import deviance_from_log
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.tails import gamma_implicit_gradient


def gamma(shape: Shape, key: Array, a: Array) -> tuple[Array, Array]:
    """Draws of unit rate as `(body, log_shrink)`, which stand for `body * exp(log_shrink)`.

    That product underflows for a small `a`, and its logarithm is too coarse for a large one.
    """
    body, log_shrink = _gamma(shape, 2, key, a)
    return body, log_shrink


def gamma_with_share(shape: Shape, key: Array, a: Array) -> tuple[Array, Array, Array]:
    """The same draws, and `ln(draw / a)` from before any rounding."""
    body, log_shrink, log_share = _gamma(shape, 3, key, a)
    return body, log_shrink, log_share


def up_to_a_factor(body: Array, log_shrink: Array, axis: int) -> Array:
    """Gamma draws up to a common factor along `axis`, chosen so that not all of them underflow."""
    return body * jnp.exp(log_shrink - lax.stop_gradient(log_shrink.max(axis, keepdims=True)))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
@functools.partial(jax.jit, static_argnums=(0, 1))
def _gamma(shape: Shape, results: int, key: Array, a: Array) -> tuple[Array, ...]:
    return rejection_sample(functools.partial(_propose, results), results, key, shape, a)


def _propose(results: int, u: Split, v: Split, a: Array) -> tuple[tuple[Array, ...], Array]:
    """One trial of Marsaglia and Tsang's rejection method. For a normal `z` and a uniform `v`:

        d = a - 1/3,  c = (1 + z / √(9 d))³
        accept d c if c > 0 and ln v < z² / 2 - d (c - 1 - ln c)

    A shape below 1 is boosted: `Gamma(a) = Gamma(a + 1) U^(1 / a)` for a uniform `U`. Marsaglia and
    Tsang (2000), "A simple method for generating gamma variables".
    """
    # Without the barriers, XLA would compile and compute these anew for each result.
    z = lax.optimization_barrier(ndtri(jnp.minimum(u.p, u.q)) * jnp.where(u.p < u.q, 1, -1))
    boosted = a < 1
    d = jnp.where(boosted, a + 2 / 3, a - 1 / 3)
    y = z * lax.rsqrt(d) / 3
    growth = y * (3 + y * (3 + y))
    log_acceptance = z * z / 2 - deviance_from_log(d, d * growth, 3 * jnp.log1p(y))
    slack = lax.optimization_barrier(log_acceptance - v.log_p)
    body = jnp.where(y > -0.2, d + d * growth, d * (1 + y) ** 3)
    # The exponential -ln v is memoryless, so once accepted the slack serves as the boost's -ln U.
    log_shrink = jnp.where(boosted, clip_finite(-slack / a), 0)
    log_share = jnp.log1p(jnp.where(boosted, 2, -1) / (3 * a)) + 3 * jnp.log1p(y) + log_shrink
    return (body, log_shrink, log_share)[:results], (y <= -1) | (slack < 0)


def _slope(a: Array, body: Array, log_shrink: Array) -> Array:
    return gamma_implicit_gradient(a, body * jnp.exp(log_shrink), jnp.log(body) + log_shrink)


@_gamma.defjvp
def _gamma_jvp(
    shape: Shape, results: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """Implicit reparameterisation: `dx/da = -(∂F/∂a) / (∂F/∂x)`, where `F` is the cdf.

    Figurnov, Mohamed and Mnih (2018), "Implicit reparameterization gradients".
    """
    (key, a), change = primals, tangents[1]
    body, log_shrink, *_ = draws = _gamma(shape, results, key, a)
    slope = flat(_slope, a, body, log_shrink)
    changes = jnp.zeros_like(body), clip_finite(slope) * change, clip_finite(slope - 1 / a) * change
    return draws, changes[:results]
