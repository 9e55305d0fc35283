"""KL divergences between families, as `-H(p) - E[ln q(x)]` from the moments of `p`."""

import mpmath as mp
from mpmath import digamma, exp, log, loggamma, pi, sqrt

from tests.support.accuracy import references
from tests.support.accuracy.references.common import log_beta, xlogy


def moments(family, **given):
    """Those of `mean`, `variance`, `E[ln x]`, `E[ln(1 - x)]` and `E[exp(t x)]` that are needed."""
    p = getattr(references, family)(**given)
    match family:
        case "Normal":
            growth = lambda t: exp(t * p.loc + (t * p.scale) ** 2 / 2)  # noqa: E731
            return {"mean": p.loc, "variance": p.scale**2, "growth": growth}
        case "Laplace":
            return {"mean": p.loc, "variance": 2 * p.scale**2}
        case "Gumbel":
            return {"mean": p.loc + mp.euler * p.scale, "variance": (pi * p.scale) ** 2 / 6}
        case "Gamma" | "Exponential":
            a, b = p.concentration, p.rate
            logs = {"log": digamma(a) - log(b), "growth": lambda t: (1 - t / b) ** -a}
            return {"mean": a / b, "variance": a / b**2, **logs}
        case "Beta":
            a, b = p.concentration
            return {
                "mean": a / (a + b),
                "variance": p.variance(),
                "log": digamma(a) - digamma(a + b),
            }
        case "ContinuousBernoulli":
            return {"mean": p.mean(), "variance": p.variance()}
        case "Bernoulli":
            return {"mean": exp(p.log_prob(1))}
    low, high, width = p.low, p.high, p.high - p.low
    return {
        "mean": (low + high) / 2,
        "variance": width**2 / 12,
        "log": (xlogy(high, high) - xlogy(low, low)) / width - 1,
        "log_rest": (xlogy(1 - low, 1 - low) - xlogy(1 - high, 1 - high)) / width - 1,
        "growth": lambda t: exp(t * low) * mp.expm1(t * width) / (t * width),
    }


def kl(family, parameters, other_family, other):
    p, q = getattr(references, family)(**parameters), getattr(references, other_family)(**other)
    m = moments(family, **parameters)
    match other_family:
        case "Normal":
            expected = q.log_prob(m["mean"]) - m["variance"] / q.scale**2 / 2
        case "Gumbel":
            growth = exp(q.loc / q.scale) * m["growth"](-1 / q.scale)
            expected = (q.loc - m["mean"]) / q.scale - growth - log(q.scale)
        case "Laplace":
            t = (p.loc - q.loc) / p.scale
            distance = p.scale * (t * mp.erf(t / sqrt(2)) + 2 * mp.npdf(t))
            expected = -distance / q.scale - log(2 * q.scale)
        case "Gamma":
            a, b = q.concentration, q.rate
            expected = a * log(b) - loggamma(a) + (a - 1) * m["log"] - b * m["mean"]
        case "Beta":
            a, b = q.concentration
            expected = (a - 1) * m["log"] + (b - 1) * m["log_rest"] - log_beta([a, b])
        case "Poisson":
            expected = m["mean"] * log(q.rate) - q.rate
        case "Exponential":
            expected = log(q.rate) - q.rate * m["mean"]
        case _:  # Its log density is linear.
            expected = q.log_prob(m["mean"])
    entropy = 1 + log(2 * p.scale) if family == "Laplace" else p.entropy()
    return -entropy - expected
