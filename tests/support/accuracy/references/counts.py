"""The discrete families with both tails, neither taken as the other's complement."""

import mpmath as mp

from tests.support.accuracy.references import discrete
from tests.support.accuracy.references.common import incomplete_beta, incomplete_gamma


class Categorical(discrete.Categorical):
    def cdf(self, k):
        return mp.fsum(self.probs[: int(k) + 1])

    def survival(self, k):
        return mp.fsum(self.probs[int(k) + 1 :])


class Bernoulli(discrete.Bernoulli, Categorical):
    pass


class Geometric(discrete.Geometric):
    def survival(self, k):
        return (1 - self.probs) ** (k + 1)


class Poisson(discrete.Poisson):
    def survival(self, k):
        return incomplete_gamma(k + 1, self.rate)


class Binomial(discrete.Binomial):
    def __init__(self, total_count, probs=None, logits=None):
        super().__init__(total_count=total_count, probs=probs or mp.sigmoid(logits))

    def survival(self, k):
        return incomplete_beta(k + 1, self.total_count - k, self.probs)
