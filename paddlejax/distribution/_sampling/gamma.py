"""Gamma variates by Marsaglia and Tsang's method, with implicit gradients."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from paddlejax.distribution._arguments import Shape
from paddlejax.distribution._sampling.rejection import rejection_sample
from paddlejax.distribution._special.exact import bounded, flat
from paddlejax.distribution._special.logs import deviance_from_log
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.tails import gamma_drift


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def gamma(shape: Shape, key: Array, a: Array) -> tuple[Array, Array]:
    """Draws of unit rate as `(body, log_shrink)`, which stand for `body * exp(log_shrink)`.

    That product underflows for a small `a`, and its logarithm is too coarse for a large one.
    """
    body, log_shrink = rejection_sample(_propose, 2, key, shape, a)
    return body, log_shrink


def gamma_proportions(key: Array, shape: Shape, a: Array, axis: int) -> Array:
    """Gamma draws, scaled along an axis so that not all underflow."""
    body, log_shrink = gamma(shape, key, a)
    return body * jnp.exp(log_shrink - jax.lax.stop_gradient(log_shrink.max(axis, keepdims=True)))


def _propose(u: Split, v: Split, a: Array) -> tuple[tuple[Array, Array], Array]:
    z = ndtri(jnp.minimum(u.p, u.q)) * jnp.where(u.p < u.q, 1, -1)
    boosted = a < 1
    d = jnp.where(boosted, a + 2 / 3, a - 1 / 3)
    y = z * jax.lax.rsqrt(d) / 3
    growth = y * (3 + y * (3 + y))
    log_acceptance = z * z / 2 - deviance_from_log(d, d * growth, 3 * jnp.log1p(y))
    slack = log_acceptance - v.log_p
    body = jnp.where(y > -0.2, d + d * growth, d * (1 + y) ** 3)
    # Given acceptance, the slack is exponential again, and turns a draw at a + 1 into one at a.
    log_shrink = jnp.where(boosted, bounded(-slack / a), 0)
    return (body, log_shrink), (y <= -1) | (slack < 0)


@gamma.defjvp
def _gamma_jvp(
    shape: Shape, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """The draw moves so that its cdf stays where it is (Figurnov, Mohamed and Mnih)."""
    key, a = primals
    body, log_shrink = gamma(shape, key, a)
    drift = flat(gamma_drift, a, body * jnp.exp(log_shrink), jnp.log(body) + log_shrink)
    return (body, log_shrink), (jnp.zeros_like(body), bounded(drift) * tangents[1])
