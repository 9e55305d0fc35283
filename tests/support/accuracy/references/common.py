"""The special functions and the integrals that the references share."""

import itertools

import mpmath as mp
import numpy as np
from mpmath import exp, fsum, log, loggamma

mp.mp.dps = 100
_RULE = np.transpose(np.polynomial.legendre.leggauss(16)).tolist()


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


def upper_incomplete_gamma(a, x):
    with mp.workdps(160):
        b = mp.mpf(10) ** 50
        return incomplete_beta(b, a, 1 - x / b)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def around(center, scale, steps=(2, 6, 16, 40, 100)):
    """Where to cut an integral whose integrand changes at this place and scale."""
    return [center, *(center + sign * scale * step for step in steps for sign in (-1, 1))]


def integral(f, cuts):
    """A Gauss-Legendre rule between each two cuts.

    It has about twelve digits. Its error is smooth in the parameters, so differences keep those.
    """
    with mp.workdps(60):
        return fsum(
            weight * (b - a) / 2 * f((a + b) / 2 + node * (b - a) / 2)
            for a, b in itertools.pairwise(sorted(set(cuts)))
            for node, weight in _RULE
        )


class Family:
    def __init__(self, **parameters):
        vars(self).update(parameters)

    def log_cdf(self, x):
        below = self.cdf(x)
        return log(below) if below < 0.5 else mp.log1p(-self.survival(x))

    def log_survival(self, x):
        above = self.survival(x)
        return log(above) if above < 0.5 else mp.log1p(-self.cdf(x))
