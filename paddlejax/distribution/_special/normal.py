"""The tails of the standard normal distribution."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._special.exact import (
    Operand,
    by_precision,
    finite_or_zero,
    polynomial,
    product_minus,
    rounded,
)
from paddlejax.distribution._special.logs import HALF_LOG_2PI
from paddlejax.distribution._special.split import Split

_ROOT_HALF_HIGH = 11863283 / 2**24  # A float32.
_ROOT_HALF_LOW = 1.210161710447897e-08


@jax.jit
def normal_tails(z: Array, error: Operand = 0.0) -> Split:
    """`Φ(z + error)` and its complement, where `error` is what rounding took from `z`.

    The lesser is `erfc(s / √2) / 2` at `s = |z|`. It magnifies a relative error in `s` by `s²`, so
    it is corrected to first order for `error` and for the rounding of `s / √2`. Before it
    underflows, its logarithm changes to the asymptotic series (DLMF 7.12):

        ln Φ(-s) = -s² / 2 - ln(s √(2π)) + ln(1 - 1 / s² + 3 / s⁴ - 15 / s⁶ + ...)
    """
    positive = z > 0
    s = jnp.where(positive, z, -z)
    u = rounded(s * math.sqrt(0.5))
    lost = product_minus(s, jnp.asarray(_ROOT_HALF_HIGH, s.dtype), u) + s * _ROOT_HALF_LOW
    lost = s * (lost * math.sqrt(2) + jnp.where(positive, error, -error))
    tail = lax.erfc(u) / 2 * (1 - lax.stop_gradient(jnp.where(s < 40, finite_or_zero(lost), 0)))

    start, terms = by_precision(z, (8, 5), (25, 8))
    far = s > start
    out = jnp.where(far & (s < jnp.inf), s, start)
    series = [(-1) ** n * math.prod(range(1, 2 * n, 2)) for n in range(terms)]
    limit = -out / 2 * out - HALF_LOG_2PI + jnp.log(polynomial(series, (1 / out) ** 2) / out)
    log_tail = jnp.where(far, limit, jnp.log(jnp.where(far, 1, tail)))
    return Split.of_lesser(tail, jnp.where(s == jnp.inf, -s, log_tail)).flipped(positive)
