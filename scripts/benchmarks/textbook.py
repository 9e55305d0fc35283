"""The distributions' closed forms as textbooks give them, the yardstick for the accurate ones."""

import math

import jax
import jax.numpy as jnp
from jax.numpy import exp, log, log1p
from jax.scipy.special import digamma, gammaln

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


FORMULAS = {
    ("Normal", "log_prob"): _normal_log_prob,
    ("Normal", "kl"): lambda m, s, n, t: log(t / s) + ((s**2 + (m - n) ** 2) / t**2 - 1) / 2,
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
    ("Gamma", "kl"): lambda a, b, c, d: (
        (a - c) * digamma(a) - gammaln(a) + gammaln(c) + c * log(b / d) + a * (d - b) / b
    ),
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
}
