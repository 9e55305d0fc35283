"""Seeded parameters and values for the accuracy grid. All are exact in float32."""

import numpy as np
from scipy import stats


def single(x):
    return np.asarray(x, np.float32).astype(float)


class Draws:
    """Ordinary draws, or extreme ones that spread over many orders of magnitude."""

    def __init__(self, random, extreme):
        self.random, self.extreme = random, extreme

    def magnitude(self, low=-6, high=7, size=None):
        return 10 ** self.random.uniform(*((low, high) if self.extreme else (-0.7, 1.3)), size)

    def signed(self, low=-6, high=7, size=None):
        return self.magnitude(low, high, size) * self.random.choice([-1, 1], size)

    def chance(self, low=-20):
        if not self.extreme:
            return self.random.uniform(0.05, 0.95)
        near_half = 0.5 + self.signed(-6, -1)
        return self.random.choice([self.magnitude(low, -1), 1 - self.magnitude(-7, -1), near_half])

    def count(self, high):
        return np.ceil(self.magnitude(0, high) * 2)

    def level(self):
        if not self.extreme:
            return self.random.uniform(0.02, 0.98)
        return self.random.choice(
            [self.magnitude(-30, -6), self.magnitude(-6, -1), 1 - self.magnitude(-6, -1)]
        )

    def located(self):
        scale = self.magnitude(-15, 15)
        return {"loc": scale * self.signed(-3, 4), "scale": scale}

    def matrix(self, kind):
        factor = np.tril(self.random.normal(0, 0.4, (3, 3)), -1) + np.diag(
            self.random.uniform(0.5, 2, 3)
        )
        factor *= self.magnitude(-5, 5, (3, 1))
        matrix = factor if kind == "scale_tril" else factor @ factor.T
        spread = np.abs(np.diag(factor)) ** (-1 if kind == "precision_matrix" else 1)
        return {"loc": spread * self.signed(-2, 2, 3), kind: matrix}


def _interval(loc, scale):
    return {"low": loc, "high": loc + scale}


# Each row: the family, its parameters, and the SciPy distribution that places its values.
FAMILIES = [
    ("Normal", Draws.located, stats.norm),
    (
        "LogNormal",
        lambda d: {
            "loc": d.signed(-2, 1.3),
            "scale": d.magnitude(-4, 0.5) / (1 if d.extreme else 8),
        },
        lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc)),
    ),
    (
        "Uniform",
        lambda d: _interval(**d.located()),
        lambda low, high: stats.uniform(low, high - low),
    ),
    ("Laplace", Draws.located, stats.laplace),
    ("Cauchy", Draws.located, stats.cauchy),
    ("Gumbel", Draws.located, stats.gumbel_r),
    ("StudentT", lambda d: {"df": d.magnitude(-1, 12), **d.located()}, stats.t),
    (
        "Exponential",
        lambda d: {"rate": d.magnitude(-15, 15)},
        lambda rate: stats.expon(0, 1 / rate),
    ),
    (
        "Gamma",
        lambda d: {"concentration": d.magnitude(-4), "rate": d.magnitude()},
        lambda concentration, rate: stats.gamma(concentration, 0, 1 / rate),
    ),
    ("Chi2", lambda d: {"df": d.magnitude(-3)}, stats.chi2),
    (
        "Beta",
        lambda d: {"alpha": d.magnitude(), "beta": d.magnitude()},
        lambda alpha, beta: stats.beta(alpha, beta),
    ),
    ("ContinuousBernoulli", lambda d: {"probs": d.chance()}, lambda probs: stats.uniform()),
    ("Bernoulli", lambda d: {"probs": d.chance()}, lambda probs: stats.bernoulli(0.5)),
    ("Bernoulli", lambda d: {"logits": d.signed(-4, 1.7)}, lambda logits: stats.bernoulli(0.5)),
    ("Geometric", lambda d: {"probs": d.chance(-12)}, lambda probs: stats.geom(probs, -1)),
    ("Poisson", lambda d: {"rate": d.magnitude(-8, 5)}, lambda rate: stats.poisson(rate)),
    (
        "Binomial",
        lambda d: {"total_count": d.count(5), "probs": d.chance(-12)},
        lambda total_count, probs: stats.binom(total_count, probs),
    ),
    ("Categorical", lambda d: {"logits": d.signed(-1, 1.5, 4)}, lambda logits: stats.randint(0, 4)),
    ("Categorical", lambda d: {"probs": d.magnitude(-12, 0, 4)}, lambda probs: stats.randint(0, 4)),
    ("Multinomial", lambda d: {"total_count": d.count(4), "probs": d.magnitude(-6, 0, 3)}, None),
    ("Dirichlet", lambda d: {"concentration": d.magnitude(-4, 7, 3)}, None),
    ("MultivariateNormal", lambda d: d.matrix("scale_tril"), None),
    ("MultivariateNormal", lambda d: d.matrix("covariance_matrix"), None),
    ("MultivariateNormal", lambda d: d.matrix("precision_matrix"), None),
    ("LKJCholesky", lambda d: {"dim": 3, "concentration": d.magnitude(-2, 4)}, None),
]


def vector_value(family, parameters, random):
    if family == "Multinomial":
        probs = parameters["probs"]
        return random.multinomial(int(parameters["total_count"]), probs / probs.sum())
    if family == "Dirichlet":
        # Multiples of 2**-24, so that the sum is exactly 1.
        parts = np.maximum(np.round(random.dirichlet(parameters["concentration"]) * 2**24), 1)
        parts[parts.argmax()] += 2**24 - parts.sum()
        return parts / 2**24
    if family == "MultivariateNormal":
        return parameters["loc"] * random.uniform(0.5, 1.5, 3)
    spread = (1 + parameters["concentration"]) ** -0.5
    rows = np.eye(3) + np.tril(random.normal(0, spread, (3, 3)), -1)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def neighbour(parameters, random, size):
    """Parameters that differ by about this fraction. Counts stay, and sometimes one other does."""
    kept = {"total_count", random.choice([*parameters, *[None] * 2 * len(parameters)][1:])}
    moved = {}
    for name, value in parameters.items():
        factor = np.exp(size * random.normal(size=np.shape(value))) if name not in kept else 1
        if name.endswith("matrix"):
            moved[name] = (
                value * np.outer(np.diag(factor), np.diag(factor)) if np.ndim(factor) else value
            )
        elif name == "probs" and not np.ndim(value):
            moved[name] = value * factor / (value * factor + 1 - value)
        elif name == "loc" and "scale" in parameters:
            moved[name] = value + parameters["scale"] * (factor - 1)
        else:
            moved[name] = value * factor
    return moved
