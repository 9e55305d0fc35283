"""One batch of two for every kind of distribution, and its twin in SciPy where there is one."""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import stats

from paddlejax import distribution as D


class Entry(NamedTuple):
    build: Any
    parameters: dict
    twin: Any = None
    lacks: str = ""

    def make(self, dtype=float, convert=lambda x: x):
        return self.build(**{k: convert(np.asarray(x, dtype)) for k, x in self.parameters.items()})

    def scipy(self):
        return self.twin(*map(np.asarray, self.parameters.values()))


_LOCATED = {"loc": [0.5, -1.0], "scale": [1.5, 0.25]}
_SCALED = {"scale": [1.5, 0.75]}
_CHANCES = {"probs": [0.25, 0.875]}
_WEIGHTS = [[0.5, 0.125, 0.375], [1.0, 4.0, 2.0]]
_MATRICES = [[[2, 0.5, 0], [0.5, 1, -0.25], [0, -0.25, 1.5]], np.eye(3).tolist()]
_VECTOR = "cdf icdf"
CATALOG = {
    "Bernoulli": Entry(D.Bernoulli, _CHANCES, stats.bernoulli),
    "Bernoulli-logits": Entry(
        D.Bernoulli, {"logits": [-1.0, 2.0]}, lambda x: stats.bernoulli(1 / (1 + np.exp(-x)))
    ),
    "Beta": Entry(D.Beta, {"alpha": [2.5, 0.5], "beta": [7.0, 1.5]}, stats.beta),
    "Binomial": Entry(D.Binomial, {"total_count": [7, 200], **_CHANCES}, stats.binom, "rsample"),
    "Categorical": Entry(D.Categorical, {"logits": _WEIGHTS}, None, "rsample"),
    "Categorical-probs": Entry(D.Categorical, {"probs": _WEIGHTS}, None, "rsample"),
    "Cauchy": Entry(D.Cauchy, _LOCATED, stats.cauchy, "mean variance stddev"),
    "Chi2": Entry(D.Chi2, {"df": [1.0, 9.0]}, stats.chi2),
    "ContinuousBernoulli": Entry(
        D.ContinuousBernoulli,
        {"probs": [0.25, 0.0625]},
        lambda p: stats.truncexpon(np.log(1 / p - 1), scale=1 / np.log(1 / p - 1)),
    ),
    "Dirichlet": Entry(D.Dirichlet, {"concentration": _WEIGHTS}, None, _VECTOR),
    "Exponential": Entry(
        D.Exponential, {"rate": [0.5, 3.0]}, lambda rate: stats.expon(0, 1 / rate)
    ),
    "Gamma": Entry(
        D.Gamma,
        {"concentration": [0.5, 30.0], "rate": [2.0, 0.5]},
        lambda a, b: stats.gamma(a, 0, 1 / b),
    ),
    "Geometric": Entry(D.Geometric, _CHANCES, lambda p: stats.geom(p, -1)),
    "Gumbel": Entry(D.Gumbel, _LOCATED, stats.gumbel_r),
    "HalfCauchy": Entry(D.HalfCauchy, _SCALED, lambda scale: stats.halfcauchy(0, scale)),
    "HalfNormal": Entry(D.HalfNormal, _SCALED, lambda scale: stats.halfnorm(0, scale)),
    "Independent": Entry(
        lambda loc, scale: D.Independent(D.Normal(loc, scale), 1),
        {"loc": _WEIGHTS, "scale": _WEIGHTS},
        None,
        "icdf",
    ),
    "InverseGamma": Entry(
        D.InverseGamma,
        {"concentration": [9.0, 30.0], "rate": [2.0, 16.0]},
        lambda a, b: stats.invgamma(a, 0, b),
    ),
    "LKJCholesky": Entry(
        lambda concentration: D.LKJCholesky(3, concentration),
        {"concentration": [0.75, 3.0]},
        None,
        _VECTOR + " kl",
    ),
    "Laplace": Entry(D.Laplace, _LOCATED, stats.laplace),
    "LogNormal": Entry(D.LogNormal, _LOCATED, lambda m, s: stats.lognorm(s, 0, np.exp(m))),
    "LowRankMultivariateNormal": Entry(
        D.LowRankMultivariateNormal,
        {
            "loc": _WEIGHTS,
            "cov_factor": np.array(_MATRICES)[..., :2].tolist(),
            "cov_diag": _WEIGHTS,
        },
        None,
        _VECTOR,
    ),
    "MixtureSameFamily": Entry(
        lambda probs, loc, scale: D.MixtureSameFamily(
            D.Categorical(probs=probs), D.Normal(loc, scale)
        ),
        {"probs": _WEIGHTS, "loc": [[-2.0, 0.0, 1.0], [0.5, 3.0, -1.0]], "scale": _WEIGHTS},
        None,
        "mode entropy kl",
    ),
    "Multinomial": Entry(
        D.Multinomial, {"total_count": [4, 60], "probs": _WEIGHTS}, None, _VECTOR + " rsample"
    ),
    "MultivariateNormal": Entry(
        D.MultivariateNormal, {"loc": _WEIGHTS, "covariance_matrix": _MATRICES}, None, _VECTOR
    ),
    "MultivariateNormalDiag": Entry(
        D.MultivariateNormalDiag, {"loc": _WEIGHTS, "scale_diag": _WEIGHTS}, None, _VECTOR
    ),
    "NegativeBinomial": Entry(
        D.NegativeBinomial,
        {"total_count": [0.5, 12.0], **_CHANCES},
        lambda n, p: stats.nbinom(n, 1 - p),
        "rsample",
    ),
    "Normal": Entry(D.Normal, _LOCATED, stats.norm),
    "OneHotCategorical": Entry(
        D.OneHotCategorical, {"logits": _WEIGHTS}, None, _VECTOR + " rsample"
    ),
    "Poisson": Entry(D.Poisson, {"rate": [2.5, 45.0]}, stats.poisson, "rsample"),
    "RelaxedBernoulli": Entry(
        D.RelaxedBernoulli, {"logits": [-1.0, 2.0], "temperature": [0.875, 2.0]}
    ),
    "RelaxedOneHotCategorical": Entry(
        D.RelaxedOneHotCategorical,
        {"logits": _WEIGHTS, "temperature": [0.75, 2.0]},
        None,
        _VECTOR + " mean variance stddev mode entropy kl",
    ),
    "StudentT": Entry(D.StudentT, {"df": [4.5, 30.0], **_LOCATED}, stats.t, "kl"),
    "TransformedDistribution": Entry(
        lambda loc, scale: D.AffineTransform(loc, scale)(D.Gumbel(np.float32(0), 1)),
        _LOCATED | {"scale": [-1.5, -0.25]},
        lambda loc, scale: stats.gumbel_l(loc, -scale),
    ),
    "TruncatedNormal": Entry(
        D.TruncatedNormal,
        _LOCATED | {"low": [-1.0, -0.5], "high": [3.0, 0.25]},
        lambda m, s, a, b: stats.truncnorm((a - m) / s, (b - m) / s, m, s),
    ),
    "Uniform": Entry(
        D.Uniform, {"low": [-1.0, 0.5], "high": [2.0, 0.75]}, lambda a, b: stats.uniform(a, b - a)
    ),
    "VonMises": Entry(D.VonMises, {"loc": [0.5, -3.0], "concentration": [0.75, 6.0]}),
    "Weibull": Entry(
        D.Weibull, _SCALED | {"concentration": [1.5, 2.0]}, lambda s, k: stats.weibull_min(k, 0, s)
    ),
}
WITH_TWINS = [name for name, entry in CATALOG.items() if entry.twin]


def is_discrete(name):
    return name.startswith(
        (
            "Bernoulli",
            "Binomial",
            "Categ",
            "Geometric",
            "Multinomial",
            "Negative",
            "OneHot",
            "Poisson",
        )
    )


def members(entry, d, key):
    """Every member that the entry has, evaluated on a distribution and on draws from it."""
    x = d.sample(key, (4,))
    calls = {
        "sample": lambda: x,
        "rsample": lambda: d.rsample(key, (4,)),
        "log_prob": lambda: d.log_prob(x),
        "prob": lambda: d.prob(x),
        "cdf": lambda: d.cdf(x),
        "icdf": lambda: d.icdf(jax.nn.sigmoid(x.astype(d.dtype))),
        "entropy": d.entropy,
        "kl": lambda: d.kl_divergence(d),
        **{
            name: lambda name=name: getattr(d, name)
            for name in ["mean", "variance", "stddev", "mode"]
        },
    }
    return {name: call() for name, call in calls.items() if name not in entry.lacks.split()}
