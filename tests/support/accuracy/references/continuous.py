"""Paddle's continuous families."""

import mpmath as mp
from mpmath import digamma, exp, fsum, log, loggamma, pi, sqrt

from tests.support.accuracy.references.common import (
    Family,
    incomplete_beta,
    incomplete_gamma,
    log_beta,
    upper_incomplete_gamma,
)


class Normal(Family):
    def log_prob(self, x):
        return -(((x - self.loc) / self.scale) ** 2) / 2 - log(self.scale * sqrt(2 * pi))

    def cdf(self, x):
        return mp.ncdf((x - self.loc) / self.scale)

    def survival(self, x):
        return mp.ncdf((self.loc - x) / self.scale)

    def entropy(self):
        return log(self.scale * sqrt(2 * pi * mp.e))

    def kl(self, q):
        square = (self.scale**2 + (self.loc - q.loc) ** 2) / q.scale**2
        return log(q.scale / self.scale) + (square - 1) / 2


class LogNormal(Normal):
    def log_prob(self, x):
        return super().log_prob(log(x)) - log(x)

    def cdf(self, x):
        return super().cdf(log(x))

    def survival(self, x):
        return super().survival(log(x))

    def entropy(self):
        return super().entropy() + self.loc

    def variance(self):
        return (exp(self.scale**2) - 1) * exp(2 * self.loc + self.scale**2)


class Uniform(Family):
    def log_prob(self, x):
        return -self.entropy()

    def cdf(self, x):
        return (x - self.low) / (self.high - self.low)

    def survival(self, x):
        return 1 - self.cdf(x)

    def entropy(self):
        return log(self.high - self.low)


class Laplace(Family):
    def log_prob(self, x):
        return -abs(x - self.loc) / self.scale - log(2 * self.scale)

    def cdf(self, x):
        z = (x - self.loc) / self.scale
        return exp(z) / 2 if z < 0 else 1 - exp(-z) / 2

    def survival(self, x):
        return self.cdf(2 * self.loc - x)

    def kl(self, q):
        gap = abs(self.loc - q.loc)
        return log(q.scale / self.scale) + (gap + self.scale * exp(-gap / self.scale)) / q.scale - 1


class Cauchy(Family):
    def log_prob(self, x):
        return -log(pi * self.scale * (1 + ((x - self.loc) / self.scale) ** 2))

    def cdf(self, x):
        return 0.5 + mp.atan((x - self.loc) / self.scale) / pi

    def survival(self, x):
        return 1 - self.cdf(x)

    def entropy(self):
        return log(4 * pi * self.scale)

    def kl(self, q):
        square = (self.scale + q.scale) ** 2 + (self.loc - q.loc) ** 2
        return log(square / (4 * self.scale * q.scale))


class Gumbel(Family):
    def log_prob(self, x):
        z = (x - self.loc) / self.scale
        return -z - exp(-z) - log(self.scale)

    def cdf(self, x):
        return exp(-exp((self.loc - x) / self.scale))

    def survival(self, x):
        return -mp.expm1(-exp((self.loc - x) / self.scale))

    def entropy(self):
        return log(self.scale) + mp.euler + 1

    def kl(self, q):
        ratio, z = self.scale / q.scale, (self.loc - q.loc) / q.scale
        return mp.euler * (ratio - 1) - log(ratio) + exp(loggamma(ratio + 1) - z) - 1 + z


class StudentT(Family):
    def log_prob(self, x):
        square = ((x - self.loc) / self.scale) ** 2
        return -(self.df + 1) / 2 * log(1 + square / self.df) - self._log_normalizer()

    def cdf(self, x):
        z = (x - self.loc) / self.scale
        tail = incomplete_beta(self.df / 2, mp.mpf(0.5), self.df / (self.df + z * z)) / 2
        return tail if z < 0 else 1 - tail

    def survival(self, x):
        return self.cdf(2 * self.loc - x)

    def entropy(self):
        half = (self.df + 1) / 2
        return half * (digamma(half) - digamma(self.df / 2)) + self._log_normalizer()

    def _log_normalizer(self):
        return log_beta([self.df / 2, 0.5]) + log(self.scale * sqrt(self.df))


class Gamma(Family):
    def log_prob(self, x):
        a, b = self.concentration, self.rate
        return a * log(b) + (a - 1) * log(x) - b * x - loggamma(a)

    def cdf(self, x):
        return incomplete_gamma(self.concentration, self.rate * x)

    def survival(self, x):
        return upper_incomplete_gamma(self.concentration, self.rate * x)

    def entropy(self):
        a = self.concentration
        return a - log(self.rate) + loggamma(a) + (1 - a) * digamma(a)

    def kl(self, q):
        a, b, c, d = self.concentration, self.rate, q.concentration, q.rate
        return (a - c) * digamma(a) - loggamma(a) + loggamma(c) + c * log(b / d) + a * (d - b) / b


class Chi2(Gamma):
    def __init__(self, df):
        super().__init__(concentration=df / 2, rate=mp.mpf(0.5))


class Exponential(Gamma):
    def __init__(self, rate):
        super().__init__(concentration=mp.mpf(1), rate=rate)


class Dirichlet(Family):
    def log_prob(self, x):
        a = self.concentration
        return fsum((c - 1) * log(y) for c, y in zip(a, x, strict=True)) - log_beta(a)

    def entropy(self):
        a = self.concentration
        return log_beta(a) - fsum((c - 1) * (digamma(c) - digamma(fsum(a))) for c in a)

    def kl(self, q):
        a, b = self.concentration, q.concentration
        terms = ((c - d) * (digamma(c) - digamma(fsum(a))) for c, d in zip(a, b, strict=True))
        return log_beta(b) - log_beta(a) + fsum(terms)


class Beta(Dirichlet):
    def __init__(self, alpha, beta):
        super().__init__(concentration=[alpha, beta])

    def log_prob(self, x):
        return super().log_prob([x, 1 - x])

    def cdf(self, x):
        return incomplete_beta(*self.concentration, x)

    def survival(self, x):
        return incomplete_beta(*self.concentration[::-1], 1 - x)

    def variance(self):
        a, b = self.concentration
        return a * b / ((a + b) ** 2 * (a + b + 1))


class ContinuousBernoulli(Family):
    def __init__(self, probs):
        super().__init__(slope=log(probs / (1 - probs)))

    def log_prob(self, x):
        return self.slope * x - log(mp.expm1(self.slope) / self.slope)

    def cdf(self, x):
        return mp.expm1(self.slope * x) / mp.expm1(self.slope)

    def survival(self, x):
        return 1 - self.cdf(x)

    def mean(self):
        return -1 / mp.expm1(-self.slope) - 1 / self.slope

    def variance(self):
        return 1 / self.slope**2 - 1 / (2 * mp.sinh(self.slope / 2)) ** 2

    def entropy(self):
        return -self.log_prob(self.mean())

    def kl(self, q):
        return self.log_prob(self.mean()) - q.log_prob(self.mean())
