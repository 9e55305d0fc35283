"""The distributions' closed forms as textbooks give them, the yardstick for the accurate ones."""

import math

import jax
import jax.numpy as jnp
from jax.numpy import exp, log, log1p
from jax.scipy.special import digamma, gammaln, i0e, i1e, logsumexp, ndtr

from scripts.benchmarks.workloads.distributions.inputs import TEMPERATURE

_HALF_LOG_2PI = math.log(2 * math.pi) / 2


def _log_beta(a):
    return gammaln(a).sum(-1) - gammaln(a.sum(-1))


def _log_beta2(a, b):
    return gammaln(a) + gammaln(b) - gammaln(a + b)


def _mean_logs(a):
    return digamma(a) - digamma(a.sum(-1, keepdims=True))


def _normal_log_prob(m, s, x):
    return -(((x - m) / s) ** 2) / 2 - log(s) - _HALF_LOG_2PI


def _coin_kl(p, q):
    return p * log(p / q) + (1 - p) * log((1 - p) / (1 - q))


def _softmax_kl(p, q):
    p, q = jax.nn.log_softmax(p), jax.nn.log_softmax(q)
    return (exp(p) * (p - q)).sum(-1)


def _beta_kl(a, b, c, d):
    slopes = (a - c) * digamma(a) + (b - d) * digamma(b) + (c + d - a - b) * digamma(a + b)
    return _log_beta2(c, d) - _log_beta2(a, b) + slopes


def _beta_entropy(a, b):
    slopes = (a - 1) * digamma(a) + (b - 1) * digamma(b) - (a + b - 2) * digamma(a + b)
    return _log_beta2(a, b) - slopes


def _poisson_entropy(rate):
    logs = (k * log(rate) - rate - math.lgamma(k + 1) for k in range(64))
    return -sum(exp(log_mass) * log_mass for log_mass in logs)


def _binomial_log_prob(n, p, k):
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1) + k * log(p) + (n - k) * log1p(-p)


def _binomial_entropy(n, p):
    def add(total, k):
        log_mass = _binomial_log_prob(n, p, k)
        return total - exp(log_mass) * log_mass, None

    return jax.lax.scan(add, jnp.zeros_like(p), jnp.arange(41.0))[0]


def _student_log_prob(df, m, s, x):
    peak = gammaln((df + 1) / 2) - gammaln(df / 2) - log(s * jnp.sqrt(df * math.pi))
    return peak - (df + 1) / 2 * log1p(((x - m) / s) ** 2 / df)


def _student_entropy(df, m, s):
    slope = (df + 1) / 2 * (digamma((df + 1) / 2) - digamma(df / 2))
    return slope + _log_beta2(df / 2, 0.5) + log(s * jnp.sqrt(df))


def _gumbel_kl(m, s, n, t):
    z = (m - n) / t
    return log(t / s) + jnp.euler_gamma * (s / t - 1) + exp(gammaln(s / t + 1) - z) - 1 + z


def _continuous_bernoulli_kl(p, q):
    a, b = log(p / (1 - p)), log(q / (1 - q))
    return (a - b) * (p / (2 * p - 1) - 1 / a) + log(jnp.expm1(b) / b) - log(jnp.expm1(a) / a)


def _normal_kl(m, s, n, t):
    return log(t / s) + ((s**2 + (m - n) ** 2) / t**2 - 1) / 2


def _gamma_kl(a, b, c, d):
    return (a - c) * digamma(a) - gammaln(a) + gammaln(c) + c * log(b / d) + a * (d - b) / b


def _weibull_kl(s, k, t, j):
    power = exp(j * log(s / t) + gammaln(1 + j / k))
    return log(k / j) - j * log(s / t) + (j / k - 1) * jnp.euler_gamma + power - 1


def _von_mises_kl(m, a, n, b):
    return log(i0e(b) / i0e(a)) + b - a + i1e(a) / i0e(a) * (a - b * jnp.cos(m - n))


def _truncation(m, s, low, high):
    """The mass between the ends, taken in the lower tail, and the means of `z` and `z²`."""
    a, b = (low - m) / s, (high - m) / s
    mass = ndtr(jnp.minimum(b, -a)) - ndtr(jnp.minimum(a, -b))
    at_a, at_b = (exp(-(z**2) / 2 - _HALF_LOG_2PI) / mass for z in (a, b))
    return mass, at_a - at_b, 1 + a * at_a - b * at_b


def _truncated_entropy(m, s, low, high):
    mass, _, square = _truncation(m, s, low, high)
    return log(s * mass) + _HALF_LOG_2PI + square / 2


def _truncated_kl(m, s, low, high, n, t, *ends):
    mass, mean, square = _truncation(m, s, low, high)
    other = ((m - n) ** 2 + 2 * (m - n) * s * mean + s**2 * square) / t**2
    return log(t * _truncation(n, t, *ends)[0] / (s * mass)) + (other - square) / 2


def _waiting_log_prob(n, p, k):
    return gammaln(n + k) - gammaln(n) - gammaln(k + 1) + k * log(p) + n * log1p(-p)


def _waiting_mean(f, n, p):
    def add(total, k):
        log_mass = _waiting_log_prob(n, p, k)
        return total + exp(log_mass) * f(k, log_mass), None

    return jax.lax.scan(add, jnp.zeros_like(p), jnp.arange(64.0))[0]


def _relaxed_log_prob(logits, x):
    scores = jax.nn.log_softmax(logits - TEMPERATURE * log(x))
    count = logits.shape[-1]
    return (scores - log(x)).sum(-1) + math.lgamma(count) + (count - 1) * math.log(TEMPERATURE)


def _relaxed_coin_log_prob(logits, x):
    v = logits - TEMPERATURE * log(x / (1 - x))
    return math.log(TEMPERATURE) + v - 2 * jax.nn.softplus(v) - log(x * (1 - x))


def _woodbury(w, d, columns):
    """`ln det(W Wᵀ + D)`, and the sum of its inverse's quadratic form over the columns."""
    scaled = w.mT / d[..., None, :]
    factor = jnp.linalg.cholesky(jnp.eye(w.shape[-1]) + scaled @ w)
    latent = jax.scipy.linalg.solve_triangular(factor, scaled @ columns, lower=True)
    squares = (columns**2 / d[..., None]).sum((-2, -1)) - (latent**2).sum((-2, -1))
    return 2 * log(factor.diagonal(0, -2, -1)).sum(-1) + log(d).sum(-1), squares, factor


def _low_rank_log_prob(m, w, d, x):
    log_det, squares, _ = _woodbury(w, d, (x - m)[..., None])
    return -(log_det + squares) / 2 - m.shape[-1] * _HALF_LOG_2PI


def _low_rank_kl(m, w, d, n, v, e):
    log_det, squares, factor = _woodbury(v, e, jnp.concatenate([w, (m - n)[..., None]], -1))
    latent = jax.scipy.linalg.solve_triangular(factor, v.mT / e[..., None, :], lower=True)
    trace = (d * (1 / e - (latent**2).sum(-2)) - 1).sum(-1)
    return (log_det - _woodbury(w, d, w)[0] + squares + trace) / 2


FORMULAS = {
    ("Normal", "log_prob"): _normal_log_prob,
    ("Normal", "kl"): _normal_kl,
    ("LogNormal", "log_prob"): lambda m, s, x: _normal_log_prob(m, s, log(x)) - log(x),
    ("Uniform", "kl"): lambda a, b, c, d: jnp.where(
        (c <= a) & (b <= d), log((d - c) / (b - a)), jnp.inf
    ),
    ("Laplace", "kl"): lambda m, s, n, t: (
        log(t / s) + (abs(m - n) + s * exp(-abs(m - n) / s)) / t - 1
    ),
    ("Cauchy", "log_prob"): lambda m, s, x: -log1p(((x - m) / s) ** 2) - log(math.pi * s),
    ("Cauchy", "kl"): lambda m, s, n, t: log(((s + t) ** 2 + (m - n) ** 2) / (4 * s * t)),
    ("Gumbel", "kl"): _gumbel_kl,
    ("StudentT", "log_prob"): _student_log_prob,
    ("StudentT", "entropy"): _student_entropy,
    ("Exponential", "kl"): lambda a, b: log(a / b) + b / a - 1,
    ("Gamma", "log_prob"): lambda a, b, x: a * log(b) + (a - 1) * log(x) - b * x - gammaln(a),
    ("Gamma", "entropy"): lambda a, b: a - log(b) + gammaln(a) + (1 - a) * digamma(a),
    ("Gamma", "kl"): _gamma_kl,
    ("Beta", "log_prob"): lambda a, b, x: (a - 1) * log(x) + (b - 1) * log1p(-x) - _log_beta2(a, b),
    ("Beta", "entropy"): _beta_entropy,
    ("Beta", "kl"): _beta_kl,
    ("Dirichlet", "log_prob"): lambda a, x: ((a - 1) * log(x)).sum(-1) - _log_beta(a),
    ("Dirichlet", "entropy"): lambda a: _log_beta(a) - ((a - 1) * _mean_logs(a)).sum(-1),
    ("Dirichlet", "kl"): lambda a, b: (
        _log_beta(b) - _log_beta(a) + ((a - b) * _mean_logs(a)).sum(-1)
    ),
    ("Bernoulli", "entropy"): lambda p: -p * log(p) - (1 - p) * log1p(-p),
    ("Bernoulli", "kl"): _coin_kl,
    ("ContinuousBernoulli", "kl"): _continuous_bernoulli_kl,
    ("Geometric", "kl"): lambda p, q: _coin_kl(p, q) / p,
    ("Poisson", "log_prob"): lambda rate, k: k * log(rate) - rate - gammaln(k + 1),
    ("Poisson", "entropy"): _poisson_entropy,
    ("Poisson", "kl"): lambda a, b: a * log(a / b) + b - a,
    ("Binomial", "log_prob"): _binomial_log_prob,
    ("Binomial", "entropy"): _binomial_entropy,
    ("Binomial", "kl"): lambda n, p, m, q: n * _coin_kl(p, q),
    ("Categorical", "log_prob"): lambda p, k: jnp.take_along_axis(
        jax.nn.log_softmax(p), k[:, None], -1
    )[:, 0],
    ("Categorical", "entropy"): lambda p: -(jax.nn.softmax(p) * jax.nn.log_softmax(p)).sum(-1),
    ("Categorical", "kl"): _softmax_kl,
    ("HalfNormal", "log_prob"): lambda s, x: _normal_log_prob(0, s, x) + math.log(2),
    ("HalfNormal", "kl"): lambda s, t: _normal_kl(0, s, 0, t),
    ("HalfCauchy", "log_prob"): lambda s, x: -log1p((x / s) ** 2) - log(math.pi / 2 * s),
    ("HalfCauchy", "kl"): lambda s, t: log((s + t) ** 2 / (4 * s * t)),
    ("InverseGamma", "log_prob"): lambda a, b, x: (
        a * log(b) - (a + 1) * log(x) - b / x - gammaln(a)
    ),
    ("InverseGamma", "entropy"): lambda a, b: a + log(b) + gammaln(a) - (1 + a) * digamma(a),
    ("InverseGamma", "kl"): _gamma_kl,
    ("Weibull", "log_prob"): lambda s, k, x: (
        log(k / s) + (k - 1) * log(x / s) - exp(k * log(x / s))
    ),
    ("Weibull", "kl"): _weibull_kl,
    ("VonMises", "log_prob"): lambda m, a, x: a * (jnp.cos(x - m) - 1) - log(2 * math.pi * i0e(a)),
    ("VonMises", "entropy"): lambda m, a: log(2 * math.pi * i0e(a)) + a * (1 - i1e(a) / i0e(a)),
    ("VonMises", "kl"): _von_mises_kl,
    ("TruncatedNormal", "log_prob"): lambda m, s, a, b, x: (
        _normal_log_prob(m, s, x) - log(_truncation(m, s, a, b)[0])
    ),
    ("TruncatedNormal", "entropy"): _truncated_entropy,
    ("TruncatedNormal", "kl"): _truncated_kl,
    ("NegativeBinomial", "log_prob"): _waiting_log_prob,
    ("NegativeBinomial", "entropy"): lambda n, p: (
        -_waiting_mean(lambda k, log_mass: log_mass, n, p)
    ),
    ("OneHotCategorical", "log_prob"): lambda p, x: (jax.nn.log_softmax(p) * x).sum(-1),
    ("RelaxedBernoulli", "log_prob"): _relaxed_coin_log_prob,
    ("RelaxedOneHotCategorical", "log_prob"): _relaxed_log_prob,
    ("MultivariateNormalDiag", "log_prob"): lambda *given: _normal_log_prob(*given).sum(-1),
    ("MultivariateNormalDiag", "kl"): lambda *given: _normal_kl(*given).sum(-1),
    ("LowRankMultivariateNormal", "log_prob"): _low_rank_log_prob,
    ("LowRankMultivariateNormal", "kl"): _low_rank_kl,
    ("MixtureSameFamily", "log_prob"): lambda p, m, s, x: logsumexp(
        jax.nn.log_softmax(p) + _normal_log_prob(m, s, x[:, None]), -1
    ),
}
