"""The continuous families of vectors and matrices."""

import mpmath as mp
from mpmath import exp, fsum, log, loggamma, pi

from tests.support.accuracy.references.common import (
    Family,
    log_beta,
)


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


class MultivariateNormalDiag(MultivariateNormal):
    def __init__(self, loc, scale_diag):
        super().__init__(loc, scale_tril=mp.diag(scale_diag).tolist())


class LowRankMultivariateNormal(MultivariateNormal):
    def __init__(self, loc, cov_factor, cov_diag):
        covariance = mp.matrix(cov_factor) * mp.matrix(cov_factor).T + mp.diag(cov_diag)
        super().__init__(loc, covariance_matrix=covariance.tolist())


class RelaxedOneHotCategorical(Family):
    def log_prob(self, x):
        """Maddison, Mnih and Teh (2017), definition 1."""
        t, count = self.temperature, len(x)
        terms = [exp(logit) * y**-t for logit, y in zip(self.logits, x, strict=True)]
        shares = (log(term / y / fsum(terms)) for term, y in zip(terms, x, strict=True))
        return loggamma(count) + (count - 1) * log(t) + fsum(shares)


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
