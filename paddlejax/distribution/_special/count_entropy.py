"""The entropy of a binomial, and the expansion that it shares with the Poisson.

For the variance `v = n p q` and `u = p q`, which is 0 for a Poisson,

    H ≈ ln(2πe v) / 2 - (1 - 4 u) / (12 v) - (1 - 4 u + 2 u²) / (24 v²) - ...

It comes from Stirling's series for `ln k!` and `ln (n - k)!`, expanded about their means, and the
central moments. Knessl (1998), "Integral representations and asymptotic expansions for Shannon and
Renyi entropies". At a small variance the sum itself is short.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._special.exact import Point, by_precision, polynomial
from paddlejax.distribution._special.logs import HALF_LOG_2PI, expm1

# Row k is the coefficient of 1 / v^k, as a polynomial in u.
# fmt: off
_SERIES = (
    (1 / 12, -1 / 3),
    (1 / 24, -1 / 6, 1 / 12),
    (19 / 360, -17 / 60, 1 / 3, -1 / 90),
    (9 / 80, -23 / 30, 22 / 15, -2 / 3, -1 / 120),
    (863 / 2520, -715 / 252, 949 / 126, -41 / 6, 4 / 3, 1 / 210),
    (1375 / 1008, -373 / 28, 3803 / 84, -3932 / 63, 181 / 6, -8 / 3, 1 / 252),
    (33953 / 5040, -27289 / 360, 4712 / 15, -8761 / 15, 2352 / 5, -3871 / 30, 16 / 3, -1 / 210),
    (57281 / 1440, -45617 / 90, 223093 / 90, -261626 / 45, 598937 / 90, -150302 / 45, 16229 / 30,
     -32 / 3, -1 / 240),
    (3250433 / 11880, -2570353 / 660, 7245449 / 330, -30811051 / 495, 15342452 / 165,
     -1048669 / 15, 204994 / 9, -13427 / 6, 64 / 3, 5 / 594),
)
# fmt: on


def is_wide(variance: Array) -> Array:
    """Whether the expansion holds, with its slope."""
    return variance >= by_precision(variance, 12, 40)


def wide_entropy(variance: Array, u: Array | None = None) -> Array:
    series, w = jnp.zeros_like(variance), 1 / variance
    for row in reversed(_SERIES[: by_precision(variance, 7, 9)]):
        series = w * (series + (row[0] if u is None else polynomial(row, u)))
    return jnp.log(variance) / 2 + (0.5 + HALF_LOG_2PI) - series


@jax.custom_jvp
def binomial_entropy(n: Array, p: Array, logit: Array) -> Array:
    """For `n >= 1` and `0 < p <= 1/2`. The derivative is taken in `logit` alone, which is `p`'s."""
    u = p * (1 - p)
    wide = is_wide(n * u)
    narrow = _narrow_mean(lambda k, log_mass: -log_mass, jnp.where(wide, 1, n), p)
    return jnp.where(wide, wide_entropy(jnp.where(wide, n * u, 1), u), narrow)


@binomial_entropy.defjvp
def _binomial_entropy_jvp(primals: Point, tangents: Point) -> tuple[Array, Array]:
    """`H` is even in the logit `θ`, and here each term of its slope vanishes with `θ`.

    In the expansion, `du/dθ = -u tanh(θ / 2)`. In the sum, over `n - 1` trials,

        dH/dθ = -v E[ln r(k)],  r(k) = P(k + 1) / P(k) = exp(θ) (n - k) / (k + 1)

    Each `k` is taken with its mirror image `k + m = n - 1 - k`, whose mass is `exp(m θ)` times its
    own, and whose `ln r` is `2 θ - ln r(k)`.
    """
    n, p, logit = primals
    u = p * (1 - p)
    wide = is_wide(n * u)
    many, few = jnp.where(wide, n, 1 / u), jnp.where(wide, 1, n)
    _, by_series = jax.jvp(lambda u: wide_entropy(many * u, u), (u,), (u,))

    def paired(k: Array, _: Array) -> Array:
        m = few - 1 - 2 * k
        log_r = jnp.log(jnp.maximum(few - k, 1) * (p / (1 - p)) / (k + 1))
        change = expm1(jnp.maximum(m, 0) * logit)
        return jnp.where(m > 0, 2 * logit * (1 + change) - change * log_r, logit * (m == 0))

    by_sum = few * u * _narrow_mean(paired, few - 1, p)
    slope = -jnp.where(wide, by_series * jnp.tanh(logit / 2), by_sum)
    return binomial_entropy(*primals), slope * tangents[2]


def _narrow_mean(f: Callable[[Array, Array], Array], n: Array, p: Array) -> Array:
    """The mean of `f(k, ln P(k))`, with each mass made from the one before."""

    @jax.checkpoint
    def add(state: Point, k: Array) -> tuple[Point, None]:
        mass, masses, total = state
        mass *= jnp.maximum(n - (k - 1), 0) * odds / k
        value = f(k, jnp.log(jnp.where(mass > 0, mass, 1)))
        return (mass, masses + mass, total + mass * value), None

    odds, log_first = p / (1 - p), n * jnp.log1p(-p)
    first = jnp.exp(log_first)
    counts = jnp.arange(1, by_precision(p, 48, 140), dtype=p.dtype)
    start = first, first, first * f(jnp.zeros((), p.dtype), log_first)
    (_, masses, total), _ = lax.scan(add, start, counts)
    return total / masses
