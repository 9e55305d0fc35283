"""Expectations over a standard logistic variable `v`, whose density is `s'` for the sigmoid `s`.

The integrands are analytic within π of the real line, so the trapezoidal rule converges
exponentially. Trefethen and Weideman (2014), "The exponentially convergent trapezoidal rule". That
holds for a function of `c + r v` only if `r <= 1`. A steeper one is first integrated by parts,
which exchanges the roles of the two sigmoids.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from paddlejax.distribution._special.exact import Point, by_precision, divide
from paddlejax.distribution._special.logs import expm1, expm1_gap, log_ratio
from paddlejax.distribution._special.quadrature import weighted_sums
from paddlejax.distribution._special.split import Split


def log_density(v: Array) -> Array:
    """`ln s'(v) = ln s(v) + ln s(-v)`."""
    odds = Split.from_logit(v)
    return odds.log_p + odds.log_q


def _means(f: Callable[[Array], Sequence[Array]], like: Sequence[Array], far: bool) -> Point:
    """The mean of each result of `f(v)`. If `far`, one of them may grow as fast as `exp(v)`."""
    step, reach, limit = by_precision(like[0], (0.75, 36, 86), (0.4, 80, 700))
    nodes = step * np.arange(-round(reach / step), round((limit if far else reach) / step) + 1)
    # From the smallest weights to the largest, so that the sum is not rounded at every step.
    nodes = nodes[np.argsort(-abs(nodes), kind="stable")]
    weights = step * np.exp(-abs(nodes)) / (1 + np.exp(-abs(nodes))) ** 2
    return weighted_sums(f, np.stack([nodes, weights], -1), like)


def _gentle(shift: Array, scale: Array) -> tuple[Array, Array]:
    """`c` and `r <= 1`, where `c + r v` is `(shift + v) / scale` or else `shift + scale v`."""
    wide = scale > 1
    divisor = jnp.where(wide, scale, 1)
    return divide(shift, divisor), divide(jnp.where(wide, 1, scale), divisor)


@jax.jit
def sigmoid_moments(shift: Array, scale: Array) -> tuple[Array, Array]:
    """The mean and the variance of `x = s((shift + v) / scale)`.

    By symmetry the shift is taken as negative, where `x` has its digits. Up to a scale of 1:

        E x = E s(shift + scale v),  E x² = 2 E[s(-v) s(shift + scale v)]

    Above it `x` may hardly vary, so it is measured from its median:

        s(c + r v) - s(c) = -s(c + r v) s(-c) expm1(-r v)
    """
    mirrored, wide = shift > 0, scale > 1
    c, r = _gentle(jnp.where(mirrored, -shift, shift), scale)
    above_median = Split.from_logit(c).q

    def terms(v: Array) -> list[Array]:
        x = Split.from_logit(c + r * v).p
        gap = -x * above_median * expm1(-r * v)
        return [x, gap, jnp.where(wide, gap * gap, 2 * Split.from_logit(v).q * x)]

    mean, gap, square = _means(terms, [c] * 3, far=True)
    return jnp.where(mirrored, 1 - mean, mean), square - jnp.where(wide, gap, mean) ** 2


@jax.jit
def mean_log_density(shift: Array, scale: Array) -> Array:
    """`E ln s'((shift + v) / scale)`. Below a scale of 1: `E ln s'(shift + scale v) / scale`."""
    c, r = _gentle(shift, scale)
    (mean,) = _means(lambda v: [log_density(c + r * v)], [c], far=False)
    return divide(mean, jnp.where(scale > 1, 1, scale))


@jax.jit
def logistic_kl(c: Array, n: Array, m: Array) -> Array:
    """The KL divergence from the standard logistic to the one in which `c + r v` is, `r = n / m`.

        KL = -2 - ln r - E ln s'(c + r v)

    For a close pair that cancels, and it is `E[E(δ)]`. With `e = c + (r - 1) v`:

        δ = ln(q / p) = ln r - 2 log1p(s(v) expm1(e / 2) + s(-v) expm1(-e / 2))
    """
    log_r, stretch = log_ratio(n, m, n - m), divide(n - m, m)
    close = (abs(stretch) < 0.4) & (abs(c) < 1)
    scale = divide(m, n)
    direct = -2 - log_r - mean_log_density(c * scale, scale)
    c, stretch, log_r = (jnp.where(close, x, 0) for x in (c, stretch, log_r))

    def term(v: Array) -> list[Array]:
        odds, half = Split.from_logit(v), (c + stretch * v) / 2
        growth = odds.p * expm1(half) + odds.q * expm1(-half)
        log_mean = jnp.where(
            growth > -0.5,
            jnp.log1p(jnp.maximum(growth, -0.5)),
            jnp.log(odds.p * jnp.exp(half) + odds.q * jnp.exp(-half)),
        )
        return [expm1_gap(log_r - 2 * log_mean)]

    return jnp.where(close, _means(term, [c + stretch], far=False)[0], direct)
