"""Mixtures: weights of 0, components of every kind, draws and their gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from paddlejax import distribution as D
from tests.distribution.test_sampling import COUNT, KEY, LEAST_P_VALUE, assert_rates, with_slope
from tests.support.compiling import quick_jit

WEIGHTS = np.array([0.25, 0, 0.75])
CLASSES = D.Categorical(probs=WEIGHTS)


def assert_fits(draws, cdf):
    assert stats.kstest(np.float64(draws), cdf).pvalue > LEAST_P_VALUE


@pytest.mark.parametrize("kind", ["probs", "logits"])
def test_a_weight_of_zero_hides_an_infinite_density_and_an_infinite_mean(kind):
    def results(given):
        classes = D.Categorical(**{kind: given})
        peaked = D.MixtureSameFamily(classes, D.Weibull([2, 1, 0.5], [1, 0.5, 1]))
        heavy = D.MixtureSameFamily(classes, D.InverseGamma([3, 0.5, 4], [2, 1, 3]))
        values = jnp.stack([peaked.log_prob(0), heavy.mean, heavy.variance])
        return values.sum(), values

    given = WEIGHTS if kind == "probs" else np.array([0, -np.inf, np.log(3)])
    gradient, values = quick_jit(jax.grad(results, has_aux=True))(given)
    np.testing.assert_allclose(values, [np.log(1.625), 1, 0.625], 1e-6)
    assert np.isfinite(gradient).all()


def test_draws_fit_and_never_come_from_a_weight_of_zero():
    loc, scale = np.array([-3, 100, 1e-3]), np.array([1, 1, 1e-5])
    x = D.MixtureSameFamily(CLASSES, D.Normal(loc, scale)).sample(KEY, (COUNT,))
    assert x.max() < 10
    assert_fits(x, lambda x: stats.norm.cdf(x[:, None], loc, scale) @ WEIGHTS)


def test_each_draw_moves_as_its_quantile_does():
    loc = np.array([-1.0, 0, 2])

    def draws(t):
        classes = D.Categorical(jnp.array([1, 0, -1]) * t)
        return D.MixtureSameFamily(classes, D.Laplace(loc * t, t)).rsample(KEY, (200,))

    def cdf(x, t):
        return stats.laplace.cdf(x[:, None], loc * t, t) @ special.softmax([t, 0, -t])

    x, slope = with_slope(draws, np.float32(0.5))
    by_t, by_x = cdf(x, 0.5 + 1e-6) - cdf(x, 0.5 - 1e-6), cdf(x + 1e-6, 0.5) - cdf(x - 1e-6, 0.5)
    np.testing.assert_allclose(slope, -by_t / by_x, 1e-4, 1e-5)


@pytest.mark.parametrize("kind", ["Independent", "MultivariateNormal"])
def test_vectors_with_shared_components_and_a_batch_of_weights(kind):
    loc, weights = np.array([[-9.0, 1], [0, 2], [9, 3]]), np.array([WEIGHTS, [0.5, 0.25, 0.25]])

    @quick_jit
    def results(loc):
        full = kind == "MultivariateNormal"
        parts = D.MultivariateNormal(loc, np.eye(2)) if full else D.Independent(D.Normal(loc, 1), 1)
        d = D.MixtureSameFamily(D.Categorical(probs=weights), parts)
        assert (d.batch_shape, d.event_shape, d[1].batch_shape) == ((2,), (2,), ())
        with pytest.raises(NotImplementedError, match="not scalars"):
            d.rsample(KEY)
        return d.sample(KEY, (COUNT,)), d.log_prob([1, 2]), d.mean, d.variance

    x, log_prob, mean, variance = jax.device_get(results(loc))
    np.testing.assert_allclose(mean, weights @ loc, 1e-6)
    np.testing.assert_allclose(variance, 1 + weights @ loc**2 - mean**2, 1e-5)
    np.testing.assert_allclose(
        log_prob, np.log(weights @ stats.norm.pdf([1, 2], loc).prod(1)), 1e-6
    )
    chosen = np.digitize(x[..., 0], [-4.5, 4.5])
    assert_rates(np.bincount(chosen[:, 1]), weights[1])
    assert_fits((x - loc[chosen]).ravel(), "norm")


def test_discrete_components():
    probs = np.array([[0.5, 0.5, 0, 0], [0, 0, 0, 1], [0, 0.5, 0.5, 0]])

    @quick_jit
    def results(d):
        return d.prob(d.enumerate_support()), d.icdf([0, 0.1, 0.2, 0.7, 1]), d.sample(KEY, (COUNT,))

    masses, quantiles, x = results(D.MixtureSameFamily(CLASSES, D.Categorical(probs=probs)))
    np.testing.assert_allclose(masses, WEIGHTS @ probs, 1e-6)
    np.testing.assert_array_equal(quantiles, [0, 0, 1, 2, 2])
    assert_rates(np.bincount(x), (WEIGHTS @ probs)[:3])


def test_quantiles_skip_a_gap_and_end_where_the_present_components_do():
    d = D.MixtureSameFamily(CLASSES, D.Uniform([-4, -9, 1], [-2, 9, 2]))
    found = quick_jit(lambda d: (d.icdf([0, 0.125, 0.625, 1]), d.cdf([-np.inf, 0, np.inf])))(d)
    np.testing.assert_allclose(np.concatenate(found), [-4, -3, 1.5, 2, 0, 0.25, 1], 1e-6)


def test_wrong_parts_are_named():
    with pytest.raises(TypeError, match="mixture_distribution must be a Categorical, got ndarray"):
        D.MixtureSameFamily(WEIGHTS, D.Normal(WEIGHTS, 1))
    with pytest.raises(ValueError, match=r"must end in 3, .* got \(3, 2\)"):
        D.MixtureSameFamily(CLASSES, D.Normal(np.zeros((3, 2)), 1))
