"""A distribution scores its own draws rightly, however narrow or squashed it is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from paddlejax import distribution as D
from tests.distribution.catalog import CATALOG, is_discrete

KEY, COUNT, NARROW = jax.random.key(0), 20_000, np.exp(-20.0)


# Each with its entropy, which is minus the mean log density of its draws.
EXTREMES = {
    "Normal": (lambda: D.Normal(1.0, NARROW), stats.norm.entropy() - 20),
    "Laplace": (lambda: D.Laplace(1.0, NARROW), stats.laplace.entropy() - 20),
    "Cauchy": (lambda: D.Cauchy(1.0, NARROW), stats.cauchy.entropy() - 20),
    "Gumbel": (lambda: D.Gumbel(1.0, NARROW), stats.gumbel_r.entropy() - 20),
    "StudentT": (lambda: D.StudentT(3.0, 1.0, NARROW), stats.t(3).entropy() - 20),
    "StudentT that overflows": (lambda: D.StudentT(0.01), stats.t(0.01).entropy()),
    "LogNormal": (lambda: D.LogNormal(1.0, NARROW), stats.norm.entropy() - 19),
    "LogNormal that overflows": (lambda: D.LogNormal(200.0, 1.0), stats.norm.entropy() + 200),
    "MultivariateNormal": (
        lambda: D.MultivariateNormal([1.0, 1.0], scale_tril=NARROW * np.tril(np.ones((2, 2)))),
        2 * (stats.norm.entropy() - 20),
    ),
    "Gamma": (lambda: D.Gamma(1e18, 1e9), stats.norm.entropy()),
    "Gamma that underflows": (lambda: D.Gamma(0.005, 1.0), stats.gamma(0.005).entropy()),
    "Beta": (lambda: D.Beta(1e18, 1e18), stats.norm(0, 8e18**-0.5).entropy()),
    "Beta near 1": (lambda: D.Beta(1e12, 2.0), stats.gamma(2, 0, 1e-12).entropy()),
    "Beta at both ends": (lambda: D.Beta(0.02, 0.05), stats.beta(0.02, 0.05).entropy()),
    "Dirichlet": (
        lambda: D.Dirichlet([0.01, 0.01, 1.0]),
        stats.dirichlet([0.01, 0.01, 1]).entropy(),
    ),
    "LKJCholesky": (lambda: D.LKJCholesky(2, 1e9), stats.norm(0, 2e9**-0.5).entropy()),
    "LKJCholesky at 1": (
        lambda: D.LKJCholesky(2, 0.005),
        stats.beta(0.005, 0.005, -1, 2).entropy(),
    ),
    "tanh": (
        lambda: D.TanhTransform()(D.Independent(D.Normal([1.0], NARROW), 1)),
        stats.norm.entropy() - 20 + np.log(1 - np.tanh(1) ** 2),
    ),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_the_mean_score_is_minus_the_entropy(name):
    build, entropy = EXTREMES[name]
    scores = np.asarray(build().rsample_and_log_prob(KEY, (COUNT,))[1], float)
    assert abs(scores.mean() + entropy) < 4 * scores.std() / COUNT**0.5
    assert scores.std() > 0.5


@pytest.mark.parametrize("name", [name for name in CATALOG if not is_discrete(name)])
def test_ordinary_draws_and_their_gradients_are_those_of_the_two_calls(name):
    def total(scored):
        x, log_prob = scored
        return (x * x / 7).sum() + log_prob.sum(), scored

    def apart(d):
        x = d.rsample(KEY, (8,))
        return total((x, d.log_prob(x)))

    def together(d):
        return total(d.rsample_and_log_prob(KEY, (8,)))

    both = jax.jit(lambda d: [jax.grad(f, has_aux=True)(d) for f in (together, apart)])
    for found, expected in zip(*map(jax.tree.leaves, both(CATALOG[name].make())), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_a_subclass_that_changes_its_density_is_scored_by_it():
    class Tempered(D.Normal):
        def log_prob(self, value):
            return super().log_prob(value) / 2

    x, log_prob = Tempered(0.0, 1.0).rsample_and_log_prob(KEY)
    assert log_prob == pytest.approx(stats.norm.logpdf(x) / 2)


TANH, SIGMOID, EXP = D.TanhTransform(), D.SigmoidTransform(), D.ExpTransform()
SQUASHED = {
    "tanh": lambda: (D.Normal(8.0, 3.0), TANH),
    "scaled tanh": lambda: (D.Normal(0.0, 30.0), TANH, D.AffineTransform(-0.3, 0.3)),
    "sigmoid": lambda: (D.Cauchy(0.0, 50.0), SIGMOID),
    "exp": lambda: (D.Normal(0.0, 100.0), EXP),
    "exp of gamma": lambda: (D.Gamma(0.01, 1.0), EXP),
    "shifted gamma": lambda: (D.Gamma(0.01, 1.0), D.AffineTransform(5.0, -2.0)),
    "shifted beta": lambda: (D.Beta(0.02, 0.02), D.AffineTransform(0.1, 7.3)),
    "shifted uniform": lambda: (D.Uniform(0.1, 0.7), D.AffineTransform(1e4, 0.3)),
    "power": lambda: (D.Gamma(0.01, 1.0), D.PowerTransform(3.0)),
    "root": lambda: (D.Gamma(0.01, 1.0), D.PowerTransform(0.1)),
    "reciprocal": lambda: (D.Gamma(0.01, 1.0), D.PowerTransform(-2.0)),
    "folded": lambda: (D.Normal(0.0, 30.0), TANH, D.AbsTransform()),
    "nested": lambda: (TANH(D.Normal(0.0, 30.0)), D.AffineTransform(1.0, 1.0), EXP),
    "simplex": lambda: (D.Normal(np.zeros(4), 60.0), D.StickBreakingTransform()),
    "stacked": lambda: (
        D.Independent(D.Normal(np.zeros(2), 99.0), 1),
        D.IndependentTransform(D.StackTransform([TANH(D.AffineTransform(1.0, 1.0)), EXP]), 1),
        D.ReshapeTransform((2,), (1, 2)),
    ),
}


@pytest.mark.parametrize("name", SQUASHED)
def test_every_squashed_draw_has_a_finite_log_density(name):
    base, *transforms = SQUASHED[name]()

    @jax.jit
    def draws(d):
        plain = D.ChainTransform(d.transforms).forward(d.base.sample(KEY, (COUNT,)))
        return d.sample(KEY, (COUNT,)), plain

    d = D.TransformedDistribution(base, transforms)
    y, plain = draws(d)
    assert np.isfinite(jax.jit(d.log_prob)(y)).all()
    usual = abs(plain) < 1e30
    np.testing.assert_allclose(
        y[usual], plain[usual], rtol=2e-6, atol=1e-3 if name == "root" else 2e-6
    )


def test_a_draw_that_is_held_inside_keeps_its_gradient():
    def mean_draw(loc):
        return D.AffineTransform(loc, 1.0)(D.Gamma(0.01, 1.0)).rsample(KEY, (64,)).mean()

    assert jax.jit(jax.grad(mean_draw))(5.0) == 1


def test_an_even_power_of_both_signs_is_not_clipped():
    squares = D.PowerTransform(2.0)(D.Uniform(-1.0, 2.0)).sample(KEY, (COUNT,))
    assert jnp.mean(squares < 0.25) == pytest.approx(1 / 3, abs=0.02)
