"""Paddle's distributions and transforms as pytrees, accurate in float32.

Each family loads on first use.

>>> from paddlejax import distribution
>>> p, q = distribution.Normal(0.0, 1.0), distribution.Normal(2.0, 1.0)
>>> float(distribution.kl_divergence(p, q))
2.0
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paddlejax.distribution._distribution import Distribution, kl_divergence, register_kl
    from paddlejax.distribution._exponential_family import (
        ExponentialFamily,
        bregman_entropy,
        bregman_kl,
    )
    from paddlejax.distribution._families.bernoulli import Bernoulli
    from paddlejax.distribution._families.beta import Beta
    from paddlejax.distribution._families.binomial import Binomial
    from paddlejax.distribution._families.categorical import Categorical
    from paddlejax.distribution._families.cauchy import Cauchy
    from paddlejax.distribution._families.continuous_bernoulli import ContinuousBernoulli
    from paddlejax.distribution._families.diagonal_normal import MultivariateNormalDiag
    from paddlejax.distribution._families.dirichlet import Dirichlet
    from paddlejax.distribution._families.exponential import Exponential
    from paddlejax.distribution._families.gamma import Chi2, Gamma
    from paddlejax.distribution._families.geometric import Geometric
    from paddlejax.distribution._families.gumbel import Gumbel
    from paddlejax.distribution._families.half import HalfCauchy, HalfNormal
    from paddlejax.distribution._families.inverse_gamma import InverseGamma
    from paddlejax.distribution._families.laplace import Laplace
    from paddlejax.distribution._families.lkj_cholesky import LKJCholesky
    from paddlejax.distribution._families.low_rank_normal import LowRankMultivariateNormal
    from paddlejax.distribution._families.mixture import MixtureSameFamily
    from paddlejax.distribution._families.multinomial import Multinomial
    from paddlejax.distribution._families.multivariate_normal import MultivariateNormal
    from paddlejax.distribution._families.negative_binomial import NegativeBinomial
    from paddlejax.distribution._families.normal import LogNormal, Normal
    from paddlejax.distribution._families.one_hot import OneHotCategorical
    from paddlejax.distribution._families.poisson import Poisson
    from paddlejax.distribution._families.relaxed_bernoulli import RelaxedBernoulli
    from paddlejax.distribution._families.relaxed_one_hot import RelaxedOneHotCategorical
    from paddlejax.distribution._families.student_t import StudentT
    from paddlejax.distribution._families.truncated_normal import TruncatedNormal
    from paddlejax.distribution._families.uniform import Uniform
    from paddlejax.distribution._families.von_mises import VonMises
    from paddlejax.distribution._families.weibull import Weibull
    from paddlejax.distribution._independent import Independent
    from paddlejax.distribution._transforms.base import Transform
    from paddlejax.distribution._transforms.composite import (
        ChainTransform,
        IndependentTransform,
        StackTransform,
    )
    from paddlejax.distribution._transforms.elementwise import (
        AbsTransform,
        AffineTransform,
        ExpTransform,
        PowerTransform,
        SigmoidTransform,
        SoftplusTransform,
        TanhTransform,
    )
    from paddlejax.distribution._transforms.transformed import TransformedDistribution
    from paddlejax.distribution._transforms.vector import (
        ReshapeTransform,
        SoftmaxTransform,
        StickBreakingTransform,
    )

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "ChainTransform",
    "Chi2",
    "ContinuousBernoulli",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "ExponentialFamily",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "IndependentTransform",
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
    "PowerTransform",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "TruncatedNormal",
    "Uniform",
    "VonMises",
    "Weibull",
    "bregman_entropy",
    "bregman_kl",
    "kl_divergence",
    "register_kl",
]

_NAMES_BY_MODULE = {
    "_distribution": ["Distribution", "kl_divergence", "register_kl"],
    "_exponential_family": ["ExponentialFamily", "bregman_entropy", "bregman_kl"],
    "_families.bernoulli": ["Bernoulli"],
    "_families.beta": ["Beta"],
    "_families.binomial": ["Binomial"],
    "_families.categorical": ["Categorical"],
    "_families.cauchy": ["Cauchy"],
    "_families.continuous_bernoulli": ["ContinuousBernoulli"],
    "_families.diagonal_normal": ["MultivariateNormalDiag"],
    "_families.dirichlet": ["Dirichlet"],
    "_families.exponential": ["Exponential"],
    "_families.gamma": ["Chi2", "Gamma"],
    "_families.geometric": ["Geometric"],
    "_families.gumbel": ["Gumbel"],
    "_families.half": ["HalfCauchy", "HalfNormal"],
    "_families.inverse_gamma": ["InverseGamma"],
    "_families.laplace": ["Laplace"],
    "_families.lkj_cholesky": ["LKJCholesky"],
    "_families.low_rank_normal": ["LowRankMultivariateNormal"],
    "_families.mixture": ["MixtureSameFamily"],
    "_families.multinomial": ["Multinomial"],
    "_families.multivariate_normal": ["MultivariateNormal"],
    "_families.negative_binomial": ["NegativeBinomial"],
    "_families.normal": ["LogNormal", "Normal"],
    "_families.one_hot": ["OneHotCategorical"],
    "_families.poisson": ["Poisson"],
    "_families.relaxed_bernoulli": ["RelaxedBernoulli"],
    "_families.relaxed_one_hot": ["RelaxedOneHotCategorical"],
    "_families.student_t": ["StudentT"],
    "_families.truncated_normal": ["TruncatedNormal"],
    "_families.uniform": ["Uniform"],
    "_families.von_mises": ["VonMises"],
    "_families.weibull": ["Weibull"],
    "_independent": ["Independent"],
    "_transforms.base": ["Transform"],
    "_transforms.composite": ["ChainTransform", "IndependentTransform", "StackTransform"],
    "_transforms.elementwise": [
        "AbsTransform",
        "AffineTransform",
        "ExpTransform",
        "PowerTransform",
        "SigmoidTransform",
        "SoftplusTransform",
        "TanhTransform",
    ],
    "_transforms.transformed": ["TransformedDistribution"],
    "_transforms.vector": ["ReshapeTransform", "SoftmaxTransform", "StickBreakingTransform"],
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
