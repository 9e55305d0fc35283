"""KL divergences to a normal.

The normals are an exponential family, so the Pythagorean identity splits the divergence at `n`, the
one with the mean and variance of `p`:

    KL(p || q) = J(p) + KL(n || q),  J(p) = H(n) - H(p)

The negentropy `J` is never negative, and depends on the shape of `p` alone.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from paddlejax.distribution._families.beta import Beta
from paddlejax.distribution._families.continuous_bernoulli import ContinuousBernoulli
from paddlejax.distribution._families.exponential import Exponential
from paddlejax.distribution._families.gamma import Gamma
from paddlejax.distribution._families.gumbel import Gumbel
from paddlejax.distribution._families.laplace import Laplace
from paddlejax.distribution._families.normal import Normal, normal_kl
from paddlejax.distribution._families.uniform import Uniform
from paddlejax.distribution._family import cross_kl
from paddlejax.distribution._special.compensated import compensated
from paddlejax.distribution._special.exact import Operand, divide, product_minus, two_sum
from paddlejax.distribution._special.logs import HALF_LOG_2PI, log1p_gap
from paddlejax.distribution._special.masses import beta_excess
from paddlejax.distribution._special.stirling import binet_slope, negentropy_remainder

NORMAL_ENTROPY = 0.5 + HALF_LOG_2PI


def _from_matched(gap: Array, stddev: Array, q: Normal, error: Operand = 0.0) -> Array:
    """`KL(n || q)`, given the difference of the means, and what rounding took from `stddev`."""
    return normal_kl(gap, stddev, q.scale, (stddev - q.scale) + error)


def _times_minus(x: Array, constant: float, y: Array) -> Array:
    """`constant x - y`. Near the best `q`, the gradient is in proportion to such a difference."""
    high = np.asarray(constant, x.dtype)
    return product_minus(x, high, y) + x * (constant - float(high))


@cross_kl(Uniform, Normal)
def _uniform(p: Uniform, q: Normal) -> Array:
    middle, error = two_sum(p.low / 2, p.high / 2)
    radius, dropped = two_sum(p.high / 2, -p.low / 2)
    stretch = _times_minus(radius, 3**-0.5, q.scale) + dropped * 3**-0.5
    matched = normal_kl((middle - q.loc) + error, p.stddev, q.scale, stretch)
    return matched + (NORMAL_ENTROPY - math.log(12) / 2)


@cross_kl(Laplace, Normal)
def _laplace(p: Laplace, q: Normal) -> Array:
    stretch = _times_minus(p.scale, math.sqrt(2), q.scale)
    return normal_kl(p.loc - q.loc, p.stddev, q.scale, stretch) + (math.log(math.pi) - 1) / 2


@cross_kl(Gumbel, Normal)
def _gumbel(p: Gumbel, q: Normal) -> Array:
    offset, dropped = two_sum(q.loc, -p.loc)
    gap, spread = _times_minus(p.scale, np.euler_gamma, offset) - dropped, math.pi / math.sqrt(6)
    matched = normal_kl(gap, p.stddev, q.scale, _times_minus(p.scale, spread, q.scale))
    return matched + (NORMAL_ENTROPY + math.log(spread) - 1 - np.euler_gamma)


@cross_kl(Exponential, Normal)
def _exponential(p: Exponential, q: Normal) -> Array:
    gap, stretch = (mean_less(jnp.ones_like(x), p.rate, x) for x in (q.loc, q.scale))
    return normal_kl(gap, p.mean, q.scale, stretch) + (NORMAL_ENTROPY - 1)


@cross_kl(ContinuousBernoulli, Normal)
def _continuous_bernoulli(p: ContinuousBernoulli, q: Normal) -> Array:
    negentropy = NORMAL_ENTROPY + jnp.log(p.stddev) - p.entropy()
    return _from_matched(p.mean - q.loc, p.stddev, q) + negentropy


@cross_kl(Gamma, Normal)
def _gamma(p: Gamma, q: Normal) -> Array:
    """A large concentration leaves so small a `J` that the moments' rounding would show."""
    stddev, error = compensated(lambda: p.stddev)
    matched = _from_matched(mean_less(p.concentration, p.rate, q.loc), stddev, q, error)
    return matched + gamma_negentropy(p.concentration)


@cross_kl(Beta, Normal)
def _beta(p: Beta, q: Normal) -> Array:
    a, b, total = p.alpha, p.beta, p.alpha + p.beta
    upper = (a > b) & (q.loc > 0.5)
    near = jnp.where(upper, b, a), jnp.where(upper, a, b), jnp.where(upper, 1 - q.loc, q.loc)
    gap = divide(beta_excess(*near), jnp.where(upper, total, -total))
    stddev, error = compensated(lambda: p.stddev)
    return _from_matched(gap, stddev, q, error) + beta_negentropy(a, b)


def beta_negentropy(a: Array, b: Array) -> Array:
    """With `A = a + b`, and `R` the `negentropy_remainder`:

    J = (a - b)² / (3 a b A) + R(a) + R(b) - R(A) + δ'(A) + φ(1 + 1 / A) / 2
    """
    total = a + b
    skew = divide(a - b, total) * divide(divide(a - b, jnp.maximum(a, b)), jnp.minimum(a, b)) / 3
    first, second, whole = negentropy_remainder(jnp.stack([a, b, total]))
    return skew + (first + second - whole) + binet_slope(total) + log1p_gap(divide(1.0, total)) / 2


def gamma_negentropy(a: Array) -> Array:
    return divide(1 / 3, a) + negentropy_remainder(a)


def mean_less(a: Array, rate: Array, x: Array) -> Array:
    """`a / rate - x`, without cancellation."""
    mean = divide(a, rate)
    error = divide(product_minus(mean, rate, a), rate)
    return (mean - x) - lax.stop_gradient(error)
