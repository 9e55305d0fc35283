"""The finite KL divergences between families that are neither from a uniform nor to a normal."""

import math

import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._cross_kl.to_normal import (
    NORMAL_ENTROPY,
    beta_negentropy,
    gamma_negentropy,
    mean_less,
)
from paddlejax.distribution._families.bernoulli import Bernoulli
from paddlejax.distribution._families.beta import Beta, beta_kl
from paddlejax.distribution._families.continuous_bernoulli import ContinuousBernoulli
from paddlejax.distribution._families.exponential import Exponential
from paddlejax.distribution._families.gamma import Gamma, gamma_kl
from paddlejax.distribution._families.gumbel import Gumbel
from paddlejax.distribution._families.laplace import Laplace
from paddlejax.distribution._families.normal import Normal, normal_kl
from paddlejax.distribution._families.poisson import Poisson
from paddlejax.distribution._families.uniform import Uniform, uniform_kl
from paddlejax.distribution._family import cross_kl
from paddlejax.distribution._special.compensated import compensated
from paddlejax.distribution._special.exact import Operand, divide, not_negative, two_sum
from paddlejax.distribution._special.exprel import centred_log_exprel
from paddlejax.distribution._special.logs import (
    deviance,
    expm1,
    expm1_gap,
    log1p_gap,
    log_minus,
    log_ratio,
    ratio_deviance,
)
from paddlejax.distribution._special.split import sigmoid_error
from paddlejax.distribution._special.stirling import (
    beta_to_gamma,
    binet,
    binet_slope,
    digamma_remainder,
)


def _concentration(p: Gamma | Exponential) -> Array:
    return p.concentration if isinstance(p, Gamma) else jnp.ones_like(p.rate)


@cross_kl(Exponential, Gamma)
@cross_kl(Gamma, Exponential)
def _gammas(p: Gamma | Exponential, q: Gamma | Exponential) -> Array:
    return gamma_kl(_concentration(p), p.rate, _concentration(q), q.rate)


@cross_kl(Exponential, Gumbel)
@cross_kl(Gamma, Gumbel)
def _gamma_to_gumbel(p: Gamma | Exponential, q: Gumbel) -> Array:
    """With `s = 1 / (rate scale)`, and `J` the negentropy of `p`:

    KL = J + 1 - ln(2πe a s²) / 2 + a φ(1 + s) + E(loc / scale - a ln(1 + s))
    """
    a, unit = _concentration(p), divide(1.0, p.rate)
    s, stddev = divide(unit, q.scale), jnp.sqrt(a) * unit
    spread = a * log1p_gap(s)
    centred = spread - divide(mean_less(a, p.rate, q.loc), q.scale)
    shift = jnp.where(s < 1, centred, divide(q.loc, q.scale) - a * jnp.log1p(s))
    shape = (
        gamma_negentropy(a) + (1 - NORMAL_ENTROPY) - log_ratio(stddev, q.scale, stddev - q.scale)
    )
    return jnp.where(s == jnp.inf, jnp.inf, shape + spread + expm1_gap(shift))


@cross_kl(Normal, Gumbel)
def _normal_to_gumbel(p: Normal, q: Gumbel) -> Array:
    """With `r = p.scale / q.scale` and `z = (p.loc - q.loc) / q.scale`:

    KL = 1 - ln(2π) / 2 + ((r² - 1) / 2 - ln r) + E(r² / 2 - z)
    """
    r = divide(p.scale, q.scale)
    spread = normal_kl(jnp.zeros_like(r), p.scale, q.scale, p.scale - q.scale)
    return (1.5 - NORMAL_ENTROPY) + spread + expm1_gap(r / 2 * r - q._standardized(p.loc))


@cross_kl(Normal, Laplace)
def _normal_to_laplace(p: Normal, q: Laplace) -> Array:
    """With `d = p.loc - q.loc`, `t = d / p.scale`, and `k = √(2 / π) p.scale / q.scale`:

    KL = 1/2 + ln(2 / π) + φ(k) + d erf(t / √2) / q.scale + k expm1(-t² / 2)
    """
    gap, deviation = p.loc - q.loc, math.sqrt(2 / math.pi) * p.scale
    remote = abs(gap) > 40 * p.scale
    t = jnp.where(remote, 40 * jnp.sign(gap), divide(jnp.where(remote, 0, gap), p.scale))
    shift = divide(gap * lax.erf(t * math.sqrt(0.5)) + deviation * expm1(-t / 2 * t), q.scale)
    spread = ratio_deviance(deviation, q.scale, deviation - q.scale)
    return (0.5 + math.log(2 / math.pi)) + spread + shift


@cross_kl(Bernoulli, Poisson)
def _bernoulli_to_poisson(p: Bernoulli, q: Poisson) -> Array:
    """`-H(p) + rate - p ln(rate) = D(p, rate) + D(1 - p, 1)`."""
    odds = p._odds
    excess = q.rate - odds.p
    if p._logits is not None:
        excess -= jnp.where(odds.p < 0.5, sigmoid_error(p._logits, odds.p), 0)
    kl = deviance(odds.p, q.rate, excess) + deviance(odds.q, jnp.ones_like(odds.q), odds.p)
    return jnp.where((q.rate == 0) & (odds.log_p > -jnp.inf), jnp.inf, kl)


@cross_kl(Beta, Exponential)
def _beta_to_exponential(p: Beta, q: Exponential) -> Array:
    return _through_gamma(p.alpha, p.beta, _concentration(q), q.rate)


@cross_kl(Beta, Gamma)
def _beta_to_gamma(p: Beta, q: Gamma) -> Array:
    """Measured from whichever limit of the beta is the nearer, the gamma or the normal."""
    a, b, c = p.alpha, p.beta, q.concentration
    skewed = b > a * jnp.sqrt(jnp.maximum(a, 1))
    return jnp.where(skewed, _through_gamma(a, b, c, q.rate), _through_normal(a, b, c, q.rate))


def _through_normal(a: Array, b: Array, c: Array, rate: Array) -> Array:
    """With `A = a + b`, the mean `m`, the variance `v m²`, and `d = δ'(A) - δ'(a)`:

    KL = J + δ(c) + D(c, rate m) + φ(c v) / 2 + c (v / (2 A) + d) - (b / (2 a A) + d)
    """
    total = a + b

    def moments() -> tuple[Array, Array, Array, Array]:
        matched, ratio = rate * divide(a, a + b), c * divide(divide(b, a), a + b + 1)
        return matched, matched - c, ratio, ratio - 1

    matched, excess, ratio, stretch = compensated(moments)[0]
    near = deviance(c, matched, excess) + ratio_deviance(ratio, jnp.ones_like(c), stretch) / 2
    slopes = binet_slope(total) - binet_slope(a)
    rest = divide(ratio, 2 * total) + (c - 1) * slopes - divide(divide(b, total), 2 * a)
    return not_negative(beta_negentropy(a, b) + binet(c) + near + rest)


def _through_gamma(a: Array, b: Array, c: Array, rate: Array, drift: Operand = 0.0) -> Array:
    """From `Beta(a, b)` to `Gamma(c, rate (1 + drift))`, by way of `g = Gamma(a, a + b)`.

    `g` has the beta's mean, and is its limit as `b` grows. Their means of `ln x` differ by `h'`:

        KL(p || q) = KL(p || g) + KL(g || q) + (c - a) h'(a + b)
    """
    total, error = two_sum(a, b)
    onward = gamma_kl(a, total, c, rate, drift - lax.stop_gradient(error / total))
    return not_negative(beta_to_gamma(a, b) + onward + (c - a) * digamma_remainder(total))


@cross_kl(Beta, Uniform)
@cross_kl(ContinuousBernoulli, Uniform)
def _to_uniform(p: Beta | ContinuousBernoulli, q: Uniform) -> Array:
    """`ln(q.high - q.low) - H(p)`, if `q` covers `[0, 1]`. Both terms are divergences."""
    zero, one = jnp.zeros_like(q.low), jnp.ones_like(q.low)
    to_standard = beta_kl(p.alpha, p.beta, one, one) if isinstance(p, Beta) else -p.entropy()
    return to_standard + uniform_kl(q._replace(low=zero, high=one), q)


def _decay(r: ContinuousBernoulli, steep: Array) -> tuple[Array, Array, Array]:
    """Where `steep`, the size of the slope, what rounding took from that, and `exp(-size)`."""
    lesser = jnp.where(steep, jnp.minimum(r._inner_probs, 1 - r._inner_probs), 0.1)
    size = jnp.log1p(-lesser) - jnp.log(lesser)
    error = lax.stop_gradient(jnp.log1p(-lesser) - log_minus(lesser, -size))
    return size, error, lesser / (1 - lesser)


@cross_kl(Beta, ContinuousBernoulli)
def _beta_to_continuous_bernoulli(p: Beta, q: ContinuousBernoulli) -> Array:
    """`-H(p) - t E[x] + A(t)`, measured from the uniform for a gentle slope `t`.

    A steep one makes `q` an exponential, or its mirror image, over its mass on `[0, 1]`.
    """
    a, b, t, one = p.alpha, p.beta, q._slope, jnp.ones_like(p.alpha)
    gentle = beta_kl(a, b, one, one) - t * divide(a - b, a + b) / 2 + centred_log_exprel(t)
    steep = abs(t) > 2
    rate, error, beyond = _decay(q, steep)
    near, far = jnp.where(t < 0, a, b), jnp.where(t < 0, b, a)
    truncated = _through_gamma(near, far, one, rate, lax.stop_gradient(error / rate))
    return not_negative(jnp.where(steep, truncated + jnp.log1p(-beyond), gentle))


@cross_kl(ContinuousBernoulli, Exponential)
def _continuous_bernoulli_to_exponential(p: ContinuousBernoulli, q: Exponential) -> Array:
    """`φ(rate m) + (1 + ln m - H(p))` for the mean `m`.

    At a steep slope `-t`, `p` is nearly an exponential. With `y = t / (exp(t) - 1)`, the mean is
    `(1 - y) / t`, and the second term is `-ln(1 - exp(-t)) - φ(1 - y)`.
    """
    steep = p._slope < -2
    t, error, beyond = _decay(p, steep)
    y = t * beyond / (1 - beyond)
    close = ratio_deviance(q.rate * (1 - y), t, ((q.rate - t) - error) - q.rate * y)
    truncated = close - jnp.log1p(-beyond) - log1p_gap(-y)
    wait = 1 / p.mean
    general = ratio_deviance(q.rate, wait, q.rate - wait) + (1 - jnp.log(wait) - p.entropy())
    return jnp.where(steep, truncated, general)
