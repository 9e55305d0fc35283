"""The right value for each case that Paddle or another library gets wrong."""

from math import inf, log

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from paddlejax import distribution as D
from paddlejax.distribution import kl_divergence as kl


def slope(f, at):
    return jax.jit(jax.grad(f))(at)


FLOAT32 = {
    "Categorical probs": (
        lambda: D.Categorical([1, 2, 3]).probs(),
        [0.0900306, 0.2447285, 0.6652410],
    ),
    "Categorical log_prob": (
        lambda: D.Categorical([-1, 0, 2]).log_prob([0, 1, 2]),
        [-3.169846, -2.169846, -0.169846],
    ),
    "negative logit": (lambda: D.Categorical([2, -1, 0.5]).log_prob(1), -3.2413113),
    "masked entropy": (lambda: D.Categorical([0, 0, -inf]).entropy(), log(2)),
    "close logits": (
        lambda: kl(D.Categorical([0.5, 1.5, -1]), D.Categorical([0.5, 1.5 + 2**-12, -1])),
        6.378230e-9,
    ),
    "Multinomial entropy": (lambda: D.Multinomial(5, [0, 0.5, 0.5]).entropy(), 1.5236708),
    "Geometric KL": (
        lambda: kl(D.Geometric([0.3, 0.25]), D.Geometric([0.6, 0.5])),
        [0.6126230, 0.5232481],
    ),
    "Uniform ends": (lambda: D.Uniform(0, 2).log_prob([0, 2]), -log(2)),
    "Uniform KL": (lambda: D.Uniform(0, 2).kl_divergence(D.Uniform(0, 2)), 0),
    "Binomial off": (lambda: D.Binomial(10, 0.3).log_prob([11, -1]), -inf),
    "Poisson off": (lambda: D.Poisson([3, 0, 0]).log_prob([-1, 1, 2]), -inf),
    "Binomial KL": (lambda: kl(D.Binomial(10, 0.3), D.Binomial(5, 0.6)), inf),
    "Poisson KL": (lambda: kl(D.Poisson(3), D.Poisson(0)), inf),
    "Poisson entropy": (lambda: D.Poisson(2.5).entropy(), 1.8307266),
    "Exponential off": (
        lambda: [D.Exponential(2).log_prob(-1), D.Exponential(2).cdf(-1)],
        [-inf, 0],
    ),
    "Bernoulli off": (lambda: D.Bernoulli(0.3).log_prob(2), -inf),
    "Geometric off": (lambda: D.Geometric(0.3).log_prob(-1), -inf),
    "Multinomial off": (lambda: D.Multinomial(5, [0.2, 0.3, 0.5]).log_prob([1, 1, 1]), -inf),
    "LogNormal off": (lambda: D.LogNormal(0, 1).log_prob([0, -1]), -inf),
    "Beta off and edges": (
        lambda: D.Beta([2, 1, 1], [3, 3, 5]).log_prob([1.5, 0, 0]),
        [-inf, log(3), log(5)],
    ),
    "Gamma off and edge": (lambda: D.Gamma(1, 2).log_prob([-1, 0]), [-inf, log(2)]),
    "Dirichlet edge": (lambda: D.Dirichlet([1, 3, 4]).log_prob([0, 0.5, 0.5]), log(420 / 32)),
    "Chi2 edge": (lambda: D.Chi2(2).log_prob(0), -log(2)),
    "Bernoulli tiny": (lambda: D.Bernoulli([0, 1e-20]).log_prob(1), [-inf, log(1e-20)]),
    "Binomial tiny": (lambda: D.Binomial([10, 1000], [0, 1e-20]).log_prob(1), [-inf, log(1e-17)]),
    "Binomial tiny entropy": (lambda: D.Binomial(1000, 1e-20).entropy(), 1e-17 * (1 - log(1e-17))),
    "Gumbel tails": (lambda: D.Gumbel(0, 1).log_prob([-7, 800]), [-1089.63316, -800]),
    "Geometric tail": (lambda: D.Geometric(0.3).log_prob(5000), 5000 * log(0.7) + log(0.3)),
    "Geometric tiny": (
        lambda: [D.Geometric(1e-18).entropy(), D.Geometric(1e-18).cdf(3)],
        [1 - log(1e-18), 4e-18],
    ),
    "Laplace tail": (
        lambda: [D.Laplace(0, 1).cdf(-50), D.Laplace(0, 1).icdf(1e-20)],
        [9.6437492e-23, log(2e-20)],
    ),
    "Cauchy tail": (lambda: D.Cauchy(0, 1).cdf(-1e17), 1e-17 / np.pi),
    "Exponential tail": (lambda: D.Exponential(2).cdf(1e-20), 2e-20),
    "StudentT limit": (
        lambda: [D.StudentT(1e15, 0, 1).log_prob(1), D.StudentT(1e15, 0, 1).entropy()],
        [-1.4189385, 1.4189385],
    ),
    "Beta huge": (
        lambda: [D.Beta(1e12, 1e12).log_prob(0.5), D.Beta(1e12, 1e12).entropy()],
        [13.936293, -13.436293],
    ),
    "Gamma huge": (
        lambda: [D.Gamma(1e12, 1).log_prob(1e12), D.Gamma(1e12, 1).entropy()],
        [-14.734449, 15.234449],
    ),
    "Gamma large": (lambda: D.Gamma(1e7, 1).entropy(), 9.4779863),
    "inside lims": (
        lambda: [
            D.ContinuousBernoulli(0.5005).cdf(0.5),
            D.ContinuousBernoulli(0.5005).icdf(0.49975),
        ],
        [0.49975, 0.5],
    ),
    "StudentT variance slope": (
        lambda: slope(lambda df: D.StudentT(df, 0, 1).variance, 5.0),
        -2 / 9,
    ),
    "Geometric variance slope": (lambda: slope(lambda p: D.Geometric(p).variance, 0.5), -12),
    "Beta first slope": (lambda: slope(lambda a: D.Beta(a, 1).log_prob(0.5), 2.0), 0.5 - log(2)),
    "StudentT first slope": (
        lambda: slope(lambda df: D.StudentT(df, 0, 1).log_prob(0), 1.0),
        log(2) - 0.5,
    ),
    "Beta edge slope": (lambda: slope(lambda b: D.Beta(1, b).log_prob(0), 5.0), 0.2),
    "Bregman KL slopes": (
        lambda: jax.grad(lambda m, s: D.bregman_kl(D.Normal(m, s), D.Normal(1, 2)), (0, 1))(
            0.0, 1.0
        ),
        [-0.25, -0.75],
    ),
    "Bregman entropy slope": (
        lambda: jax.grad(lambda s: D.bregman_entropy(D.Normal(1, s)))(2.0),
        0.5,
    ),
    "Bregman KL batch": (
        lambda: D.bregman_kl(D.Normal([0, 1], 1), D.Normal([1, 2], 2)),
        [0.4431472] * 2,
    ),
    "Bregman entropy batch": (lambda: D.bregman_entropy(D.Normal([0, 1], 1)), [1.4189385] * 2),
    "Independent log-det": (
        lambda: D.IndependentTransform(D.AffineTransform(0, 2), 1).forward_log_det_jacobian(
            [1, 2, 3]
        ),
        3 * log(2),
    ),
    "vector through Affine": (
        lambda: jax.jit(lambda t: t(D.Independent(D.Normal([0] * 3, 1), 1)).log_prob([0] * 3))(
            D.AffineTransform([0], [2])
        ),
        -4.8362571,
    ),
    "Softmax rows": (lambda: jax.jit(D.SoftmaxTransform().forward)([[0, 0], [1000, 1000]]), 0.5),
    "Chain shape": (
        lambda: D.ChainTransform(
            [D.ReshapeTransform([6], [2, 3]), D.ReshapeTransform([2, 3], [3, 2])]
        ).inverse_shape((3, 2)),
        [6],
    ),
    "vmap": (
        lambda: jax.vmap(lambda m: D.Normal(m, jnp.ones(2)))(jnp.array([0, 10])).mean,
        [[0, 0], [10, 10]],
    ),
}
FLOAT64 = {
    "Cauchy": (lambda: D.Cauchy(0, 1).log_prob(1e200), -400 * log(10) - log(np.pi)),
    "Normal": (lambda: D.Normal(0, 1e-170).log_prob(0), 170 * log(10) - log(2 * np.pi) / 2),
    "StudentT": (lambda: D.StudentT(1.5, 0, 1).log_prob(1e200), -1151.8623654),
}


@pytest.mark.parametrize("name", FLOAT32)
def test_in_float32(name):
    compute, expected = FLOAT32[name]
    np.testing.assert_allclose(
        jax.jit(compute)() if "Bregman" in name else compute(), expected, 3e-6
    )


@pytest.mark.parametrize("name", FLOAT64)
def test_beyond_the_range_of_float32(name):
    compute, expected = FLOAT64[name]
    with jax.enable_x64():
        np.testing.assert_allclose(compute(), expected, 1e-8)


def test_masked_classes_have_finite_gradients():
    p, q = jnp.array([1, -inf, 0]), D.Categorical([0, -inf, 2])
    for f, value, rise in [
        (lambda p: D.Categorical(p).entropy(), 0.5822031, -0.1966119),
        (lambda p: kl(D.Categorical(p), q), 1.0068421, 0.5898358),
        (lambda p: D.bregman_entropy(D.Categorical(p)), 0.5822031, -0.1966119),
        (lambda p: D.bregman_kl(D.Categorical(p), q), 1.0068421, 0.5898358),
    ]:
        actual, gradient = jax.jit(jax.value_and_grad(f))(p)
        np.testing.assert_allclose(np.hstack([actual, gradient]), [value, rise, 0, -rise], 3e-6)


def test_a_scalar_loc_still_gives_independent_draws():
    assert len(set(D.Normal(0, [1, 1, 1]).rsample(jax.random.key(0)).tolist())) == 3
