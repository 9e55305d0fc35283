"""`A(t) = ln((exp(t) - 1) / t)`, the logarithm of the relative exponential, and its derivatives.

`A` is the log-normaliser of the density `exp(t x - A(t))` on `[0, 1]`. The closed forms cancel near
0, so for `|t| < 2` each function takes the Taylor series that follows from the generating function
of the Bernoulli numbers `B_n`:

    A(t) = t / 2 + Σ B_n t^n / (n n!),  n = 2, 4, 6, ...
"""

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import jax
import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._special.exact import by_precision, clip, polynomial

_NEAR = 2


@jax.custom_jvp
@jax.jit
def log_exprel(t: Array) -> Array:
    """`A(t) = max(t, 0) + ln((1 - exp(-|t|)) / |t|)`."""
    near, size = abs(t) < _NEAR, jnp.maximum(abs(t), _NEAR)
    series = t / 2 + t * t * _series(t, lambda power: 1)
    return jnp.where(near, series, jnp.maximum(t, 0) + jnp.log((1 - jnp.exp(-size)) / size))


def centred_log_exprel(t: Array) -> Array:
    """`A(t) - t / 2`, which is even and of order `t²`. It is for `|t| <= 2` only."""
    t = clip(t, -_NEAR, _NEAR)
    return t * t * _series(t, lambda power: 1)


@jax.custom_jvp
@jax.jit
def exprel_mean(t: Array) -> Array:
    """The mean, `A'(t) = 1 / (1 - exp(-t)) - 1 / t`."""
    near, size = abs(t) < _NEAR, jnp.maximum(abs(t), _NEAR)
    lesser = 1 / size - 1 / (jnp.exp(size) - 1)
    return jnp.where(
        near, 0.5 + t * _series(t, lambda power: power), jnp.where(t < 0, lesser, 1 - lesser)
    )


@jax.jit
def exprel_variance(t: Array) -> Array:
    """The variance, `A''(t) = 1 / t² - exp(-|t|) / (1 - exp(-|t|))²`."""
    near = abs(t) < _NEAR
    size = jnp.where(near, _NEAR, abs(t))
    decay = jnp.exp(-size)
    series = _series(jnp.where(near, t, 0), lambda power: power * (power - 1))
    return jnp.where(near, series, 1 / size**2 - decay / (1 - decay) ** 2)


@jax.custom_jvp
def exprel_entropy(t: Array) -> Array:
    """The entropy, `A(t) - t A'(t)`. It is even, and is taken at `-|t|`, where less cancels."""
    falling = -abs(t)
    far = log_exprel(falling) - falling * exprel_mean(falling)
    return jnp.where(abs(t) < _NEAR, t * t * _series(t, lambda power: 1 - power), far)


log_exprel.defjvps(lambda dt, out, t: dt * exprel_mean(t))
exprel_mean.defjvps(lambda dt, out, t: dt * exprel_variance(t))
exprel_entropy.defjvps(lambda dt, out, t: dt * (-t * exprel_variance(t)))


def _series(t: Array, weight: Callable[[int], int]) -> Array:
    """`Σ weight(n) B_n t^(n - 2) / (n n!)` over even `n`, where `B` are Bernoulli's numbers."""
    powers = range(2, by_precision(t, 19, 39), 2)
    terms = [float(weight(n) * _bernoulli(n) / (n * math.factorial(n))) for n in powers]
    return polynomial(terms, t * t)


@functools.cache
def _bernoulli(n: int) -> Fraction:
    earlier = sum(math.comb(n + 1, k) * _bernoulli(k) for k in range(n))
    return Fraction(int(n == 0) - earlier, n + 1)
