"""The families that Paddle lacks, at their edges and where their textbook formulas give out."""

from math import inf, log, pi

import jax
import numpy as np
import pytest
from scipy import special, stats

from paddlejax import distribution as D
from tests.distribution.catalog import CATALOG
from tests.distribution.test_sampling import COUNT, KEY, assert_fits, assert_rates, draw, with_slope
from tests.support.accuracy import references
from tests.support.compiling import quick_jit

mpf = references.mp.mpf
# Parameters and values come in the catalog's shapes, so that its compiled programs serve.


def at(member, *values):
    """A member of a batch of two, at one value for each."""
    return np.asarray(member(np.broadcast_to(np.float32(values), (COUNT, 2))))[0]


def test_a_truncated_normal_twenty_deviations_out():
    d = D.TruncatedNormal([0, 20], [1, 1], [20, -0.125], [inf, 0])
    exact = [
        references.TruncatedNormal(*map(mpf, x)) for x in [(0, 1, 20, inf), (20, 1, -0.125, 0)]
    ]
    x = [20.0625, -0.0625]
    for found, expected in [
        (at(d.log_prob, *x), [e.log_prob(mpf(y)) for e, y in zip(exact, x, strict=True)]),
        (d.entropy(), [e.entropy() for e in exact]),
    ]:
        np.testing.assert_allclose(found, np.float64(expected), 1e-6)


def test_a_truncated_normal_with_no_ends_is_a_normal_with_its_gradients():
    def results(build, loc, scale):
        d = build(loc, scale)
        return d.log_prob(1.0) + d.entropy() + d.mean + d.variance

    def whole(loc, scale):
        return D.TruncatedNormal(loc, scale, -inf, inf)

    both = jax.value_and_grad(results, (1, 2))
    found, expected = quick_jit(lambda *x: [both(f, *x) for f in (whole, D.Normal)])(0.3, 1.7)
    np.testing.assert_allclose(jax.tree.leaves(found), jax.tree.leaves(expected), 1e-6)


def test_each_truncated_draw_moves_as_its_quantile_does():
    low = np.repeat(np.float32([-1, 20, -22]), 50)
    x, slope = with_slope(lambda s: D.TruncatedNormal(0, s, low, low + 1.5).rsample(KEY), 1.0)
    level = stats.truncnorm.cdf(x, np.float64(low), np.float64(low) + 1.5)
    above, below = (
        stats.truncnorm.ppf(level, np.float64(low) / s, (np.float64(low) + 1.5) / s, 0, s)
        for s in (1 + 1e-5, 1 - 1e-5)
    )
    np.testing.assert_allclose(slope, (above - below) / 2e-5, 1e-4, 3e-6)


def test_a_truncated_normal_needs_its_ends_in_order_and_covered():
    with pytest.raises(ValueError, match="low and high must be in rising order"):
        D.TruncatedNormal(0, 1, 2, 2)
    p = D.TruncatedNormal([0, 0], 1, [-1, 0], [2, inf])
    kl = D.kl_divergence(p, D.TruncatedNormal([0, 0], 1, -inf, [1, inf]))
    np.testing.assert_allclose(kl, [inf, log(2)], 1e-6)


@pytest.mark.parametrize("kappa", [[0.75, 6], [0, 1e-6], [1e6, 1e9]])
def test_von_mises_draws(kappa):
    loc = np.array([-9.5, 0.5])
    x = draw(D.VonMises(loc, kappa))
    assert (abs(x) <= np.float32(pi)).all()
    angles = (x - loc + pi) % (2 * pi) - pi
    large = stats.norm(0, np.maximum(kappa, 1) ** -0.5)
    assert_fits(angles, large if kappa[0] > 1e5 else stats.vonmises(np.maximum(kappa, 1e-9)))


def test_a_von_mises_at_a_concentration_of_a_million_and_of_zero():
    d, x = D.VonMises([3.140625, 1], [1e6, 0]), np.float32(-3.141)
    exact = references.VonMises(mpf(3.140625), mpf(1e6))
    uniform = log(2 * pi)
    np.testing.assert_allclose(
        at(d.log_prob, x, 7), [float(exact.log_prob(x.item())), -uniform], 1e-6
    )
    np.testing.assert_allclose(d.entropy(), [float(exact.entropy()), uniform], 1e-6)


def test_each_von_mises_draw_moves_as_its_quantile_does():
    kappa = np.repeat(np.float32([0.01, 1, 20, 1e6]), 50)
    x, slope = with_slope(lambda kappa: D.VonMises(0, kappa).rsample(KEY), kappa)
    k = np.float64(kappa[:150])
    change = stats.vonmises.cdf(x[:150], k * 1.001) - stats.vonmises.cdf(x[:150], k * 0.999)
    expected = -change / (0.002 * k) / stats.vonmises.pdf(x[:150], k)
    np.testing.assert_allclose(slope, [*expected, *-x[150:] / 2e6], 1e-4)


@pytest.mark.parametrize("kind", ["probs", "logits"])
def test_a_negative_binomial_at_a_count_of_ten_million(kind):
    given, k = np.float32([0.3, 1e-6] if kind == "probs" else [-0.7, -200]), [4_290_000, 14]
    k[0] = k[0] if kind == "probs" else 4_975_000
    d = D.NegativeBinomial([1e7, 1e7], **{kind: given})
    exact = [references.NegativeBinomial(mpf(1e7), **{kind: mpf(x.item())}) for x in given]
    expected = [float(e.log_prob(count)) for e, count in zip(exact, k, strict=True)]
    np.testing.assert_allclose(at(d.log_prob, *k), expected, 1e-6)


def test_a_negative_binomial_that_is_certain_to_be_zero():
    d, other = D.NegativeBinomial([0, 3], [0.5, 0]), D.NegativeBinomial([2, 2], [0.5, 0.5])
    assert (draw(d) == 0).all()
    np.testing.assert_array_equal([at(d.log_prob, 0), at(d.log_prob, 1)], [[0, 0], [-inf, -inf]])
    np.testing.assert_array_equal([d.entropy(), D.kl_divergence(other, d)], [[0, 0], [inf, inf]])
    np.testing.assert_allclose(D.kl_divergence(d, other), log(4), 1e-6)


def test_a_weibull_at_zero():
    for k, expected in [([0.5, 1], [inf, -log(2)]), ([2, 1e-3], [-inf, inf])]:
        np.testing.assert_allclose(at(D.Weibull([2, 2], k).log_prob, 0), expected, 1e-6)


def test_one_hot_draws_and_values():
    d = D.OneHotCategorical(logits=[[0, -inf, log(3)], [0, 0, 0]])
    x = draw(d)
    assert (np.sort(x) == [0, 0, 1]).all()
    assert x[:, 0, 1].sum() == 0
    assert_rates(x[:, 0, ::2].sum(0), [1, 3])
    values = np.array([[0, 0, 1], [0, 1, 0], [1, 0, 1], [0.5, 0, 0.5], [0, 0, 0], [2, 0, -1]])
    np.testing.assert_allclose(d[0].log_prob(values), [log(0.75), *[-inf] * 5], 1e-6)
    np.testing.assert_array_equal(d.enumerate_support(expand=False), np.eye(3)[:, None])


@pytest.mark.parametrize("temperature", [[0.5, 3], [0.25, 300]])
def test_relaxed_draws_have_logistic_logits(temperature):
    t, logits = np.array(temperature), np.array([-4.0, 2])
    twin = stats.logistic(logits / t, 1 / t)
    coin = np.float64(draw(D.RelaxedBernoulli(t, logits=logits)))
    held = twin.ppf(np.random.default_rng(0).uniform(twin.cdf(12), 1, coin.shape))
    assert_fits(np.where(special.logit(coin) > 12, held, special.logit(coin)), twin)

    d = D.RelaxedOneHotCategorical(t, logits=np.stack([logits, [-inf, -inf], [0, 0]], -1))
    x = draw(d)
    assert (x[..., 1] == 0).all()
    assert_fits(np.log(x[..., 0]) - np.log(x[..., 2]), twin)
    # With a class masked, the density is the coin's.
    expected = twin.logpdf(log(1 / 3)) - log(3 / 16)
    found = d.log_prob(np.broadcast_to(np.float32([0.25, 0, 0.75]), x.shape))[0]
    np.testing.assert_allclose(found, expected, 1e-5)


def test_cold_relaxed_draws_keep_their_classes_and_their_scores():
    logits, t = np.log([1.0, 2, 5]), 1e-3

    @quick_jit
    def results(logits):
        d, coin = (
            D.RelaxedOneHotCategorical(t, logits=logits),
            D.RelaxedBernoulli(t, logits=logits[1]),
        )
        x, score = d.rsample_and_log_prob(KEY, (COUNT,))
        return x, score, d.log_prob(x), coin.rsample_and_log_prob(KEY, (COUNT,))[1], coin.entropy()

    x, score, log_prob, coin_score, entropy = jax.device_get(results(logits))
    assert_rates(np.bincount(x.argmax(-1)), [1, 2, 5])
    assert np.isfinite(log_prob).all()
    assert coin_score.mean() == pytest.approx(-entropy, rel=0.02)
    # As the temperature falls, the score is the sum of the gaps to the winner, over it.
    noisy = logits + np.random.default_rng(0).gumbel(size=(COUNT, 3))
    assert score.mean() == pytest.approx((3 * noisy.max(1) - noisy.sum(1)).mean() / t, rel=0.03)


def test_the_three_normal_vectors_agree_and_have_every_kl():
    loc, factor, diagonal = (
        np.array(x) for x in CATALOG["LowRankMultivariateNormal"].parameters.values()
    )
    matrices = [
        factor[0] @ factor[0].T + np.diag(diagonal[0]),
        np.diag(diagonal[1] ** 2),
        np.eye(3) + 0.5,
    ]
    means = [loc[0], loc[1], np.zeros(3)]

    @quick_jit
    def results(*normals):
        forms = [(d.covariance_matrix, d.precision_matrix, d.scale_tril) for d in normals[:2]]
        return forms, [[D.kl_divergence(p, q) for q in normals if q is not p] for p in normals]

    forms, divergences = results(
        D.LowRankMultivariateNormal(loc[0], factor[0], diagonal[0]),
        D.MultivariateNormalDiag(loc[1], diagonal[1]),
        D.MultivariateNormal(means[2], matrices[2]),
    )
    for found, matrix in zip(forms, matrices, strict=False):
        expected = [matrix, np.linalg.inv(matrix), np.linalg.cholesky(matrix)]
        np.testing.assert_allclose(found, expected, 1e-5, 1e-6)
    exact = [
        references.MultivariateNormal(mean.tolist(), covariance_matrix=matrix.tolist())
        for mean, matrix in zip(means, matrices, strict=True)
    ]
    expected = [[float(p.kl(q)) for q in exact if q is not p] for p in exact]
    np.testing.assert_allclose(divergences, expected, 1e-5)


def test_low_rank_draws_and_a_factor_that_dwarfs_the_noise():
    factor = np.array([[[1e3, 2e3], [1, -1], [0, 1]], [[1, 1], [2, 2], [0, 0]]])
    covariance = factor @ factor.mT + np.eye(3)
    d = D.LowRankMultivariateNormal(np.zeros(3), factor, np.ones(3))
    x = draw(d)
    z = np.linalg.solve(np.linalg.cholesky(covariance), x[..., None])[..., 0]
    assert_fits(z, stats.norm())
    expected = stats.norm.logpdf(z).sum(-1) - np.linalg.slogdet(covariance)[1] / 2
    np.testing.assert_allclose(d.log_prob(x), expected, 1e-4)
    with pytest.raises(ValueError, match="cov_diag needs an entry for each row of cov_factor"):
        D.LowRankMultivariateNormal(0, factor, np.ones(2))


def assert_entropies(build, exact, parameters):
    """Each value and each slope on its own scale, against the reference that `exact` builds."""
    columns = np.float32(parameters).T
    values, slopes = quick_jit(jax.vmap(jax.value_and_grad(lambda *x: build(*x).entropy())))(
        *columns
    )
    for (x, *rest), value, slope in zip(columns.T.tolist(), values, slopes, strict=True):
        step = mpf(x) * 1e-15
        below, above = (exact(x + change, *rest).entropy() for change in (-step, step))
        assert float(value) == pytest.approx(float(above), rel=3e-6, abs=0), (x, rest)
        assert float(slope) == pytest.approx(float((above - below) / step / 2), rel=3e-5, abs=0)


@pytest.mark.parametrize("kind", ["probs", "logits"])
def test_a_binomials_entropy_near_a_fair_chance_and_where_its_form_changes(kind):
    def exact(x, n):
        probs = x if kind == "probs" else references.mp.sigmoid(x)
        return references.Binomial(total_count=mpf(n), probs=probs)

    chances = np.array([1e-20, 0.03, 0.4999, 0.500001, 0.8])
    given = chances if kind == "probs" else special.logit(chances)
    cases = [(x, n) for x in given for n in (1, 2, 11, 47, 49, 76, 400, 420)]
    assert_entropies(lambda x, n: D.Binomial(n, **{kind: x}), exact, cases)


def test_a_poissons_entropy_where_its_form_changes():
    rates = np.arange(7.1, 14, 0.5)[:, None]
    assert_entropies(D.Poisson, lambda rate: references.Poisson(rate=rate), rates)
