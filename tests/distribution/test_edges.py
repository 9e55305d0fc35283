"""Edges of the support, degenerate parameters and the limits of float32."""

from math import inf, log, nan

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from paddlejax import distribution as D
from paddlejax.distribution import kl_divergence as kl
from tests.distribution.catalog import CATALOG, WITH_TWINS, is_discrete
from tests.support.accuracy import references

# A function, its arguments, its value and its gradient. None stands for an infinite derivative.
EDGES = {
    "Gamma at 0": (lambda a, b, x: D.Gamma(a, b).log_prob(x), [1, 2, 0], log(2), [None, 0.5, -2]),
    "Gamma off": (lambda a, b: D.Gamma(a, b).log_prob(-1), [2, 2], -inf, [0, 0]),
    "Gamma underflow": (
        lambda a, b: D.Gamma(a, b).log_prob(1e-30),
        [1, 1e-30],
        log(1e-30),
        [log(1e-60) + np.euler_gamma, 1e30],
    ),
    "Gamma cdf at 0": (lambda b, x: D.Gamma(1, b).cdf(x), [2, 0], 0, [0, 2]),
    "Beta at 1": (lambda a, x: D.Beta(a, 1).log_prob(x), [6, 1], log(6), [1 / 6, 5]),
    "Dirichlet face": (
        lambda b: D.Dirichlet([1, b, 1]).log_prob([0, 0.5, 0.5]),
        [2],
        log(3),
        [5 / 6 - log(2)],
    ),
    "Poisson of 0": (lambda r: D.Poisson(r).log_prob(0), [0], 0, [-1]),
    "Poisson cdf of 0": (lambda r: D.Poisson(r).cdf(0), [0], 1, [-1]),
    "Poisson KL from 0": (lambda a, b: kl(D.Poisson(a), D.Poisson(b)), [0, 1.5], 1.5, [None, 1]),
    "Poisson entropy of 0": (lambda r: D.Poisson(r).entropy(), [0], 0, [None]),
    "Bernoulli of 0": (lambda p: D.Bernoulli(p).log_prob(0), [0], 0, [-1]),
    "Bernoulli of 1": (lambda p: D.Bernoulli(p).log_prob(1), [1], 0, [1]),
    "Bernoulli KL from 1": (
        lambda p, q: kl(D.Bernoulli(p), D.Bernoulli(q)),
        [1, 0.25],
        log(4),
        [None, -4],
    ),
    "infinite logit": (lambda x: D.Bernoulli(logits=x).entropy(), [inf], 0, [0]),
    "infinite logit KL": (
        lambda p, q: kl(D.Bernoulli(logits=p), D.Bernoulli(logits=q)),
        [-inf, 0],
        log(2),
        [0, 0.5],
    ),
    "equal infinite logits": (
        lambda p, q: kl(D.Bernoulli(logits=p), D.Bernoulli(logits=q)),
        [inf, inf],
        0,
        [0, 0],
    ),
    "probs against logits": (
        lambda p, q: kl(D.Bernoulli(p), D.Bernoulli(logits=q)),
        [0, 0],
        log(2),
        [None, 0.5],
    ),
    "Binomial of 0": (lambda p: D.Binomial(10, p).log_prob(0), [0], 0, [-10]),
    "Binomial of 1": (lambda p: D.Binomial(10, p).log_prob(10), [1], 0, [10]),
    "Binomial of no trials": (lambda p: D.Binomial(0, p).entropy(), [0.5], 0, [0]),
    "Binomial KL from 0": (
        lambda q: kl(D.Binomial(9, 0), D.Binomial(4, q)),
        [0.5],
        4 * log(2),
        [8],
    ),
    "Geometric of 1": (lambda p: D.Geometric(p).log_prob(0), [1], 0, [1]),
    "Geometric KL from 1": (
        lambda p, q: kl(D.Geometric(p), D.Geometric(q)),
        [1, 0.4],
        -log(0.4),
        [None, -2.5],
    ),
    "zero probability": (
        lambda a, b: D.Categorical(probs=[a, b, 0.5]).log_prob(0),
        [0.5, 0],
        -log(2),
        [1, -1],
    ),
    "zero probabilities KL": (
        lambda b: kl(D.Categorical(probs=[1, 0]), D.Categorical(probs=[1, b])),
        [0],
        0,
        [1],
    ),
    "one class left": (lambda a: D.Categorical([a, -inf]).entropy(), [3], 0, [0]),
    "mask of -1e30": (
        lambda a: kl(D.Categorical([a, 0, -1e30]), D.Categorical([0, 0, -3e38])),
        [0],
        0,
        [0],
    ),
    "underflowed but possible": (
        lambda a: kl(D.Categorical([a, -200]), D.Categorical([0, -inf])),
        [0],
        inf,
        [None],
    ),
    "Multinomial zero": (lambda b: D.Multinomial(3, [1, b]).log_prob([3, 0]), [0], 0, [-3]),
    "Uniform widest": (lambda h: D.Uniform(-3e38, h).cdf(0), [3e38], 0.5, [0]),
    "Normal tiny scale": (
        lambda m, s: D.Normal(m, s).log_prob(2e-30),
        [0, 1e-30],
        66.158614,
        [2e30, 3e30],
    ),
    "Normal huge scales": (
        lambda s: kl(D.Normal(0, s), D.Normal(0, 1e30)),
        [1e-30],
        log(1e60) - 0.5,
        [-1e30],
    ),
    "Normal cdf at inf": (lambda m, s: D.Normal(m, s).cdf(inf), [0, 1], 1, [0, 0]),
    "Normal cdf far off": (lambda s: D.Normal(0, s).cdf(1), [1e-20], 1, [0]),
    "Gumbel overflow": (lambda m: D.Gumbel(m, 0.01).prob(-1), [0], 0, [0]),
    "Geometric tiny KL": (lambda p: kl(D.Geometric(p), D.Geometric(1e-20)), [1e-20], 0, [0]),
    "Laplace peak": (lambda m: D.Laplace(m, 0.5).log_prob(0), [0], 0, [0]),
    "Cauchy far": (lambda s: D.Cauchy(0, s).log_prob(1e30), [1e-20], log(1e-80 / np.pi), [1e20]),
    "Gumbel far": (lambda m: D.Gumbel(m, 1).cdf(-200), [0], 0, [0]),
    "StudentT centre": (lambda df, x: D.StudentT(df).cdf(x), [1, 0], 0.5, [0, 1 / np.pi]),
    "StudentT far": (lambda x: D.StudentT(1).cdf(x), [-1e15], 1e-15 / np.pi, [1e-30 / np.pi]),
    "flat ContinuousBernoulli": (
        lambda p: D.ContinuousBernoulli(p).icdf(0.25),
        [0.5],
        0.25,
        [0.375],
    ),
    "saturated sigmoid": (
        lambda p: D.ContinuousBernoulli(p).log_prob(1),
        [1],
        log(24 * log(2)),
        [None],
    ),
}


@pytest.mark.parametrize("name", EDGES)
def test_value_and_gradient(name):
    f, arguments, value, slopes = EDGES[name]
    both = jax.jit(jax.value_and_grad(f, range(len(arguments))))
    actual, gradient = both(*map(float, arguments))
    np.testing.assert_allclose(actual, value, 1e-5, 0 if value else 1e-6)
    assert np.isfinite(gradient).all()
    for found, expected in zip(gradient, slopes, strict=True):
        if expected is not None:
            np.testing.assert_allclose(found, expected, 1e-5, 0 if expected else 1e-6)


@pytest.mark.parametrize("name", WITH_TWINS)
def test_the_ends_of_the_line_and_of_the_levels(name):
    d, twin = CATALOG[name].make(), CATALOG[name].scipy()
    x = np.array([-inf, -3e38, -1, 0, 0.5, 1, 3e38, inf, nan], np.float32)
    x = np.stack([x, x], -1)
    with np.errstate(all="ignore"):
        cdf = np.where(abs(x) > 1e38, x > 0, twin.cdf(np.clip(np.float64(x), -9, 9)))
        log_prob = (twin.logpmf if is_discrete(name) else twin.logpdf)(np.float64(x[2:6]))
    np.testing.assert_allclose(d.cdf(x), cdf, 1e-4, 1e-37)
    actual = np.asarray(d.log_prob(x))
    np.testing.assert_allclose(actual[2:6], log_prob, 1e-5)
    assert (actual[[0, 7]] == -inf).all()
    assert (actual[[1, 6]] < -100).all()
    assert np.isnan(actual[8]).all()

    levels = np.array([0, 1, -0.1, 1.1, inf, -inf, nan, nan, nan], np.float32)
    ends = np.asarray(d.icdf(np.stack([levels, levels], -1)))
    np.testing.assert_allclose(ends[:2], np.broadcast_arrays(*twin.support(), ends[0])[:2], 1e-6)
    assert np.isnan(ends[2:]).all()
    if is_discrete(name):
        counts = np.float32(twin.ppf(np.geomspace(1e-20, 0.9999, 9)[:, None] ** 0.3))
        np.testing.assert_array_equal(d.icdf(d.cdf(counts)), counts)


def test_categorical_cdf_and_icdf_skip_masked_classes():
    d = D.Categorical(probs=[0, 1, 0, 3, 0])
    np.testing.assert_allclose(d.cdf([-1, 0, 1.5, 2, 3, 9]), [0, 0, 0.25, 0.25, 1, 1])
    np.testing.assert_array_equal(d.icdf([0, 0.25, 0.26, 1, 2]), [1, 1, 3, 3, -1])
    np.testing.assert_array_equal(d.log_prob([-1, 0, 1.5, 5]), -inf)
    np.testing.assert_allclose(d.probs([[1], [3]]), [[0.25], [0.75]], 1e-6)


def test_modes_that_lie_on_an_edge_or_do_not_exist():
    beta = D.Beta([0.5, 1, 3, 1, 0.5, 2], [2, 3, 1, 1, 0.5, 4])
    np.testing.assert_allclose(beta.mode, [0, 0, 1, 0.5, nan, 0.25])
    dirichlet = D.Dirichlet([[1, 1], [1, 3], [0.5, 3]])
    np.testing.assert_allclose(dirichlet.mode, [[0.5, 0.5], [0, 1], [nan, nan]])
    np.testing.assert_allclose(D.StudentT([1, 2, 4]).variance, [nan, inf, 2], 1e-6)


def test_multinomial_mode_is_the_likeliest_outcome():
    probs = np.random.default_rng(0).dirichlet([0.7] * 3, 50)
    outcomes = np.array([(i, j, 7 - i - j) for i in range(8) for j in range(8 - i)])
    likeliest = [outcomes[stats.multinomial(7, p).pmf(outcomes).argmax()] for p in probs]
    np.testing.assert_array_equal(D.Multinomial(7, probs).mode, likeliest)


def test_a_16_bit_probability_vector_is_on_the_simplex():
    thirds = jnp.full(3, 1 / 3, jnp.bfloat16)
    np.testing.assert_allclose(D.Dirichlet([1, 1, 1]).log_prob(thirds), log(2), 1e-5)
    assert D.Dirichlet([1, 1, 1]).log_prob(thirds.astype("float32")) == -inf


def test_beta_kl_where_one_parameter_dwarfs_the_other():
    small = np.float32([1e-9, 1e-6, 1e-4, 7e-4, 1e-3, 1e-2])
    a, b = (np.full_like(small, x) for x in (0.1, 0.101))
    expected = [
        float(
            references.Beta(*map(references.mp.mpf, (x, s))).kl(
                references.Beta(*map(references.mp.mpf, (y, s)))
            )
        )
        for x, y, s in zip(a.tolist(), b.tolist(), small.tolist(), strict=True)
    ]
    np.testing.assert_allclose(kl(D.Beta(a, small), D.Beta(b, small)), expected, 1e-4)
    p, q = (D.Dirichlet(np.stack([small, x], -1)) for x in (a, b))
    np.testing.assert_allclose(kl(p, q), expected, 1e-4)
