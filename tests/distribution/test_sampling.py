"""Seeded goodness-of-fit tests, at ordinary, tiny and huge parameters."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from paddlejax import distribution as D
from tests.distribution.catalog import CATALOG, WITH_TWINS, is_discrete
from tests.support.compiling import quick_jit

KEY, COUNT, LEAST_P_VALUE = jax.random.key(1), 40_000, 1e-4


def draw(d):
    return np.asarray(d.sample(KEY, (COUNT,)))


def assert_fits(draws, twin, discrete=False):
    """A Kolmogorov-Smirnov test for each column. A count is first spread over its own mass."""
    draws = np.asarray(draws, float)
    levels = twin.cdf(draws)
    if discrete:
        assert (draws == np.floor(draws)).all()
        levels -= twin.pmf(draws) * np.random.default_rng(0).random(draws.shape)
    assert (stats.kstest(levels, "uniform").pvalue > LEAST_P_VALUE).all()


def assert_rates(counts, probs):
    assert (
        stats.chisquare(counts, np.multiply(probs, np.sum(counts) / np.sum(probs))).pvalue
        > LEAST_P_VALUE
    )


@pytest.mark.parametrize("name", WITH_TWINS)
def test_ordinary_parameters(name):
    assert_fits(draw(CATALOG[name].make()), CATALOG[name].scipy(), is_discrete(name))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Gamma", [[0.1, 1.0], [1e-3, 1e20]]),
        ("Gamma", [[0.999, 1e9], [1.0, 1.0]]),
        ("Beta", [[0.1, 1e8], [1e6, 1e8]]),
        ("StudentT", [[0.25, 1e12], [0, 0], [1, 1]]),
        ("Poisson", [[9.99, 10.0]]),
        ("Poisson", [[1e-3, 1e7]]),
        ("Binomial", [[1e7, 1e7], [0.5, 2**-21]]),
        ("Binomial", [[20, 21], [0.5, 0.5]]),
        ("Binomial", [[1, 1e5], [0.75, 1 - 2**-12]]),
        ("Geometric", [[1e-12, 1 - 2**-10]]),
        ("ContinuousBernoulli", [[1e-30, 0.4999]]),
        ("HalfCauchy", [[1e-20, 1e20]]),
        ("HalfNormal", [[1e-30, 1e30]]),
        ("InverseGamma", [[0.2, 1e8], [1e-10, 1e8]]),
        ("NegativeBinomial", [[1e7, 1e7], [0.25, 2**-21]]),
        ("NegativeBinomial", [[1e-3, 2], [0.5, 1 - 2**-16]]),
        ("TruncatedNormal", [[0, 1e4], [1, 1], [20, -np.inf], [np.inf, 0]]),
        ("TruncatedNormal", [[0.5, -4.9], [1e4, 1], [0, 0], [1, 0.125]]),
        ("Weibull", [[1e10, 1e-10], [0.15, 1e3]]),
    ],
)
def test_extreme_parameters(name, parameters):
    entry = CATALOG[name]
    entry = entry._replace(parameters=dict(zip(entry.parameters, parameters, strict=True)))
    assert_fits(draw(entry.make()), entry.scipy(), is_discrete(name))


def test_counts_too_large_to_be_exact_keep_their_spread():
    for d in [D.Poisson([1e10, 1e11]), D.Binomial([1e10, 1e11], [0.25, 0.5])]:
        assert_fits(draw(d), stats.norm(np.float64(d.mean), np.float64(d.stddev)))


def test_a_tiny_concentration_underflows_at_the_right_rate():
    a = np.array([1e-3, 1e-2])
    d = D.Gamma(a, 1)
    x = draw(d)
    assert np.isfinite(d.log_prob(x)).all()
    for column, edges in zip(
        x.T, special.gammainc(a[:, None], [0, 1e-37, 1e-20, 1e-5, 0.1, np.inf]), strict=True
    ):
        assert_rates(np.histogram(column, [0, 1e-37, 1e-20, 1e-5, 0.1, np.inf])[0], np.diff(edges))


def test_certain_and_impossible_outcomes():
    for d, expected in [
        (D.Bernoulli([0, 1]), [0, 1]),
        (D.Bernoulli(logits=[-np.inf, np.inf]), [0, 1]),
        (D.Poisson([0, 1e-20]), [0, 0]),
        (D.Binomial([0, 9], [0.5, 1]), [0, 9]),
        (D.Geometric([1, 1]), [0, 0]),
    ]:
        assert (draw(d) == expected).all()


def test_a_rare_event_is_not_rounded_up_to_the_uniforms_resolution():
    def hits(key):
        return D.Bernoulli(1e-20).sample(key, (2**20,)).sum()

    # One in 2**23 draws would give eight.
    assert jax.lax.map(hits, jax.random.split(KEY, 64)).sum() == 0


def test_dirichlet():
    a = np.array(CATALOG["Dirichlet"].parameters["concentration"])
    x = draw(D.Dirichlet(a))
    assert_fits(x, stats.beta(a, a.sum(-1, keepdims=True) - a))

    tiny = D.Dirichlet([[1e-3] * 3, [1e-20, 2e-20, 1e-20]])
    x = draw(tiny)
    assert (x.max(-1) < 0.5).mean() < 1e-4
    assert np.isfinite(tiny.log_prob(x)).all()
    assert_rates(np.bincount(x[:, 1].argmax(-1)), [1, 2, 1])


@pytest.mark.parametrize("kind", ["logits", "probs"])
def test_categorical(kind):
    probs = np.array([[0.5, 0, 0.125, 0.375, 0], [0, 0.25, 0.5, 0.125, 0.125]])
    with np.errstate(divide="ignore"):
        d = D.Categorical(**{kind: np.log(probs) + 100 if kind == "logits" else 3 * probs})
    one_a_key = np.asarray(jax.vmap(d.sample)(jax.random.split(KEY, COUNT)))
    for draws in [draw(d), one_a_key]:
        for column, row in zip(draws.T, probs, strict=True):
            counts = np.bincount(column, minlength=5)
            assert counts[row == 0].sum() == 0
            assert_rates(counts[row > 0], row[row > 0])


@pytest.mark.parametrize("likely", [0, 500_000, 1_000_000])
def test_rare_classes_are_drawn_at_their_rate(likely):
    """Each is far below the spacing of a float32 cdf, and below the sampler's unit of 2**-31."""
    probs = np.full(1_000_001, 2e-10)
    probs[likely] = 1 - 2e-4
    draws = np.asarray(D.Categorical(np.log(probs)).sample(KEY, (2_000_000,)))
    rare = draws[draws != likely]
    assert stats.binomtest(len(rare), len(draws), 2e-4).pvalue > LEAST_P_VALUE
    assert_fits(rare, stats.uniform(0, 1e6))
    assert_rates(np.bincount(rare % 5), [1] * 5)


def test_multinomial():
    weights = np.array(CATALOG["Multinomial"].parameters["probs"])
    probs = weights / weights.sum(-1, keepdims=True)
    x = draw(CATALOG["Multinomial"].make())
    assert (x.sum(-1) == [4, 60]).all()
    assert_fits(x, stats.binom([[4], [60]], probs), discrete=True)
    outcomes = [k for k in itertools.product(range(5), repeat=3) if sum(k) == 4]
    counts = [(x[:, 0] == k).all(-1).sum() for k in outcomes]
    assert_rates(counts, stats.multinomial(4, probs[0]).pmf(outcomes))


@pytest.mark.parametrize("name", ["MultivariateNormal", "MultivariateNormalDiag", "Independent"])
def test_normal_vectors(name):
    loc, spread = map(np.array, CATALOG[name].parameters.values())
    factor = (
        np.linalg.cholesky(spread)
        if name == "MultivariateNormal"
        else spread[..., None] * np.eye(3)
    )
    z = np.linalg.solve(factor, (draw(CATALOG[name].make()) - loc)[..., None])[..., 0]
    assert_fits(z, stats.norm())
    assert_fits((z**2).sum(-1), stats.chi2(3))


@pytest.mark.parametrize("method", ["onion", "cvine"])
def test_lkj_correlations_all_have_the_same_beta_distribution(method):
    eta = np.array([1.0, 1e-3, 1e4])
    d = D.LKJCholesky(3, eta, method)
    factors = draw(d)
    assert np.isfinite(d.log_prob(factors)).all()
    correlations = (factors @ factors.mT)[..., *np.tril_indices(3, -1)]
    np.testing.assert_allclose(correlations[:, 0].var(0), 0.25, 0.03)
    assert_fits(correlations, stats.beta(eta[:, None] + 0.5, eta[:, None] + 0.5, -1, 2))


def with_slope(f, at):
    """The results of `f` and their derivatives along a vector of ones, in float64."""
    return jax.tree.map(np.float64, quick_jit(lambda x: jax.jvp(f, (x,), (jnp.ones_like(x),)))(at))


def test_each_gamma_draw_moves_as_its_quantile_does():
    a = np.repeat(np.float32([0.05, 0.5, 1, 2, 30, 1e4]), 100)
    x, slope = with_slope(lambda a: D.Gamma(a, 1).rsample(KEY), a)
    a = np.float64(a)
    level = special.gammainc(a, x)
    above, below = (special.gammaincinv(a * factor, level) for factor in (1 + 1e-5, 1 - 1e-5))
    np.testing.assert_allclose(slope[x > 1e-37], ((above - below) / (2e-5 * a))[x > 1e-37], 1e-4)


@pytest.mark.parametrize(
    ("build", "at"),
    [
        (lambda a: D.Gamma(a, 1), [2, 1e-2, 1e8]),
        (D.Chi2, [0.5, 3, 50]),
        (lambda a: D.Beta(a, 2), [1e-2, 1, 40]),
        (lambda a: D.Dirichlet(jnp.stack([a, a * 0 + 1, a * 0 + 2], -1)), [0.1, 1, 40]),
        (lambda df: D.StudentT(df, 0, 1), [9, 12, 40]),
    ],
    ids=["Gamma", "Chi2", "Beta", "Dirichlet", "StudentT"],
)
def test_implicit_gradients_are_unbiased(build, at):
    def draws_and_their_mean(a):
        d = build(a)
        x = d.rsample(KEY, (COUNT,))
        return (x**2, d.variance) if isinstance(d, D.StudentT) else (x, d.mean)

    _, (slopes, exact) = with_slope(draws_and_their_mean, np.float32(at))
    assert (abs(slopes.mean(0) - exact) <= 4.5 * slopes.std(0) / COUNT**0.5 + 1e-6).all()


def test_only_rsample_has_a_gradient_and_both_draw_alike():
    assert jax.grad(lambda m: D.Normal(m, 1).sample(KEY))(0.0) == 0
    assert jax.grad(lambda m: D.Normal(m, 1).rsample(KEY))(0.0) == 1
    assert D.Normal(0, 1).sample(KEY) == D.Normal(0, 1).rsample(jax.random.PRNGKey(1))


def test_a_relaxed_bernoulli_is_a_logistic_logit():
    relaxed = jax.jit(lambda d: d.rsample(KEY, (COUNT,), temperature=0.5))(D.Bernoulli(0.25))
    assert_fits(relaxed, stats.logistic(-np.log(3) / 0.5, 2))


def test_underflowing_draws_leave_a_monte_carlo_kl_a_finite_gradient():
    def estimate(a):
        pairs = [(D.Gamma(a, 1), D.Gamma(50, 1)), (D.Beta(a, a), D.Beta(5, 5))]
        pairs.append((D.Dirichlet(jnp.stack([a, a], -1)), D.Dirichlet([5, 5])))
        return sum(q.log_prob(p.rsample(KEY)).sum() for p, q in pairs)

    assert np.isfinite(
        quick_jit(jax.grad(estimate))(np.repeat(np.float32([0.03, 1e-22]), 1000))
    ).all()
