"""The textbook formulas in mpmath, whose many digits make their cancellations harmless.

A family is a class of its parameters. Vectors are lists, and matrices are lists of rows.
"""

import mpmath as mp

from tests.support.accuracy.references.continuous import (
    Beta,
    Cauchy,
    Chi2,
    ContinuousBernoulli,
    Dirichlet,
    Exponential,
    Gamma,
    Gumbel,
    Laplace,
    LogNormal,
    Normal,
    StudentT,
    Uniform,
)
from tests.support.accuracy.references.derived import (
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    MixtureSameFamily,
    RelaxedBernoulli,
    TruncatedNormal,
    VonMises,
    Weibull,
)
from tests.support.accuracy.references.discrete import (
    Bernoulli,
    Binomial,
    Categorical,
    Geometric,
    Multinomial,
    NegativeBinomial,
    OneHotCategorical,
    Poisson,
)
from tests.support.accuracy.references.vectors import (
    LKJCholesky,
    LowRankMultivariateNormal,
    MultivariateNormal,
    MultivariateNormalDiag,
    RelaxedOneHotCategorical,
)

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ContinuousBernoulli",
    "Dirichlet",
    "Exponential",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "InverseGamma",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "LowRankMultivariateNormal",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "MultivariateNormalDiag",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "Poisson",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "StudentT",
    "TruncatedNormal",
    "Uniform",
    "VonMises",
    "Weibull",
    "mp",
]
