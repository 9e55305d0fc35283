"""Tails at the edges and through transforms, enumeration, indexing and scored draws."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from paddlejax import distribution as D
from tests.distribution.catalog import CATALOG
from tests.support.compiling import quick_jit

KEY = jax.random.key(0)


def _tails(d, x):
    return jnp.stack([d.cdf(x), d.survival(x), d.log_cdf(x), d.log_survival(x)])


def _scipy(d, x):
    with np.errstate(divide="ignore"):
        return np.stack([d.cdf(x), d.sf(x), d.logcdf(x), d.logsf(x)])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (D.Normal(0, 2), stats.norm(0, 2)),
        (D.Gumbel(0, 2), stats.gumbel_r(0, 2)),
        (D.Cauchy(0, 2), stats.cauchy(0, 2)),
        (D.Uniform(0, 1), stats.uniform()),
        (D.ContinuousBernoulli(0.5), stats.uniform()),
        (D.Exponential(2), stats.expon(0, 0.5)),
        (D.Geometric(1), stats.randint(0, 1)),
        (D.Categorical([-np.inf, 0, 0, -np.inf]), stats.randint(1, 3)),
        (D.AffineTransform(1, -2)(D.Exponential(1)), stats.weibull_max(1, 1, 2)),
        (D.AffineTransform(2, -1)(D.Bernoulli(0.5)), stats.randint(1, 3)),
        (D.AbsTransform()(D.Normal(1, 2)), stats.foldnorm(0.5, 0, 2)),
        (D.ExpTransform()(D.Normal(0, 1)), stats.lognorm(1)),
    ],
    ids=lambda d: type(d).__name__,
)
def test_tails_on_and_off_the_edges_with_gradients_that_can_be_masked(ours, theirs):
    x = np.float32([-np.inf, -1, 0, 0.5, 1, 2, 3, np.inf, np.nan])

    def masked(d):
        tails = _tails(d, x[1:-2])
        return jnp.where(jnp.isfinite(tails), tails, 0).sum()

    tails, gradient = quick_jit(lambda d: (_tails(d, x), jax.grad(masked)(d)))(ours)
    np.testing.assert_allclose(tails, _scipy(theirs, x.astype(float)), 1e-5)
    assert np.isfinite(np.hstack(jax.tree.leaves(gradient))).all()


def test_transforms_keep_the_far_tails():
    @quick_jit
    def tails(x):
        falling, folded = (
            D.AffineTransform(0, -2)(D.Normal(0, 1)),
            D.AbsTransform()(D.Normal(40, 1)),
        )
        soft = D.SoftplusTransform()(D.Normal(0, 1))
        return [
            *(falling.log_cdf(-2 * x), falling.log_survival(2 * x), soft.log_survival(x)),
            *(folded.log_cdf(40 - x), folded.log_survival(40 + x), soft.log_cdf(jnp.exp(-x))),
        ]

    np.testing.assert_allclose(tails(30.0), special.log_ndtr(-30), 1e-6)


def test_a_users_cdf_gives_the_other_three():
    class Logistic(D.Distribution):
        def cdf(self, value):
            return jax.nn.sigmoid(value)

    np.testing.assert_allclose(quick_jit(_tails)(Logistic(), 1.0), _scipy(stats.logistic, 1), 1e-6)


def test_independent_tails_are_joint():
    loc, x = np.float32([[0, 1, 2], [3, 1, 0]]), np.float32([0.5, 1, -1])
    each = _scipy(stats.norm(loc), x)
    actual = quick_jit(_tails)(D.Independent(D.Normal(loc, 1), 1), x)
    np.testing.assert_allclose(actual, [*each[:2].prod(-1), *each[2:].sum(-1)], 1e-5)
    with pytest.raises(NotImplementedError, match="Dirichlet has no cdf"):
        D.Dirichlet([1, 1]).log_survival([0.5, 0.5])


def test_softplus():
    x = np.float32([-80, -20, -1, 0, 1, 20, 1e4])
    y, t = np.logaddexp(0, x.astype(float)), D.SoftplusTransform()
    members = t.forward, t.inverse, t.forward_log_det_jacobian, t.inverse_log_det_jacobian
    actual = quick_jit(lambda x, y: [f(z) for f, z in zip(members, [x, y, x, y], strict=True)])(
        x, y
    )
    np.testing.assert_allclose(actual[1], x, 1e-6, 1e-7)
    slope = special.log_expit(x.astype(float))
    np.testing.assert_allclose([actual[0], *actual[2:]], [y, slope, -slope], 1e-5)


@pytest.mark.parametrize(
    ("build", "values"),
    [
        (D.Bernoulli, [0, 1]),
        (lambda p: D.Binomial(3, logits=p), [0, 1, 2, 3]),
        (lambda p: D.Categorical(jnp.stack([p, -p, 0 * p], -1)), [0, 1, 2]),
        (lambda p: D.Multinomial(2, jnp.stack([p, 1 - p], -1)), [[0, 2], [1, 1], [2, 0]]),
        (
            lambda p: D.Independent(D.Bernoulli(jnp.stack([p] * 3, -1)), 1),
            list(itertools.product([0, 1], repeat=3)),
        ),
        (lambda p: D.ExpTransform()(D.Bernoulli(p)), [1, np.e]),
    ],
    ids=["Bernoulli", "Binomial", "Categorical", "Multinomial", "Independent", "Transformed"],
)
def test_the_enumerated_masses_sum_to_one_under_jit(build, values):
    @quick_jit
    def listed(p):
        d = build(p)
        return d.enumerate_support(False), d.enumerate_support(), d.prob(d.enumerate_support())

    short, whole, masses = listed(np.float32([0.25, 0.6]))
    np.testing.assert_allclose(short, np.expand_dims(values, 1), 1e-6)
    np.testing.assert_array_equal(whole, np.repeat(short, 2, 1))
    np.testing.assert_allclose(np.sum(masses, 0), [1, 1], 1e-6)


def test_supports_that_cannot_be_listed():
    for d, error, reason in [
        (D.Poisson(1), NotImplementedError, "Poisson has no enumerate_support"),
        (D.Binomial([1, 2], 0.5), NotImplementedError, "differs within the batch"),
        (D.Binomial(2**30, 0.5), ValueError, "at most 2"),
        (D.Multinomial(1000, np.ones(1000)), ValueError, "at most 2"),
        (D.Independent(D.Bernoulli(np.zeros(784)), 1), ValueError, "at most 2"),
    ]:
        with pytest.raises(error, match=reason):
            d.enumerate_support()
    with pytest.raises(NotImplementedError, match="while total_count is traced"):
        jax.eval_shape(D.Binomial.enumerate_support, D.Binomial(2, 0.5))


@pytest.mark.parametrize("name", CATALOG)
def test_indexing_gives_what_mapping_over_the_batch_does(name):
    d = CATALOG[name].make()
    leaves = jax.device_get(jax.tree.leaves(d))
    chosen = jax.eval_shape(lambda d: d[None, ::-1], d)
    assert (chosen.batch_shape, chosen.event_shape) == ((1, *d.batch_shape), d.event_shape)
    for actual, whole in zip(jax.tree.leaves(quick_jit(lambda d: d[1])(d)), leaves, strict=True):
        np.testing.assert_array_equal(actual, whole[1])


def test_indices_are_numpys_and_never_reach_the_event():
    loc, scale = np.arange(24.0).reshape(2, 3, 4), np.float32([[1], [2], [3]])
    shifted = D.IndependentTransform(D.AffineTransform(0, scale), 1)(D.Normal(loc, 1))
    shared = D.MultivariateNormal(loc, scale_tril=np.eye(4))
    indices = [-1, (..., 1), ([1, 0], [0, 2]), np.array([False, True]), (slice(None), None)]
    means = quick_jit(lambda: [[d[i].mean for i in indices] for d in (shifted, shared)])()
    for actual, whole in zip(means, [loc * scale, loc], strict=True):
        for mean, index in zip(actual, indices, strict=True):
            np.testing.assert_array_equal(
                mean, whole.reshape(6, 4)[np.arange(6).reshape(2, 3)[index]]
            )
    for index in [2, (0, 0, 0), [0, 5]]:
        with pytest.raises(IndexError, match=r"The batch has shape \(2, 3\)"):
            shared[index]
    with pytest.raises(TypeError, match="not iterable"):
        list(shared)
    assert np.isnan(quick_jit(lambda i: shared[i].mean)(2)).all()


def test_indexing_a_users_leaves_that_only_broadcast():
    class Scale(D.Transform):
        def __init__(self, factor):
            self.factor = factor

        def _forward(self, x):
            return self.factor * x

        def _inverse(self, y):
            return y / self.factor

    class Point(D.Distribution):
        def __init__(self, first, second):
            super().__init__((2, 2))
            self.first, self.second = first, second

    point = Scale(np.float32([5, 6]))(Point(np.float32([[1], [2]]), np.float32([3, 4])))[:, 1]
    assert point.batch_shape == (2,)
    np.testing.assert_array_equal(jax.tree.leaves(point), [[1, 2], [4, 4], [6, 6]])
    stacked = D.StackTransform([D.ExpTransform()] * 2)(D.Normal(np.zeros(2), 1))
    with pytest.raises(NotImplementedError, match="StackTransform slices"):
        stacked[0]


def test_sample_and_log_prob_has_the_draws_of_sample_and_the_gradient_of_the_score():
    @quick_jit
    def scored(loc):
        def log_prob(loc):
            x, log_prob = D.Normal(loc, 2).sample_and_log_prob(KEY)
            return log_prob, x

        return jax.value_and_grad(log_prob, has_aux=True)(loc), D.Normal(loc, 2).sample(KEY)

    ((log_prob, x), slope), draw = jax.device_get(scored(1.0))
    np.testing.assert_allclose(
        [x, log_prob, slope], [draw, stats.norm.logpdf(x, 1, 2), (x - 1) / 4], 1e-5
    )


def test_a_binomial_from_logits():
    logits, n = np.float32([-np.inf, -1, 0, 2, np.inf]), 6

    @quick_jit
    def members(d):
        k = np.arange(n + 1)[:, None]
        return (
            d.probs,
            d.mean,
            d.variance,
            d.entropy(),
            d.prob(k),
            d.kl_divergence(D.Binomial(8, 0.5)),
        )

    p = special.expit(logits.astype(float))
    theirs, k = stats.binom(n, p), np.arange(n + 1)[:, None]
    kl = special.rel_entr(theirs.pmf(k), stats.binom.pmf(k, 8, 0.5)).sum(0)
    expected = p, theirs.mean(), theirs.var(), special.entr(theirs.pmf(k)).sum(0), theirs.pmf(k), kl
    for actual, wanted in zip(members(D.Binomial(n, logits=logits)), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-5, 1e-12)
    assert D.Binomial(n, 0.25).logits == pytest.approx(-np.log(3))
    with pytest.raises(ValueError, match="exactly one of probs, logits"):
        D.Binomial(n, 0.5, 0.0)
