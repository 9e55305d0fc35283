"""Scalar families that are made from others: folded, inverted, cut off, wrapped or mixed."""

import mpmath as mp
from mpmath import digamma, exp, fsum, log, loggamma, pi, sqrt

from tests.support.accuracy.references.common import (
    Family,
    around,
    integral,
    sigmoid,
)
from tests.support.accuracy.references.continuous import Cauchy, Gamma, Normal


class HalfNormal(Family):
    symmetric = Normal

    def __init__(self, scale):
        super().__init__(whole=self.symmetric(loc=0, scale=scale))

    def log_prob(self, x):
        return self.whole.log_prob(x) + log(2)

    def cdf(self, x):
        return 2 * self.whole.cdf(x) - 1

    def survival(self, x):
        return 2 * self.whole.survival(x)

    def kl(self, q):
        return self.whole.kl(q.whole)


class HalfCauchy(HalfNormal):
    symmetric = Cauchy


class InverseGamma(Family):
    def __init__(self, concentration, rate):
        super().__init__(a=concentration, b=rate)
        self.inverse = Gamma(concentration=concentration, rate=rate)

    def log_prob(self, x):
        return self.inverse.log_prob(1 / x) - 2 * log(x)

    def cdf(self, x):
        return self.inverse.survival(1 / x)

    def survival(self, x):
        return self.inverse.cdf(1 / x)

    def entropy(self):
        return self.a + log(self.b) + loggamma(self.a) - (1 + self.a) * digamma(self.a)


class Weibull(Family):
    def __init__(self, scale, concentration):
        super().__init__(scale=scale, k=concentration)

    def log_prob(self, x):
        z = x / self.scale
        return log(self.k / self.scale) + (self.k - 1) * log(z) - z**self.k

    def cdf(self, x):
        return -mp.expm1(-((x / self.scale) ** self.k))

    def survival(self, x):
        return exp(-((x / self.scale) ** self.k))

    def mean(self):
        return self.scale * mp.gamma(1 + 1 / self.k)

    def variance(self):
        return self.scale**2 * mp.gamma(1 + 2 / self.k) - self.mean() ** 2

    def entropy(self):
        return mp.euler * (1 - 1 / self.k) + log(self.scale / self.k) + 1

    def kl(self, q):
        mean_log = log(self.scale / q.scale) - mp.euler / self.k
        power = (self.scale / q.scale) ** q.k * mp.gamma(1 + q.k / self.k)
        return power - log(q.k / q.scale) - (q.k - 1) * mean_log - self.entropy()


class TruncatedNormal(Family):
    def __init__(self, loc, scale, low, high):
        super().__init__(loc=loc, scale=scale, low=low, high=high)
        self.whole = Normal(loc=loc, scale=scale)
        self.mass = self._between(low, high)

    def _between(self, low, high):
        if low > high:
            raise ValueError
        if low > self.loc:
            return self.whole.survival(low) - self.whole.survival(high)
        return self.whole.cdf(high) - self.whole.cdf(low)

    def _edges(self, power):
        """`[z^power φ(z)]` at the lower end less that at the upper, over the mass."""
        a, b = ((end - self.loc) / self.scale for end in (self.low, self.high))
        low, high = (z**power * mp.npdf(z) if mp.isfinite(z) else 0 for z in (a, b))
        return (low - high) / self.mass

    def log_prob(self, x):
        return self.whole.log_prob(x) - log(self.mass)

    def cdf(self, x):
        return self._between(self.low, x) / self.mass

    def survival(self, x):
        return self._between(x, self.high) / self.mass

    def mean(self):
        return self.loc + self.scale * self._edges(0)

    def variance(self):
        return self.scale**2 * (1 + self._edges(1) - self._edges(0) ** 2)

    def entropy(self):
        return self.whole.entropy() + log(self.mass) + self._edges(1) / 2

    def kl(self, q):
        return self.variance() / q.scale**2 / 2 - q.log_prob(self.mean()) - self.entropy()


class VonMises(Family):
    def __init__(self, loc, concentration):
        super().__init__(loc=loc, kappa=concentration)
        self.log_normalizer = log(2 * pi * mp.besseli(0, concentration))

    def log_prob(self, x):
        return self.kappa * mp.cos(x - self.loc) - self.log_normalizer

    def _between(self, low, high):
        """Cut about each mode, and by each end, where the density may fall steeply."""
        if not -pi <= low < high <= pi:
            raise ValueError
        mode = self.loc - 2 * pi * mp.nint(self.loc / (2 * pi))
        cuts = [low, high]
        for x in [low, high, mode]:
            scale = 1 / (1 + sqrt(self.kappa) + self.kappa * abs(mp.sin(x - self.loc)))
            cuts += around(x, scale, (3, 10, 36))
        return integral(lambda x: exp(self.log_prob(x)), [x for x in cuts if low <= x <= high])

    def cdf(self, x):
        below = self._between(-pi, x)
        return below if below < 0.5 else 1 - self._between(x, pi)

    def survival(self, x):
        above = self._between(x, pi)
        return above if above < 0.5 else 1 - self._between(-pi, x)

    def variance(self):
        return 1 - mp.besseli(1, self.kappa) / mp.besseli(0, self.kappa)

    def entropy(self):
        return self.log_normalizer - self.kappa * (1 - self.variance())

    def kl(self, q):
        mean_cosine = (1 - self.variance()) * mp.cos(self.loc - q.loc)
        return q.log_normalizer - q.kappa * mean_cosine - self.entropy()


class RelaxedBernoulli(Family):
    """Expectations are integrals over the logit `u` of a draw."""

    def __init__(self, temperature, probs=None, logits=None):
        super().__init__(t=temperature, logit=log(probs / (1 - probs)) if probs else logits)

    def _log_density(self, u):
        v = abs(self.t * u - self.logit)
        return log(self.t) - v - 2 * log(1 + exp(-v))

    def _mean(self, f, *cuts):
        cuts = [*around(self.logit / self.t, 1 / self.t), *cuts]
        return integral(lambda u: exp(self._log_density(u)) * f(u), cuts)

    def log_prob(self, x):
        return self._log_density(log(x / (1 - x))) - log(x * (1 - x))

    def cdf(self, x):
        return sigmoid(self.t * log(x / (1 - x)) - self.logit)

    def survival(self, x):
        return sigmoid(self.logit - self.t * log(x / (1 - x)))

    def mean(self):
        if self.logit > 0:
            return 1 - RelaxedBernoulli(self.t, logits=-self.logit).mean()
        return self._mean(sigmoid, *around(0, 1))

    def variance(self):
        mean = self.mean()
        return self._mean(lambda u: (sigmoid(u) - mean) ** 2, *around(0, 1))

    def entropy(self):
        return self._mean(lambda u: -log(2 + 2 * mp.cosh(u)), *around(0, 1)) + 2 - log(self.t)

    def kl(self, q):
        cuts = around(q.logit / q.t, 1 / q.t, (2, 6, 16))
        return self._mean(lambda u: self._log_density(u) - q._log_density(u), *cuts)


class MixtureSameFamily(Family):
    """Of normals."""

    def __init__(self, loc, scale, probs=None, logits=None):
        weights = probs or [exp(logit) for logit in logits]
        self.parts = [
            (weight / fsum(weights), Normal(loc=m, scale=s))
            for weight, m, s in zip(weights, loc, scale, strict=True)
        ]

    def _average(self, f):
        return fsum(weight * f(part) for weight, part in self.parts)

    def log_prob(self, x):
        return log(self._average(lambda part: exp(part.log_prob(x))))

    def cdf(self, x):
        return self._average(lambda part: part.cdf(x))

    def survival(self, x):
        return self._average(lambda part: part.survival(x))

    def mean(self):
        return self._average(lambda part: part.loc)

    def variance(self):
        return self._average(lambda part: part.loc**2 + part.scale**2) - self.mean() ** 2
