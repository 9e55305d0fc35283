"""The discrete families."""

import mpmath as mp
from mpmath import exp, fsum, log, loggamma, sqrt

from tests.support.accuracy.references.common import (
    Family,
    around,
    incomplete_beta,
    integral,
    relative_entropy,
    sigmoid,
    upper_incomplete_gamma,
    xlogy,
)


class Categorical(Family):
    def __init__(self, logits=None, probs=None):
        weights = probs or [exp(logit) for logit in logits]
        super().__init__(probs=[weight / fsum(weights) for weight in weights])

    def log_prob(self, k):
        return log(self.probs[int(k)])

    def entropy(self):
        return -fsum(xlogy(p, p) for p in self.probs)

    def kl(self, q):
        return relative_entropy(self.probs, q.probs)


class OneHotCategorical(Categorical):
    def log_prob(self, x):
        return super().log_prob(x.index(1))


class Bernoulli(Categorical):
    def __init__(self, probs=None, logits=None):
        super().__init__(*([[0, logits]] if probs is None else [None, [1 - probs, probs]]))


class Geometric(Family):
    def log_prob(self, k):
        return log(self.probs) + k * log(1 - self.probs)

    def cdf(self, k):
        return 1 - (1 - self.probs) ** (k + 1)

    def entropy(self):
        return Bernoulli(self.probs).entropy() / self.probs

    def kl(self, q):
        return Bernoulli(self.probs).kl(Bernoulli(q.probs)) / self.probs


class _Count(Family):
    def masses(self):
        """Each count within reach of the mean, its mass, and that mass's logarithm."""
        reach = 12 * sqrt(self.variance()) + 40
        k, end = max(int(self.mean() - reach), 0), min(int(self.mean() + reach), self.most())
        log_mass = self.log_prob(k)
        while k <= end:
            yield k, exp(log_mass), log_mass
            log_mass += log(self.next_over(k)) if k < end else 0
            k += 1

    def entropy(self):
        return -fsum(mass * log_mass for _, mass, log_mass in self.masses())


class Poisson(_Count):
    def log_prob(self, k):
        return k * log(self.rate) - self.rate - loggamma(k + 1)

    def cdf(self, k):
        return upper_incomplete_gamma(k + 1, self.rate)

    def kl(self, q):
        return self.rate * log(self.rate / q.rate) + q.rate - self.rate

    def mean(self):
        return self.rate

    variance = mean

    def most(self):
        return mp.inf

    def next_over(self, k):
        return self.rate / (k + 1)


class Binomial(_Count):
    def log_prob(self, k):
        n, p = self.total_count, self.probs
        return log(mp.binomial(n, k)) + k * log(p) + (n - k) * log(1 - p)

    def cdf(self, k):
        left = self.total_count - k
        return incomplete_beta(left, k + 1, 1 - self.probs) if left else mp.mpf(1)

    def kl(self, q):
        if self.total_count == q.total_count:
            return self.total_count * Bernoulli(self.probs).kl(Bernoulli(q.probs))
        return fsum(mass * (log_mass - q.log_prob(k)) for k, mass, log_mass in self.masses())

    def mean(self):
        return self.total_count * self.probs

    def variance(self):
        return self.mean() * (1 - self.probs)

    def most(self):
        return int(self.total_count)

    def next_over(self, k):
        return (self.total_count - k) * self.probs / ((k + 1) * (1 - self.probs))


class NegativeBinomial(Family):
    def __init__(self, total_count, probs=None, logits=None):
        n, p = total_count, sigmoid(logits) if probs is None else probs
        super().__init__(n=n, p=p, log_p=log(p), constant=n * log(1 - p) - loggamma(n))

    def log_prob(self, k):
        return loggamma(self.n + k) - loggamma(k + 1) + k * self.log_p + self.constant

    def cdf(self, k):
        return incomplete_beta(self.n, k + 1, 1 - self.p)

    def survival(self, k):
        return incomplete_beta(k + 1, self.n, self.p)

    def entropy(self):
        return -self._sum(lambda k, log_mass: log_mass)

    def kl(self, q):
        """For a close pair each term gains `Q(k) - P(k)`. Those sum to 0."""
        counts = abs(q.n / self.n - 1) * sqrt(1 + self.n)
        close = counts + abs(q.p / self.p - 1) * (1 + self.n) / (1 - self.p) < 0.1

        def term(k, log_mass):
            change = q.log_prob(k) - log_mass
            return (mp.expm1(change) if close else 0) - change

        return self._sum(term)

    def _sum(self, f):
        """`Σ P(k) f(k, ln P(k))`. A long one ends in the Euler-Maclaurin formula's integral."""

        def term(k):
            log_mass = self.log_prob(k)
            return exp(log_mass) * f(k, log_mass)

        mean, decay = self.n * self.p / (1 - self.p), 1 / (1 - self.p)
        deviation = sqrt(mean * decay)
        end = mean + 10 * deviation + 40 * decay
        with mp.workdps(60):
            if end < 600:
                return fsum(map(term, range(int(end))))
            cuts = [*around(mean, deviation, (3, 6, 10)), *(100 * 4**i for i in range(40))]
            cuts = [mp.mpf(99.5), *(cut for cut in cuts if 100 < cut < end), end]
            return fsum(map(term, range(100))) + integral(term, cuts) + (term(100) - term(99)) / 24


class Multinomial(Family):
    def __init__(self, total_count, probs):
        super().__init__(n=total_count, draw=Categorical(probs=probs))

    def log_prob(self, x):
        terms = (k * log(p) - loggamma(k + 1) for k, p in zip(x, self.draw.probs, strict=True))
        return loggamma(self.n + 1) + fsum(terms)

    def entropy(self):
        margins = (Binomial(total_count=self.n, probs=p).masses() for p in self.draw.probs)
        factorials = fsum(mass * loggamma(k + 1) for margin in margins for k, mass, _ in margin)
        return self.n * self.draw.entropy() - loggamma(self.n + 1) + factorials

    def kl(self, q):
        return self.n * self.draw.kl(q.draw)
