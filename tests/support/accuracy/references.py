"""The textbook formulas in mpmath, whose many digits make their cancellations harmless.

A family is a class of its parameters. Vectors are lists, and matrices are lists of rows.
"""

import mpmath as mp
from mpmath import digamma, exp, fsum, log, loggamma, pi, sqrt

mp.mp.dps = 100


def xlogy(x, y):
    return x * log(y) if x else 0


def relative_entropy(p, q):
    return fsum(xlogy(a, a) - xlogy(a, b) for a, b in zip(p, q, strict=True))


def log_beta(a):
    return fsum(map(loggamma, a)) - loggamma(fsum(a))


def continued_fraction(numerator):
    """`1 / (1 + n(1) / (1 + n(2) / ...))` by Lentz's method."""
    value, upper, lower = mp.mpf(1), mp.mpf(1), mp.mpf(0)
    for index in range(1, 20_000):
        term = numerator(index)
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        value *= upper * lower
        if index % 2 and abs(upper * lower - 1) < 1e-65:
            return 1 / value
    raise ArithmeticError


def incomplete_beta(a, b, x):
    """DLMF 8.17.22. mpmath's own does not converge for large parameters."""
    if x * (a + b + 2) > a + 1:
        return 1 - incomplete_beta(b, a, 1 - x)

    def numerator(index):
        m = index // 2
        if index % 2:
            return -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        return m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))

    front = exp(a * log(x) + b * log(1 - x) - log_beta([a, b])) / a
    return front * continued_fraction(numerator)


def incomplete_gamma(a, x):
    """The beta function's limit, which `b = 1e50` reaches to more digits than are needed."""
    with mp.workdps(160):
        b = mp.mpf(10) ** 50
        return incomplete_beta(a, b, x / b)


class Family:
    def __init__(self, **parameters):
        vars(self).update(parameters)


class Normal(Family):
    def log_prob(self, x):
        return -(((x - self.loc) / self.scale) ** 2) / 2 - log(self.scale * sqrt(2 * pi))

    def cdf(self, x):
        return mp.ncdf((x - self.loc) / self.scale)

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

    def entropy(self):
        return super().entropy() + self.loc

    def variance(self):
        return (exp(self.scale**2) - 1) * exp(2 * self.loc + self.scale**2)


class Uniform(Family):
    def log_prob(self, x):
        return -self.entropy()

    def cdf(self, x):
        return (x - self.low) / (self.high - self.low)

    def entropy(self):
        return log(self.high - self.low)


class Laplace(Family):
    def log_prob(self, x):
        return -abs(x - self.loc) / self.scale - log(2 * self.scale)

    def cdf(self, x):
        z = (x - self.loc) / self.scale
        return exp(z) / 2 if z < 0 else 1 - exp(-z) / 2

    def kl(self, q):
        gap = abs(self.loc - q.loc)
        return log(q.scale / self.scale) + (gap + self.scale * exp(-gap / self.scale)) / q.scale - 1


class Cauchy(Family):
    def log_prob(self, x):
        return -log(pi * self.scale * (1 + ((x - self.loc) / self.scale) ** 2))

    def cdf(self, x):
        return 0.5 + mp.atan((x - self.loc) / self.scale) / pi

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

    def mean(self):
        return -1 / mp.expm1(-self.slope) - 1 / self.slope

    def variance(self):
        return 1 / self.slope**2 - 1 / (2 * mp.sinh(self.slope / 2)) ** 2

    def entropy(self):
        return -self.log_prob(self.mean())

    def kl(self, q):
        return self.log_prob(self.mean()) - q.log_prob(self.mean())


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
        return 1 - incomplete_gamma(k + 1, self.rate)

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


class MultivariateNormal(Family):
    def __init__(self, loc, **matrix):
        ((kind, rows),) = matrix.items()
        if kind == "scale_tril":
            given = mp.matrix(
                [row[: i + 1] + [0] * (len(row) - i - 1) for i, row in enumerate(rows)]
            )
            covariance = given * given.T
        else:
            given = (mp.matrix(rows) + mp.matrix(rows).T) / 2
            covariance = given**-1 if kind == "precision_matrix" else given
        super().__init__(loc=mp.matrix(loc), covariance=covariance)

    def log_prob(self, x):
        gap = mp.matrix(x) - self.loc
        square = (gap.T * self.covariance**-1 * gap)[0]
        return -(square + log(mp.det(2 * pi * self.covariance))) / 2

    def entropy(self):
        return log(mp.det(2 * pi * mp.e * self.covariance)) / 2

    def kl(self, q):
        ratio = q.covariance**-1 * self.covariance
        trace = fsum(ratio[i, i] for i in range(len(self.loc)))
        return trace / 2 - q.log_prob(self.loc) - self.entropy()


class LKJCholesky(Family):
    def log_prob(self, x):
        """The density of the correlation matrix, times the Jacobian of `L -> L Lᵀ`."""
        d, eta = int(self.dim), self.concentration
        log_det = 2 * fsum(log(x[i][i]) for i in range(1, d))
        jacobian = fsum((d - 1 - i) * log(x[i][i]) for i in range(1, d))
        # Lewandowski, Kurowicka and Joe (2009), equation 16.
        constant = fsum(
            (d - k) * ((2 * eta - 2 + d - k) * log(2) + log_beta([eta + (d - k - 1) / 2] * 2))
            for k in range(1, d)
        )
        return (eta - 1) * log_det + jacobian - constant
