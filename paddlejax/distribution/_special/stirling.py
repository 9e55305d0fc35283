"""The remainders of Stirling's approximation to `ln Γ` and `ψ`.

The leading terms are the ones that cancel in a density or a divergence. The families cancel them
algebraically, and evaluate only the remainder `h`:

    ln Γ(a) = a ln a - a + h(a)
    h(a) = ln(2π / a) / 2 + δ(a)
    h(a) = h(a + 1) + (a + 1) ln(1 + 1 / a) - 1

`δ` is Binet's function, the error of Stirling's formula. Its asymptotic series (DLMF 5.11)
diverges, so for `a >= 1` it is approximated by a Chebyshev interpolant `P(1 / a)`. Every function
applies the recurrence once, so one formula serves all `a > 0`. Below, `v = 1 / (a + 1)`, `P[v, w]`
is a divided difference, and the other symbols are those of `_special`'s docstring.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._special.exact import Point, by_precision, divide, polynomial
from paddlejax.distribution._special.logs import (
    HALF_LOG_2PI,
    deviance,
    deviance_from_log,
    log1p_gap,
    log_ratio,
    ratio_deviance,
)

# P(w) = w / 12 + w³ R(w), where R interpolates at the Chebyshev points of [0, 1] (mpmath's
# `chebyfit`). The errors of P are under 3e-9 and 5e-17.
# fmt: off
_SINGLE = (
    0.0, 1 / 12, 0.0,
    -0.0027777804, 3.456634e-07, 0.0007856861, 7.459542e-05, -0.00095673423, 0.0009713833,
    -0.0004580433, 8.8681474e-05,
)
_DOUBLE = (
    0.0, 1 / 12, 0.0,
    -0.002777777777777557, -2.1381156978510753e-13, 0.000793650828276701, -2.238813258138064e-09,
    -0.0005951610792881978, -1.6278225028162782e-06, 0.0008647562431246043, -0.00022924306851017078,
    -0.00025314294550427664, -0.008952108804341557, 0.042063913174127374, -0.1024704480889464,
    0.16677340735687676, -0.1928709941847974, 0.1564568681654657, -0.07912180936623207,
    0.010039614495487991, 0.020162272396981817, -0.018610492116784352, 0.008219970057397696,
    -0.001969237367652445, 0.00020572560561963653,
)
# fmt: on


def _coefficients(a: Array) -> Sequence[float]:
    return by_precision(a, _SINGLE, _DOUBLE)


def _log1p_reciprocal(a: Array) -> Array:
    return jnp.log1p(divide(1.0, jnp.where(a == 0, 1, a)))


@jax.jit
def _shifted_slope(a: Array) -> Array:
    """`-h'(a + 1) = v / 2 + v² P'(v)`."""
    v = 1 / (a + 1)
    return v * polynomial([0.5, *(k * c for k, c in enumerate(_coefficients(a)) if k)], v)


@jax.jit
def _times_curvature(d: Array, a: Array) -> Array:
    """`d h''(a)`, which may be in range when `h''(a) = ψ'(a) - 1 / a` is not.

    h''(a) = v / a² + v² / 2 + 2 v³ P'(v) + v⁴ P''(v)
    """
    v = 1 / (a + 1)
    terms = [0.5, *(k * (k + 1) * c for k, c in enumerate(_coefficients(a)) if k)]
    return divide(divide(d * v, a), a) + d * v * (v * polynomial(terms, v))


def _divided_differences(coefficients: Sequence[float], v: Array, w: Array) -> tuple[Array, Array]:
    """A polynomial's divided differences, by repeated synthetic division (Horner's rule).

        P[v, w] = (P(w) - P(v)) / (w - v)
        P[v, v, w] = (P[v, w] - P'(v)) / (w - v)

    Nothing is divided by `w - v`, so they are accurate however close the points are.
    """
    value = first = second = jnp.zeros_like(v + w)
    for coefficient in coefficients[::-1]:
        value, first, second = value * w + coefficient, first * v + value, second * v + first
    return first, second


@jax.custom_jvp
@jax.jit
def factorial_remainder(a: Array) -> Array:
    """`S(a) = ln a! - (a ln a - a)`, which is `h(a) + ln a`, and 0 at 0.

    S(a) = a ln(1 + 1 / a) - 1 + ln(2π (a + 1)) / 2 + P(v)
    """
    step = a * _log1p_reciprocal(a) - 1
    rest = jnp.log1p(a) / 2 + HALF_LOG_2PI + polynomial(_coefficients(a), 1 / (a + 1))
    return jnp.where(a == 0, 0, step + rest)


factorial_remainder.defjvps(lambda da, out, a: da * (_log1p_reciprocal(a) - _shifted_slope(a)))


@jax.custom_jvp
@jax.jit
def digamma_remainder(a: Array) -> Array:
    """`h'(a) = ψ(a) - ln a`, as `h'(a + 1) - (1 / a - ln(1 + 1 / a))`: two negative terms."""
    return -log1p_gap(1 / a) - _shifted_slope(a)


digamma_remainder.defjvps(lambda da, out, a: da * _times_curvature(jnp.ones_like(a), a))


def digamma(a: Array) -> Array:
    """`ψ(a) = ln a + h'(a)`."""
    return jnp.log(a) + digamma_remainder(a)


@jax.custom_jvp
@jax.jit
def remainder_divergence(b: Array, a: Array, d: Array) -> Array:
    """The Bregman divergence of `h`, `B(b, a) = h(b) - h(a) - d h'(a)`, given `d = b - a`.

    That of `ln Γ` is `D(b, a) + B(b, a)`. A Bregman divergence is linear in its generator, so the
    recurrence for `h` gives it term by term. With `w = 1 / (b + 1)`:

        B(b, a) = φ(b / a) - φ(v / w) / 2 - D(b, a v / w) + d² v² w (P[v, w] + v P[v, v, w])

    Each term is of order `d²`, so a close pair keeps its digits.
    """
    v, w = 1 / (a + 1), 1 / (b + 1)
    first, second = _divided_differences(_coefficients(a), v, w)
    # For a tiny `a` and a huge `b`, d v overflows no sooner than the answer does.
    growth = d * v
    return (
        ratio_deviance(b, a, d)
        - ratio_deviance(b + 1, a + 1, d) / 2
        - deviance(b, a * v * (b + 1), -growth)
        + growth * (growth * w) * (first + v * second)
    )


@jax.jit
def _slope_difference(b: Array, a: Array, d: Array) -> Array:
    """`∂B/∂b = h'(b) - h'(a)`, given `d = b - a`. With `w = 1 / (b + 1)`:

    h'(b) - h'(a) = d v w Q[v, w] + d v / (a b) - φ(a v / (b w)),  Q(v) = v / 2 + v² P'(v)
    """
    v, w = 1 / (a + 1), 1 / (b + 1)
    growth = d * v
    slope = [0.0, 0.5, *(power * c for power, c in enumerate(_coefficients(a)) if power)]
    shifted = growth * w * _divided_differences(slope, v, w)[0]
    gap = deviance_from_log(1.0, divide(-growth, b), log_ratio(a * v * (b + 1), b, -growth))
    return shifted + divide(divide(growth, jnp.maximum(a, b)), jnp.minimum(a, b)) - gap


remainder_divergence.defjvps(
    lambda db, out, b, a, d: db * _slope_difference(b, a, d),
    lambda da, out, b, a, d: da * -_times_curvature(d, a),
    None,
)


def central_difference(top: Point, rest: Point) -> tuple[Point, Point, Array]:
    """The points and the step of a central difference for `B(top + rest) - B(top)`.

    Each point is the `(b, a, d)` of `remainder_divergence`. If `rest` is tiny beside `top`, the two
    values cancel. The step is then lengthened about the same midpoint, to a relative size of
    `2 eps^(1/3)`, which balances a central difference's truncation and rounding errors:

        B(top + rest) - B(top) ≈ (B(end) - B(start)) / length
        start, end = top + (1 ∓ length) rest / 2

    Otherwise `length` is 1, and the equation is exact.

    Returns:
        `start`, `end` and `length`.
    """
    shortest = 2 * float(jnp.finfo(top[0].dtype).eps) ** (1 / 3)
    share = jnp.maximum(rest[0] / top[0], rest[1] / top[1])
    length = lax.stop_gradient(shortest / jnp.clip(share, 1e-30, shortest))
    start, end = (
        tuple(x + t * dx for x, dx in zip(top, rest, strict=True))
        for t in [(1 - length) / 2, (1 + length) / 2]
    )
    return start, end, length


@jax.jit
def log_rising(a: Array, n: Array) -> Array:
    """The log of the rising factorial (Pochhammer's symbol), `ln Γ(a + n) - ln Γ(a)`.

    With `w = 1 / (a + n + 1)`, each of these terms vanishes with `n`, and so does the error:

        (a + 1/2) ln(1 + n v) + n (ln(a + n + 1) - 1) - n v w P[v, w] - ln(1 + n / a)
    """
    v, w = 1 / (a + 1), 1 / (a + n + 1)
    change = -n * w * v * _divided_differences(_coefficients(a), v, w)[0]
    shifted = (a + 0.5) * jnp.log1p(n * v) + n * (jnp.log1p(a + n) - 1) + change
    return shifted - log_ratio(a + n, a, n)


def log_half_step(a: Array) -> Array:
    """`R(a) = ln Γ(a + 1/2) - ln Γ(a) - ln(a) / 2`, the log of Wallis's ratio less its asymptote.

    It tends to `-1 / (8 a)`. With `w = 1 / (a + 3/2)`, it is a sum of negative terms:

        R(a) = -v w P[v, w] / 2 - (a + 1) φ(1 + v / 2) - ln(1 + v / (4 a)) / 2
    """
    v, w = 1 / (a + 1), 1 / (a + 1.5)
    change = -w * v / 2 * _divided_differences(_coefficients(a), v, w)[0]
    return change - (a + 1) * log1p_gap(v / 2) - jnp.log1p(divide(v / 4, a)) / 2


def binet_from_one(a: Array) -> Array:
    """`δ(a) = P(1 / a)`, for `a >= 1` only. It takes no logarithm."""
    return polynomial(_coefficients(a), 1 / a)


def binet(a: Array) -> Array:
    """`δ(a) = S(a) - ln(2π a) / 2`."""
    small = jnp.where(a < 1, a, 1)
    direct = factorial_remainder(small) - jnp.log(small) / 2 - HALF_LOG_2PI
    return jnp.where(a < 1, direct, binet_from_one(jnp.where(a < 1, 1, a)))


def binet_slope(a: Array) -> Array:
    """`δ'(a) = h'(a) + 1 / (2 a)`, which from 1 on is `-P'(1 / a) / a²`."""
    w, small = 1 / jnp.where(a < 1, 1, a), jnp.where(a < 1, a, 1)
    slope = polynomial([k * c for k, c in enumerate(_coefficients(a)) if k], w)
    return jnp.where(a < 1, digamma_remainder(small) + divide(0.5, small), -w * w * slope)


def _negentropy_coefficients(a: Array) -> list[float]:
    """Those of `R` in `w = 1 / a`, from `J = w / 2 - P(w) - (w - w²) P'(w)`."""
    c = [*_coefficients(a), 0.0]
    return [0.0, 0.0, *((k - 1) * c[k - 1] - (k + 1) * c[k] for k in range(2, len(c)))]


def negentropy_remainder(a: Array) -> Array:
    """`R(a) = J(a) - 1 / (3 a)`, which tends to `1 / (12 a²)`.

    The negentropy `J(a)` is the entropy of a normal of variance `a`, less that of `Gamma(a, 1)`.
    """
    w, small = 1 / jnp.where(a < 1, 1, a), jnp.where(a < 1, a, 1)
    entropy = factorial_remainder(small) + (1 - small) * digamma_remainder(small)
    direct = jnp.log(small) / 2 + (0.5 + HALF_LOG_2PI) - entropy - divide(1 / 3, small)
    return jnp.where(a < 1, direct, polynomial(_negentropy_coefficients(a), w))


def beta_to_gamma(a: Array, b: Array) -> Array:
    """`KL(Beta(a, b) || Gamma(a, A))` for `A = a + b`. Each term vanishes with `a`:

    KL = φ(b / A) / 2 + a (1/3 + R[1 / b, 1 / A]) / (b A) + a δ'(A)          if b >= 1
    KL = ln(A / b) - B(b, A) + a h'(A) + (1 - b) (h'(A) - h'(b))             otherwise
    """
    large, small = jnp.where(b < 1, 1, b), jnp.where(b < 1, b, 1)
    total = a + large
    slope = _divided_differences(_negentropy_coefficients(a), 1 / large, 1 / total)[0]
    negentropies = divide(divide(a, total), large) * (1 / 3 + slope)
    first = ratio_deviance(large, total, -a) / 2 + negentropies + a * binet_slope(total)
    total = a + small
    second = log_ratio(total, small, a) - remainder_divergence(small, total, -a)
    second += a * digamma_remainder(total) - (1 - small) * _slope_difference(small, total, -a)
    return jnp.where(b < 1, second, first)
