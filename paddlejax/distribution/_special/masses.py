"""Log masses and densities in saddle-point form, and expectations over a binomial.

Putting Stirling's formula for each factorial leaves the deviance `D(x, m) = x ln(x / m) + m - x`
and the small remainder `S(a) = ln a! - (a ln a - a)`, with no large terms to cancel. Loader (2000),
"Fast and accurate computation of binomial probabilities".
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._special.exact import by_precision, product_minus, two_sum
from paddlejax.distribution._special.logs import (
    HALF_LOG_2PI,
    deviance,
    deviance_from_log,
    exp_series,
    expm1,
    log,
    log_ratio,
)
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.stirling import (
    binet_from_one,
    digamma_remainder,
    factorial_remainder,
)


def poisson_log_mass(k: Array, mean: Array, excess: Array) -> Array:
    """`ln P(k) = k ln(mean) - mean - ln k! = -D(k, mean) - S(k)`, given `mean - k`."""
    return -deviance(k, mean, excess) - factorial_remainder(k)


@jax.jit
def binomial_log_mass(k: Array, n: Array, p: Array, excess: Array) -> Array:
    """The log of `P(k) = C(n, k) p^k (1 - p)^(n - k)`, for whole counts, given `n p - k`.

        ln P(k) = S(n) - S(k) - S(n - k) - D(k, n p) - D(n - k, n (1 - p))

    With Binet's `δ(a) = S(a) - ln(2π a) / 2`, the three `S` share one logarithm.
    """
    whole, first, rest = (jnp.maximum(x, 1) for x in (n, k, n - k))
    ways = jnp.log(1 / first + 1 / rest) / 2 - HALF_LOG_2PI
    ways += binet_from_one(whole) - binet_from_one(first) - binet_from_one(rest)
    ways = jnp.where((k == 0) | (k == n), 0, ways)
    return ways - deviance(k, n * p, excess) - deviance(n - k, n * (1 - p), -excess)


def beta_excess(a: Array, b: Array, x: Array) -> Array:
    """`(a + b) x - a`, by error-free transformations of the sum and the product."""
    total, dropped = two_sum(a, b)
    return product_minus(total, x, a) + dropped * x


def gamma_log_density(a: Array, excess: Array, log_share: Array) -> Array:
    """The log density of `Gamma(a, 1)` at `x`, given `x - a` and `ln(x / a)`.

    g(a, x) = (a - 1) ln x - x - ln Γ(a) = -D(a, x) - ln(x / a) - S(a)
    """
    near = abs(log_share) < 0.5
    power = (a - 1) * jnp.where(a == 1, 0, log_share)
    fall = jnp.where(
        near, a * exp_series(jnp.where(near, log_share, 0)) + log_share, excess - power
    )
    return -jnp.where(excess == jnp.inf, jnp.inf, fall) - factorial_remainder(a)


def gamma_score(a: Array, log_share: Array) -> Array:
    """`g(a, x)` from `t = ln(x / a)` alone, and differentiable in both: `-D(a, x) - t - S(a)`."""
    fall = deviance_from_log(a, a * expm1(log_share), log_share)
    return -fall - log_share - factorial_remainder(a)


def dirichlet_score(a: Array, log_shares: Array, axis: int) -> Array:
    """The log density of gamma draws `g` over their sum, from each one's `t = ln(g / a)`.

    ln(A x / a) = t - ln Σ (a / A) exp(t),  A = Σ a
    ln p(x) = Σ g(a, A x) + S(A) + (K - 1) ln A
    """
    a, t = (jnp.moveaxis(x, axis, 0) for x in jnp.broadcast_arrays(a, log_shares))
    total, size = a.sum(0), t + jnp.log(a)
    # Counted from the largest draw, whose own share must not be lost to cancellation.
    t -= jnp.where(size == size.max(0), t, -jnp.inf).max(0)
    growth = (a / total * expm1(t)).sum(0)
    near = growth > -0.5
    log_mean = jnp.where(
        near, jnp.log1p(jnp.where(near, growth, 0)), jnp.log((a / total * jnp.exp(t)).sum(0))
    )
    whole = factorial_remainder(total) + (len(a) - 1) * jnp.log(total)
    return gamma_score(a, t - log_mean).sum(0) + whole


def gamma_entropy(a: Array) -> Array:
    """The entropy of `Gamma(a, 1)`.

    a + ln Γ(a) + (1 - a) ψ(a) = S(a) + (1 - a) (ψ(a) - ln a)
    """
    return factorial_remainder(a) + (1 - a) * digamma_remainder(a)


def log_scaled_share(a: Array, scale: Array, x: Array, product: Array, excess: Array) -> Array:
    """`ln(scale x / a)`, given `scale x` and `scale x - a`, even where that product underflows."""
    by_parts = log(x) + log_ratio(scale, a, scale - a)
    return jnp.where(product == 0, by_parts, log_ratio(product, a, excess))


def binomial_expectation(f: Callable[[Array, Array, Array], Array], n: Array, odds: Split) -> Array:
    """The mean of `f(k, n p - k, ln P(k))` over a binomial, in a fixed number of terms.

        mean ≈ Σ P(k) f(k) / Σ P(k),  k = start, start + stride, ...

    The sum starts 6 standard deviations below the mean (9 in float64). For a narrow binomial the
    stride is 1. For a wide one it is about half a standard deviation, and the sum is the
    trapezoidal rule, whose error for a bell-shaped analytic function falls exponentially as the
    stride shrinks. Trefethen and Weideman (2014), "The exponentially convergent trapezoidal rule".
    """
    terms, stride_per_deviation, reach = by_precision(n, (36, 0.65, 6), (80, 0.45, 9))
    mirrored = odds.p > 0.5
    p = odds.flipped(mirrored).p
    mean, deviation = lax.stop_gradient((n * p, jnp.sqrt(n * odds.p * odds.q)))
    start = jnp.maximum(jnp.floor(mean - reach * deviation), 0)
    stride = jnp.maximum(jnp.floor(stride_per_deviation * deviation), 1)

    @jax.checkpoint
    def add(sums: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], None]:
        wanted = start + index * stride
        k = jnp.minimum(wanted, n)
        excess = product_minus(n, p, k)
        log_mass = binomial_log_mass(k, n, p, excess)
        weight = jnp.where(wanted <= n, jnp.exp(log_mass), 0)
        value = f(jnp.where(mirrored, n - k, k), jnp.where(mirrored, -excess, excess), log_mass)
        return (sums[0] + weight, sums[1] + weight * jnp.where(weight > 0, value, 0)), None

    zero = jnp.zeros_like(n * p)
    (mass, total), _ = lax.scan(add, (zero, zero), jnp.arange(terms, dtype=n.dtype))
    return total / mass


def too_wide_to_sum(spread: Array) -> Array:
    """Whether an asymptotic expansion in `1 / spread` gives an entropy better than a sum does."""
    return spread > by_precision(spread, 500, 1e6)
