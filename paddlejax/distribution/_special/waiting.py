"""The negative binomial mass in saddle-point form, and expectations over it.

`k` counts the successes, of chance `p`, before `n` failures. With `N = n + k`, the mass is `n / N`
times that of `k` in a binomial of `N` trials, which `masses` explains.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from paddlejax.distribution._special.exact import by_precision, divide, gauss_legendre, not_negative
from paddlejax.distribution._special.logs import (
    HALF_LOG_2PI,
    deviance_from_log,
    expm1_gap,
    log_ratio,
    ratio_deviance,
)
from paddlejax.distribution._special.quadrature import weighted_sums
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.stirling import (
    binet,
    binet_from_one,
    digamma_remainder,
)


@jax.jit
def deviances(k: Array, n: Array, odds: Split, excess: Array) -> Array:
    """`D(k, N p) + D(n, N q)`, given `N p - k`. It is right where `p` or `q` underflows."""

    def side(x: Array, chance: Array, log_chance: Array, excess: Array) -> Array:
        lost = (n + k) * chance == 0
        mean = jnp.where(lost, n + k, (n + k) * chance)
        log_share = log_ratio(mean, x, jnp.where(lost, mean - x, excess))
        return deviance_from_log(x, excess, log_share + jnp.where(lost, log_chance, 0))

    return side(k, odds.p, odds.log_p, excess) + side(n, odds.q, odds.log_q, -excess)


@jax.jit
def log_mass(k: Array, n: Array, odds: Split, excess: Array) -> Array:
    """`ln P(k)` at a `k` that is 0 or from 1 on, given `N p - k`. `δ` is Binet's function.

    ln P(k) = ln(n / (2π k N)) / 2 + δ(N) - δ(k) - δ(n) - D(k, N p) - D(n, N q)
    """
    count = jnp.where(k == 0, 1, k)
    ways = (log_ratio(n, n + count, -count) - jnp.log(count)) / 2 - HALF_LOG_2PI
    ways += binet_from_one(n + count) - binet(jnp.where(n == 0, 1, n)) - binet_from_one(count)
    return jnp.where(k == 0, 0, ways) - deviances(k, n, odds, excess)


def _log_mass_at_mean(n: Array, mean: Array) -> Callable[[Array, Array], Array]:
    """`ln P(k)` as a function of `k` and `mean - k`."""
    total = n + mean
    logs = log_ratio(mean, total, -n), log_ratio(n, total, -mean)
    odds = Split(divide(mean, total), divide(n, total), *logs)
    return lambda k, gap: log_mass(k, n, odds, odds.q * gap)


def _expectation(f: Callable[[Array, Array], tuple[Array, Array]], n: Array, mean: Array) -> Array:
    """A mean, in a fixed number of terms. `f(k, mean - k)` gives `ln P(k)` and the value.

        Σ P(k) f(k) ≈ Σ P(k(j)) f(k(j)) k'(j),  k(j) = start + stride (j + exp(h j - depth))

    This is the trapezoidal rule after a change of variable. The first nodes are whole numbers, so
    that where the mass lies near 0 it is the sum itself. The later ones spread geometrically, to
    span a long tail. A bell that lies away from 0 gets a stride of half a standard deviation.
    Trefethen and Weideman (2014), "The exponentially convergent trapezoidal rule".
    """
    terms, depth, per_deviation, reach = by_precision(n, (112, 18, 0.5, 7), (400, 38, 0.3, 10))
    size, center = lax.stop_gradient((n, mean))
    decay = 1 + center / size
    deviation = jnp.sqrt(center) * jnp.sqrt(decay)
    start = jnp.maximum(jnp.floor(center - reach * deviation), 0)
    stride = jnp.maximum(jnp.floor(per_deviation * deviation * jnp.exp(-depth / size)), 1)
    span = (center - start) + (reach + 2) * deviation + 1.5 * depth * decay
    growth = (depth + jnp.log(span / stride)) / (terms - 1)

    def term(j: Array) -> list[Array]:
        spread = jnp.exp(growth * j - depth)
        offset = jnp.where(j == 0, 0, stride * (j + spread))
        log_mass, value = f(start + offset, (mean - start) - offset)
        log_step = jnp.where(j == 0, 0, jnp.log(stride * (1 + growth * spread)))
        weight = jnp.exp(log_mass + log_step)
        return [weight, weight * jnp.where(weight > 0, value, 0)]

    rule = np.stack([np.arange(terms), np.ones(terms)], -1)
    mass, total = weighted_sums(term, rule, [n + mean] * 2)
    return total / mass


def entropy(n: Array, mean: Array) -> Array:
    """`-Σ P(k) ln P(k)`, for a positive `n` and mean."""
    log_mass_at = _log_mass_at_mean(n, mean)
    return -_expectation(lambda k, gap: (log_mass_at(k, gap),) * 2, n, mean)


def same_mean_kl(n: Array, m: Array, mean: Array) -> Array:
    """The KL divergence from `n` failures to `m`, at one mean `μ`. All three are positive.

    It is the mean of `-δ`, for `δ = ln Q - ln P`. For close counts those two cancel. Then it is the
    mean of `E(δ)`, and `δ` is the integral of the score, by Gauss-Legendre quadrature in `ln c`:

        δ(k) = ∫ (h'(c + k) - h'(c) - φ((c + k) / (c + μ))) dc,  from c = n to m
    """
    log_masses = _log_mass_at_mean(jnp.stack([n, m]), mean)
    log_step = log_ratio(m, n, m - n)
    close, rule = abs(log_step) < 0.25, gauss_legendre(by_precision(n, 2, 5)).astype(n.dtype)
    log_step = jnp.where(close, log_step, 0)
    nodes, weights = rule.T.reshape(2, -1, *[1] * n.ndim)
    counts = n * jnp.exp(nodes * log_step)
    at_zero = digamma_remainder(counts)

    def term(k: Array, gap: Array) -> tuple[Array, Array]:
        own, other = log_masses(k, gap)
        remainders = jnp.where(k == 0, 0, digamma_remainder(counts + k) - at_zero)
        scores = remainders - ratio_deviance(counts + k, counts + mean, -gap)
        change = jnp.minimum(log_step * (weights * counts * scores).sum(0), 50)
        return own, jnp.where(close, expm1_gap(change), own - other)

    return not_negative(_expectation(term, n, mean))
