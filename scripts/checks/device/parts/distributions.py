"""The distributions where a compiler that regroups arithmetic would lose digits or range."""

from collections.abc import Callable
from math import exp, log, pi
from typing import Any

import jax
import numpy as np

from paddlejax import distribution as D
from tests.support import store
from tests.support.accuracy import scoring, with_paddlejax

_NEAR = 2.0**-12
# A function, its arguments and its value.
_EXTREMES: dict[str, tuple[Callable[..., Any], tuple[float, ...], float]] = {
    "Gamma variance, tiny": (lambda a, b: D.Gamma(a, b).variance, (1e-20, 1e-25), 1e30),
    "Gamma variance, huge": (lambda a, b: D.Gamma(a, b).variance, (1e30, 1e25), 1e-20),
    "Gamma density": (lambda b, x: D.Gamma(1, b).log_prob(x), (1e-30, 1e-30), log(1e-30)),
    "Gamma KL, close": (
        lambda p, q: D.kl_divergence(D.Gamma(1, p), D.Gamma(1, q)),
        (1, 1 + _NEAR),
        _NEAR - log(1 + _NEAR),
    ),
    "Beta variance": (lambda a, b: D.Beta(a, b).variance, (1e25, 1e25), 1.25e-26),
    "Normal density": (
        lambda s, x: D.Normal(0, s).log_prob(x),
        (1e-30, 2e-30),
        log(1e30) - 2 - log(2 * pi) / 2,
    ),
    "Normal slope": (jax.grad(lambda s, x: D.Normal(0, s).log_prob(x)), (1e-30, 2e-30), 3e30),
    "Normal KL, far": (
        lambda p, q: D.kl_divergence(D.Normal(0, p), D.Normal(0, q)),
        (1e-30, 1e30),
        log(1e60) - 0.5,
    ),
    "Normal KL, close": (
        lambda p, q: D.kl_divergence(D.Normal(0, p), D.Normal(0, q)),
        (1 + _NEAR, 1),
        _NEAR + _NEAR**2 / 2 - log(1 + _NEAR),
    ),
    "Cauchy tail": (lambda s, x: D.Cauchy(0, s).log_prob(x), (1e-20, 1e30), log(1e-80 / pi)),
    "Laplace tail": (lambda x: D.Laplace(0, 1).cdf(x), (-50,), exp(-50) / 2),
    "Exponential tail": (lambda r, x: D.Exponential(r).cdf(x), (2, 1e-20), 2e-20),
    "Uniform, widest": (lambda a, b: D.Uniform(a, b).cdf(0), (-3e38, 3e38), 0.5),
    "Poisson mode": (lambda r, k: D.Poisson(r).log_prob(k), (2**40, 2**40), -log(pi * 2**41) / 2),
}


def extremes(given: str) -> dict[str, Any]:
    """XLA rewrites a program differently for "arguments" and "constants", and "eager" least."""
    inputs = {name: tuple(map(np.float32, case[1])) for name, case in _EXTREMES.items()}

    def evaluate(inputs: dict[str, Any]) -> dict[str, Any]:
        return {name: case[0](*inputs[name]) for name, case in _EXTREMES.items()}

    if given == "constants":
        found = jax.jit(lambda: evaluate(inputs))()
    else:
        found = (evaluate if given == "eager" else jax.jit(evaluate))(inputs)
    return {
        "errors": {
            name: abs(float(found[name]) / expected - 1) / scoring.VALUE_TOLERANCE
            for name, (*_, expected) in _EXTREMES.items()
        }
    }


def grid(family: str, member: str) -> dict[str, Any]:
    """Values and gradients against mpmath's stored answers, at the tolerances of the tests."""
    cases = store.load("distribution_grid")["cases"]
    cases = [case for case in cases if (case["family"], case["op"]) == (family, member)]
    scored = [
        (scoring.value_error(case, value), scoring.gradient_error(case, gradient))
        for case, (value, gradient) in zip(cases, with_paddlejax.answers(cases), strict=True)
    ]
    (value, gradient), worst = np.max(scored, 0), cases[np.argmax(np.max(scored, 1))]
    return {"errors": {"value": value, "gradient": gradient}, "worst_case": scoring.inputs(worst)}
