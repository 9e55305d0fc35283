"""KL divergences between families. The mpmath grid has their digits."""

import itertools

import jax
import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats

from paddlejax import distribution as D
from paddlejax.distribution import _distribution
from paddlejax.distribution import kl_divergence as kl
from tests.support.accuracy.references import pairs
from tests.support.compiling import quick_jit

_SLOPE = np.log(0.3 / 0.7)
MEMBERS = {
    "Beta": ({"alpha": 2.5, "beta": 1.5}, stats.beta(2.5, 1.5)),
    "ContinuousBernoulli": ({"probs": 0.3}, stats.truncexpon(-_SLOPE, 0, -1 / _SLOPE)),
    "Exponential": ({"rate": 2}, stats.expon(0, 0.5)),
    "Gamma": ({"concentration": 3, "rate": 4}, stats.gamma(3, 0, 0.25)),
    "Gumbel": ({"loc": 0.5, "scale": 2}, stats.gumbel_r(0.5, 2)),
    "Laplace": ({"loc": -1, "scale": 1.5}, stats.laplace(-1, 1.5)),
    "Normal": ({"loc": 0.25, "scale": 0.75}, stats.norm(0.25, 0.75)),
    "Uniform": ({"low": 0, "high": 1}, stats.uniform()),
}
# Of these, torch has no rule either.
UNKNOWN = {
    *itertools.product(["Beta", "ContinuousBernoulli", "Laplace"], ["Gumbel"]),
    *((name, "Laplace") for name in MEMBERS if name != "Normal"),
    *itertools.product(["ContinuousBernoulli"], ["Beta", "Gamma"]),
}
PAIRS = [pair for pair in itertools.permutations(MEMBERS, 2) if pair not in UNKNOWN]


def _covers(q, p):
    return q.support()[0] <= p.support()[0] and p.support()[1] <= q.support()[1] + 1e-12


def test_the_references_are_the_integrals():
    for names in PAIRS:
        (first, p), (second, q) = (MEMBERS[name] for name in names)
        if _covers(q, p):
            x = p.ppf(stats.norm.cdf(z := np.linspace(-6, 6, 4001)))
            expected = integrate.simpson(stats.norm.pdf(z) * (p.logpdf(x) - q.logpdf(x)), x=z)
            first, second = (jax.tree.map(mp.mpf, side) for side in (first, second))
            actual = float(pairs.kl(names[0], first, names[1], second))
            assert actual == pytest.approx(expected, rel=1e-4), names


def test_a_wider_support_gives_infinity_in_the_joint_shape():
    wider = [names for names in PAIRS if not _covers(*(MEMBERS[n][1] for n in names[::-1]))]
    assert len(wider) == 21

    @quick_jit
    def divergences(zeros):
        def build(name, zeros):
            return getattr(D, name)(**{key: x + zeros for key, x in MEMBERS[name][0].items()})

        return [kl(build(p, zeros), build(q, zeros[:, None])) for p, q in wider]

    np.testing.assert_array_equal(divergences(np.zeros(2)), np.full((21, 2, 2), np.inf))


def test_supports_that_depend_on_the_parameters():
    @quick_jit
    def divergences(low, high):
        u, ends = D.Uniform(low, high), np.array([0, 0, 1, 1])
        return [
            kl(u, D.Exponential(1)),
            kl(u, D.Gamma(1, 1)),
            kl(u, D.Beta(1, 1)),
            kl(u, D.ContinuousBernoulli(0.5)),
            kl(D.ContinuousBernoulli(0.5), u),
            kl(D.Poisson(ends), D.Binomial(2, 0.5)),
            kl(D.Bernoulli([0, 1, 0, 1]), D.Poisson(ends)),
        ]

    inf, ln2 = np.inf, np.log(2)
    expected = [
        *[[0.5, inf, 1 - ln2, 0.75 + ln2]] * 2,
        *[[0, inf, inf, ln2]] * 2,
        [0, ln2, ln2, inf],
        [2 * ln2, 2 * ln2, inf, inf],
        [0, inf, 1, 1],
    ]
    actual = divergences(np.float32([0, -1, 0, 0.5]), np.float32([1, 1, 2, 1]))
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-7)


def test_invalid_parameters_give_nan_and_not_infinity():
    assert np.isnan(quick_jit(lambda scale: kl(D.Normal(0, scale), D.Chi2(1)))(-1.0))


def test_a_users_rule_comes_before_ours(monkeypatch):
    monkeypatch.setattr(_distribution, "_KL_RULES", {})
    D.register_kl(D.Normal, D.Laplace)(lambda p, q: "theirs")
    assert kl(D.Normal(0, 1), D.Laplace(0, 1)) == "theirs"
