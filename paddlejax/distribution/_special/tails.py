"""The regularised incomplete gamma and beta functions, with both tails to relative precision.

Near 0 a power series gives the lower tail. Elsewhere, in place of the usual continued fraction, the
defining integral is taken in `ln x`, or in `logit x`. There the integrand is log-concave and decays
at a single scale, so Gauss-Legendre quadrature gives the tail that leads away from the mode.
Neither method needs more terms as the parameters grow, so every loop has a fixed length.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._special.exact import (
    Operand,
    by_precision,
    divide,
    finite_or_zero,
    gauss_legendre,
)
from paddlejax.distribution._special.logs import (
    deviance,
    exp_series,
    expm1,
    expm1_gap,
    log1p_gap,
    log_ratio,
)
from paddlejax.distribution._special.masses import beta_excess
from paddlejax.distribution._special.split import Split, choose
from paddlejax.distribution._special.stirling import (
    digamma_remainder,
    factorial_remainder,
    log_rising,
)

# Terms of each series, in float32 and in float64.
_GAMMA_TERMS, _BETA_TERMS = (11, 19), (22, 50)


@jax.jit
def gamma_tails(a: Array, x: Array, log_x: Array, excess: Array) -> Split:
    """The regularised incomplete gamma functions `P(a, x)` and `Q(a, x)`, given `ln x`, `x - a`.

    For `x <= 1`, by the power series (DLMF 8.7):

        P = x^a / Γ(a + 1) (1 + a Σ (-x)^n / (n! (a + n))),  n = 1, 2, ...

    Otherwise, by substituting `u = x exp(t)` in `∫ u^(a - 1) exp(-u) du / Γ(a)`:

        x^a exp(-x) / Γ(a) ∫ exp(-(x - a) t - x (exp(t) - 1 - t)) dt

    Over `t > 0` that is `Q`, which is taken if `x >= a`. Over `t < 0` it is `P`.
    """
    a, x, log_x, excess = jnp.broadcast_arrays(a, x, log_x, excess)
    small = x <= 1
    log_factor = -log_rising(jnp.ones_like(a), a)
    series = _series(a, log_x, log_factor, jnp.zeros_like(x), jnp.where(small, x, 0), _GAMMA_TERMS)

    largest = jnp.finfo(x.dtype).max
    a, x = jnp.where(small, 2, a), jnp.where(small, 2, jnp.minimum(x, largest))
    excess = jnp.where(small, 0, jnp.minimum(excess, largest))
    log_density = jnp.log(a) - factorial_remainder(a) - deviance(a, x, excess)
    return choose(small, series, _integral(log_density, excess, x, lambda t: x * expm1_gap(t)))


@jax.jit
def gamma_implicit_gradient(a: Array, x: Array, log_x: Array) -> Array:
    """The implicit reparameterisation gradient of `ln x`, for a draw `x` from `Gamma(a, 1)`.

    Holding the cdf `P(a, x)` fixed, with `p` the density:

        ∂ ln x / ∂a = -(∂P/∂a) / (x p(x))

    The series and the integral of `gamma_tails` are differentiated in `a`, which puts the score
    `ln x + t - ψ(a)` under the integral. The factor `x p(x)` cancels, so nothing underflows.
    Figurnov, Mohamed and Mnih (2018), "Implicit reparameterization gradients".
    """
    small = x <= 1
    remainder = digamma_remainder(jnp.where(small, a + 1, a))
    near, score = jnp.where(small, x, 0), log_x - jnp.log1p(a) - remainder
    inverse = divide(1.0, a)

    def add_term(state: tuple[Array, Array], n: Array) -> tuple[tuple[Array, Array], None]:
        term, reciprocal = state[0] * near * n[1], 1 / (a + n[0])
        return (term, state[1] - term * reciprocal * (score + n[0] * reciprocal * inverse)), None

    # Unrolled by `scan`, a loop is traced only once.
    steps = jnp.array([(n, -1 / n) for n in range(1, by_precision(x, *_GAMMA_TERMS) + 1)], x.dtype)
    (_, series), _ = lax.scan(
        add_term, (jnp.ones_like(score), -score * inverse), steps, unroll=True
    )

    a, x = jnp.where(small, 2, a), jnp.where(small, 2, x)
    centred = log_ratio(x, a, x - a) - remainder
    end, fall = _truncation(x - a, x, lambda t: x * _finite_expm1_gap(t), unroll=True)

    def add(total: Array, rule: Array) -> tuple[Array, None]:
        t = end * rule[0]
        return total + rule[1] * (centred + t) * jnp.exp(-fall(t)), None

    rule = jnp.asarray(gauss_legendre(by_precision(x, 12, 48)), x.dtype)
    integral, _ = lax.scan(add, jnp.zeros_like(centred), rule, unroll=True)
    return jnp.where(small, series * jnp.exp(near), integral * end)


def _finite_expm1_gap(t: Array) -> Array:
    """`expm1_gap` for a moderate `t`, in a third of the operations."""
    return lax.select(abs(t) < 0.5, exp_series(t), jnp.exp(t) - 1 - t)


@jax.jit
def beta_tails(a: Array, b: Array, point: Split, error: Operand = 0.0) -> Split:
    """The regularised incomplete beta function `I_x(a, b)` and its complement, at `x = point.p`.

    The symmetry `I_x(a, b) = 1 - I_(1 - x)(b, a)` makes `x <= 1/2`. For `b x <= 1`, by the
    hypergeometric series (DLMF 8.17), with `(1 - b)_n` a rising factorial:

        I = x^a / (a Beta(a, b)) (1 + a Σ (1 - b)_n x^n / (n! (a + n))),  n = 1, 2, ...

    Otherwise, by substituting `logit u = logit x + t` in the defining integral over `u`:

        x^a (1 - x)^b / Beta(a, b) ∫ exp(a t - (a + b) ln(1 + x (exp(t) - 1))) dt

    Over `t < 0` that is `I`, and over `t > 0` its complement. `error` is what rounding took from
    the lesser of `x` and `1 - x`.
    """
    mirrored = point.p > 0.5
    a, b = jnp.where(mirrored, b, a), jnp.where(mirrored, a, b)
    point = point.flipped(mirrored)
    a, b, x, log_x = jnp.broadcast_arrays(a, b, point.p, point.log_p)
    small = b * x <= 1
    lesser, greater = jnp.where(a < b, a, b), jnp.where(a < b, b, a)
    log_choices = log_rising(greater + 1, lesser) - log_rising(jnp.ones_like(a), lesser)
    log_factor = log_choices - log_ratio(a + b, b, a)
    near_x = jnp.where(small, x, 0)
    series = _series(a, log_x, log_factor, near_x, b * near_x, _BETA_TERMS)

    a, b, x = jnp.where(small, 4, a), jnp.where(small, 4, b), jnp.where(small, 0.5, x)
    total, excess = a + b, beta_excess(a, b, x) + (a + b) * error
    remainders = factorial_remainder(total) - factorial_remainder(a) - factorial_remainder(b)
    deviances = deviance(a, total * x, excess) + deviance(b, total * (1 - x), -excess)
    log_density = remainders + jnp.log(a) - log_ratio(total, b, a) - deviances

    def bend(t: Array) -> Array:
        return total * x * expm1_gap(t) - total * log1p_gap(x * expm1(t))

    integral = _integral(log_density, excess, total * x * (1 - x), bend)
    return choose(small, series, integral).flipped(mirrored)


def _series(
    a: Array, log_x: Array, log_factor: Array, x: Array, bx: Array, terms: tuple[int, int]
) -> Split:
    """`factor x^a (1 + a Σ (1 - b)_n x^n / (n! (a + n)))`. Gamma's is the limit of large `b`."""

    def add(state: tuple[Array, Array], n: Array) -> tuple[tuple[Array, Array], None]:
        term = state[0] * (x - bx / n)
        return (term, state[1] + term * (a / (a + n))), None

    start = jnp.ones_like(a), jnp.zeros_like(a)
    (_, total), _ = lax.scan(add, start, jnp.arange(1, by_precision(a, *terms) + 1, dtype=a.dtype))
    log_tail = a * finite_or_zero(log_x) + log_factor + jnp.log1p(total)
    at_zero = log_x == -jnp.inf
    # At 0 the tail is 0, and its slope in x is b if a is 1.
    linear = jnp.where(a == 1, bx, 0)
    edge = Split(linear, 1 - linear, log_x, -linear)
    return choose(at_zero, edge, Split.from_log(jnp.where(at_zero, -1, jnp.minimum(log_tail, 0))))


def _integral(
    log_density: Array, slope: Array, curvature: Array, bend: Callable[[Array], Array]
) -> Split:
    """The masses below and above 0 of the density `exp(log_density - slope t - bend(t))`.

    `bend` is convex, and at 0 it has the value 0, the slope 0 and the second derivative
    `curvature`. A Gauss-Legendre rule integrates the side on which the density only decreases.
    """
    end, fall = _truncation(slope, curvature, bend)

    @jax.checkpoint
    def add(total: Array, rule: Array) -> tuple[Array, None]:
        return total + rule[1] * jnp.exp(-fall(end * rule[0])), None

    rule = jnp.asarray(gauss_legendre(by_precision(slope, 18, 48)), slope.dtype)
    total, _ = lax.scan(add, jnp.zeros_like(slope), rule)
    return Split.from_log(log_density + jnp.log(total * abs(end))).flipped(end > 0)


def _truncation(
    slope: Array, curvature: Array, bend: Callable[[Array], Array], unroll: bool = False
) -> tuple[Array, Callable[[Array], Array]]:
    """Where to truncate `_integral`, and the function `fall(t) = slope t + bend(t)`.

    It solves `fall(t) = -ln(eps)`, starting from the root of the quadratic (Laplace) approximation
    and taking two steps of Newton's method.
    """
    depth = -math.log(jnp.finfo(slope.dtype).eps)
    # Where the slope is steeper than this, the density is 0 anyway.
    steepest = float(jnp.finfo(slope.dtype).max) ** 0.75
    slope = jnp.clip(slope, -steepest, steepest)

    def fall(t: Array) -> Array:
        return slope * t + bend(t)

    def refine(end: Array, _: None) -> tuple[Array, None]:
        """Newton's step towards `fall(end) = depth`, on logarithmic axes."""
        value, growth = lax.stop_gradient(jax.jvp(fall, (end,), (end,)))
        return end * jnp.exp(jnp.log(depth / value) * (value / growth)), None

    steepness = abs(slope) + jnp.hypot(slope, jnp.sqrt(curvature) * math.sqrt(2 * depth))
    parabolic = lax.stop_gradient(jnp.where(slope >= 0, 2 * depth, -2 * depth) / steepness)
    return lax.stop_gradient(lax.scan(refine, parabolic, length=2, unroll=unroll)[0]), fall
