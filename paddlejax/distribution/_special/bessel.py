"""The modified Bessel function `I₀`, as the log-normaliser of the von Mises distribution.

One formula serves every `κ >= 0`, with a polynomial `P` on `[-1, 1]`:

    L(κ) = ln I₀(κ) - κ = P(u) - ln(1 + κ / 4) / 2,  u = (κ - 4) / (κ + 4) = 1 - 8 v

Its derivatives are those of `P`, so `1 - I₁ / I₀ = -L'` keeps its digits at a large `κ`, where the
quotient of the two functions would leave none.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._special.exact import by_precision, polynomial
from paddlejax.distribution._special.logs import ratio_deviance
from paddlejax.distribution._special.stirling import _divided_differences

# P interpolates at the Chebyshev points (mpmath's `chebyfit`). The relative errors of L'' are under
# 7e-6 and 1e-10, and greatest at the ends.
# fmt: off
_SINGLE = (
    -1.2284536, -0.5918191, 0.38851836, -0.34551126, 0.22906648, 0.07956274, -0.3748687, 0.21745005,
    0.27097985, -0.3137024, -0.11678383, 0.16639167, 0.043983363, 0.12383842, -0.058422174,
    -0.37990192, 0.08578466, 0.45765454, -0.07470353, -0.3484543, 0.03869872, 0.17264509,
    -0.011280024, -0.05104281, 0.0014375694, 0.006846445,
)
_DOUBLE = (
    -1.228453614204568, -0.5918191118035955, 0.3885184079789197, -0.3455112534243745,
    0.22906415034406305, 0.07956158094171985, -0.3748160353280592, 0.21747955956719467,
    0.2703518783671963, -0.3141115612411601, -0.11229068105225795, 0.1698758970739193,
    0.023323323018935926, 0.1043867065695716, 0.004399222825116804, -0.3061924410176527,
    -0.038692774732236625, 0.2655706687326949, 0.06712462763282546, -0.006531670480259731,
    0.02792273304074082, -0.23283746343968195, -0.3799357251649116, 0.26472126694752873,
    1.2633539308072266, -0.16537029688141847, -3.447057717339588, -0.11300208182645383,
    7.88532467707544, 1.307726353460472, -14.198565055401229, -4.244251026149339, 19.60975298968917,
    8.211368245842529, -20.645479172338106, -10.760494324699929, 16.47483328114862,
    10.013503175438213, -9.824423054419931, -6.693427953330195, 4.252596523806054,
    3.165050416547823, -1.264703550994345, -1.010175639019421, 0.2314944949840145,
    0.1959249107323633, -0.019685716625398468, -0.017486815422858043,
)
# fmt: on


def _coefficients(kappa: Array) -> Sequence[float]:
    return by_precision(kappa, _SINGLE, _DOUBLE)


@jax.custom_jvp
@jax.jit
def log_scaled_i0(kappa: Array) -> Array:
    """`L(κ) = ln I₀(κ) - κ`."""
    return polynomial(_coefficients(kappa), 1 - 8 / (kappa + 4)) - jnp.log(1 + kappa / 4) / 2


@jax.custom_jvp
@jax.jit
def circular_variance(kappa: Array) -> Array:
    """`V(κ) = 1 - I₁(κ) / I₀(κ) = v / 2 - 8 v² P'(u)`, the mean of `1 - cos θ`."""
    v = 1 / (kappa + 4)
    slope = [power * c for power, c in enumerate(_coefficients(kappa))][1:]
    return v * (0.5 - 8 * v * polynomial(slope, 1 - 8 * v))


@jax.jit
def _cosine_variance(kappa: Array, factor: Array) -> Array:
    """`factor L''(κ)`, where `L'' = v² / 2 - 16 v³ P'(u) + 64 v⁴ P''(u)` may underflow."""
    v = 1 / (kappa + 4)
    first, second = _divided_differences(_coefficients(kappa), 1 - 8 * v, 1 - 8 * v)
    return factor * v * (v * (0.5 - 16 * v * (first - 8 * v * second)))


@jax.custom_jvp
def circular_entropy(kappa: Array) -> Array:
    """The von Mises entropy, `ln(2π) + L(κ) + κ V(κ)`."""
    return math.log(2 * math.pi) + log_scaled_i0(kappa) + kappa * circular_variance(kappa)


log_scaled_i0.defjvps(lambda dk, out, kappa: dk * -circular_variance(kappa))
circular_variance.defjvps(lambda dk, out, kappa: dk * -_cosine_variance(kappa, 1.0))
circular_entropy.defjvps(lambda dk, out, kappa: dk * -_cosine_variance(kappa, kappa))


def mean_cosine(kappa: Array) -> Array:
    """`I₁(κ) / I₀(κ)`, by the two power series (DLMF 10.25) below 1, and else as `1 - V(κ)`."""
    small = kappa < 1
    half, terms = jnp.where(small, kappa, 0) / 2, range(by_precision(kappa, 5, 10))
    i0, i1 = (
        polynomial([1 / (math.factorial(k) * math.factorial(k + order)) for k in terms], half**2)
        for order in (0, 1)
    )
    return jnp.where(small, half * i1 / i0, 1 - circular_variance(kappa))


@jax.custom_jvp
@jax.jit
def bessel_divergence(b: Array, a: Array) -> Array:
    """The Bregman divergence of `ln I₀`, which is that of `L`.

    With `d = b - a`, `v` and `u` at `a`, and `v₂` and `u₂` at `b`, each term is of order `d²`:

        L(b) - L(a) - d L'(a) = φ(v / v₂) / 2 + 8 d² v² v₂ (8 v₂ P[u, u, u₂] - P'(u))

    `P[u, u, u₂]` is a divided difference, and `P'(u) = P[u, u₂] - (u₂ - u) P[u, u, u₂]`.
    """
    v, w, d = 1 / (a + 4), 1 / (b + 4), b - a
    first, second = _divided_differences(_coefficients(a), 1 - 8 * v, 1 - 8 * w)
    growth = d * v
    rest = 8 * growth * (growth * w) * (8 * v * second - first)
    return ratio_deviance(b + 4, a + 4, d) / 2 + rest


@jax.jit
def _slope_difference(b: Array, a: Array) -> Array:
    """`V(a) - V(b)`. In `u`, `V` is the polynomial `(1 - u) / 16 - (1 - u)² P'(u) / 8`."""
    slope = [0, 0, *(power * c for power, c in enumerate(_coefficients(a)) if power), 0, 0]
    terms = [(2 * slope[k + 1] - slope[k + 2] - slope[k]) / 8 for k in range(len(slope) - 2)]
    v, w = 1 / (a + 4), 1 / (b + 4)
    first, _ = _divided_differences(terms, 1 - 8 * v, 1 - 8 * w)
    return (b - a) * v * w * (0.5 - 8 * first)


bessel_divergence.defjvps(
    lambda db, out, b, a: db * _slope_difference(b, a),
    lambda da, out, b, a: da * _cosine_variance(a, a - b),
)
