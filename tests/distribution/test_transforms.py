import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from paddlejax import distribution as D
from tests.support.compiling import quick_jit

KEY = jax.random.key(0)
AFFINE = D.AffineTransform([1, 0, -1], [2, -0.5, 3])
BIJECTIONS = {
    "Affine": AFFINE,
    "Exp": D.ExpTransform(),
    "Power": D.PowerTransform([2, 0.5, -1.5]),
    "Sigmoid": D.SigmoidTransform(),
    "Tanh": D.TanhTransform(),
    "StickBreaking": D.StickBreakingTransform(),
    "Reshape": D.ReshapeTransform([3], [1, 3]),
    "Chain": AFFINE(D.StickBreakingTransform()),
    "Stack": D.StackTransform([D.ExpTransform(), D.TanhTransform(), D.AffineTransform(1, -2)], -1),
    "Independent": D.IndependentTransform(D.AffineTransform(0, 2), 1),
}


@pytest.mark.parametrize("name", BIJECTIONS)
def test_inverse_shapes_and_log_determinants(name):
    @quick_jit
    def facts(t, x):
        y = t.forward(x)
        jacobians = jax.vmap(jax.jacfwd(lambda row: t(row).ravel()[:3]))(x)
        pushed = t(D.Gamma(jnp.full(3, 2.0), 1))
        assert (t.forward_shape(x.shape), t.inverse_shape(y.shape)) == (y.shape, x.shape)
        assert pushed.batch_shape + pushed.event_shape == y.shape[1:]
        log_dets = t.forward_log_det_jacobian(x), -t.inverse_log_det_jacobian(y), pushed.log_prob(y)
        assert {log_det.shape for log_det in log_dets} == {x.shape[: 2 - t.domain_event_rank]}
        return t.inverse(y), jacobians, [log_det.reshape(2, -1).sum(-1) for log_det in log_dets]

    x = np.array([[0.2, 0.9, 1.4], [1.1, 0.05, 0.6]])
    back, jacobians, (forward, inverse, log_prob) = facts(BIJECTIONS[name], x)
    log_det = np.linalg.slogdet(jacobians)[1]
    np.testing.assert_allclose(back, x, 1e-5)
    np.testing.assert_allclose([forward, inverse], [log_det] * 2, 1e-5, 1e-6)
    np.testing.assert_allclose(log_prob, stats.gamma(2).logpdf(x).sum(-1) - log_det, 1e-5)


def test_extreme_inputs():
    log_det = jax.jit(lambda t, x: t.forward_log_det_jacobian(x))
    expected = [-1e-8, np.log(4) - 200]
    np.testing.assert_allclose(log_det(D.TanhTransform(), [1e-4, 100]), expected, 1e-6)
    np.testing.assert_allclose(log_det(D.SigmoidTransform(), [-200, 200]), -200)
    stick = D.StickBreakingTransform()
    forward, inverse = jax.jit(stick.forward), jax.jit(stick.inverse)
    np.testing.assert_allclose(forward([0, 0, 0]), 0.25, 1e-6)
    np.testing.assert_allclose(inverse(forward([30, -20, 1])), [30, -20, 1], 1e-5)


def test_maps_that_are_not_one_to_one():
    np.testing.assert_array_equal(D.AbsTransform().inverse([1, 2]), [[-1, -2], [1, 2]])
    np.testing.assert_allclose(D.SoftmaxTransform().inverse([0.5, 0.5]), -np.log(2), 1e-6)
    for t in [D.AbsTransform(), D.SoftmaxTransform(), D.ExpTransform()(D.AbsTransform())]:
        with pytest.raises(NotImplementedError, match="not one-to-one"):
            t.forward_log_det_jacobian([1.0])


@pytest.mark.parametrize(
    ("transforms", "twin"),
    [
        ([D.ExpTransform()], stats.lognorm(2, 0, np.e)),
        ([D.AbsTransform()], stats.foldnorm(0.5, 0, 2)),
        ([D.ExpTransform()(D.PowerTransform(-0.5))], stats.lognorm(1, 0, np.e**-0.5)),
        ([D.AffineTransform(3, -2)], stats.norm(1, 4)),
        ([], stats.norm(1, 2)),
    ],
)
def test_scalar_distributions_on_and_off_the_support(transforms, twin):
    def facts(loc):
        d = D.TransformedDistribution(D.Normal(loc, 2), transforms)
        log_prob = d.log_prob(y)
        return jnp.where(log_prob > -np.inf, log_prob, 0).sum(), (log_prob, d.cdf(y))

    y = np.array([-1, 0.25, 1, 4])
    slope, (log_prob, cdf) = quick_jit(jax.grad(facts, has_aux=True))(1.0)
    np.testing.assert_allclose([log_prob, cdf], [twin.logpdf(y), twin.cdf(y)], 1e-5)
    assert np.isfinite(slope)
    if not any(isinstance(t, D.AbsTransform) for t in transforms):
        d = D.TransformedDistribution(D.Normal(1, 2), transforms)
        np.testing.assert_allclose(
            quick_jit(type(d).icdf)(d, [0.1, 0.7]), twin.ppf([0.1, 0.7]), 1e-5
        )


def test_a_transform_that_widens_the_batch_gives_independent_draws():
    d = D.AffineTransform(np.zeros(3), 1)(D.Normal(0, 1))
    assert len(set(d.sample(KEY).tolist())) == 3
    stacked = jax.vmap(lambda by: D.AffineTransform(by, 1)(D.Normal([0, 1], 1)))(jnp.array([0, 10]))
    np.testing.assert_array_equal(stacked.mean, [[0, 1], [10, 11]])


def test_a_stack_axis_is_the_distributions_not_the_samples():
    d = D.StackTransform([D.ExpTransform(), D.TanhTransform()], 0)(D.Normal(np.zeros((2, 3)), 3))
    both = quick_jit(lambda d, y: (d.sample(KEY, (2,)), d.log_prob(y)))
    y, log_prob = jax.device_get(both(d, np.full((2, 3), -0.5)))
    assert (y[:, 0] > 0).all()
    assert (abs(y[:, 1]) <= 1).all()
    np.testing.assert_array_equal(np.isfinite(log_prob), [[False] * 3, [True] * 3])


def test_a_saturated_tanh_keeps_its_log_prob():
    d = D.TanhTransform()(D.Normal(20, 1))
    draws = jax.jit(lambda d: (d.base.sample(KEY, (5,)), *d.rsample_and_log_prob(KEY, (5,))))
    x, y, log_prob = np.float64(draws(d))
    assert ((y > 1 - 1e-6) & (y < 1)).all()  # Held inside the support.
    np.testing.assert_allclose(log_prob, stats.norm(20).logpdf(x) + 2 * np.log(np.cosh(x)), 1e-5)


def test_a_discrete_base_keeps_its_masses():
    d = D.AffineTransform(0.1, -0.3)(D.Poisson(2.0))
    k = np.arange(6)
    facts = quick_jit(lambda d, y: (d.log_prob(y), d.cdf(y), d.entropy(), d.base.entropy()))
    log_prob, cdf, entropy, of_base = jax.device_get(facts(d, np.append(0.1 - 0.3 * k, 0)))
    np.testing.assert_allclose(np.exp(log_prob[:-1]), stats.poisson(2).pmf(k), 1e-5)
    np.testing.assert_allclose(cdf[:-1], stats.poisson(2).sf(k - 1), 1e-5)
    assert log_prob[-1] == -np.inf
    assert entropy == of_base


def test_a_users_transform_needs_only_paddles_hooks():
    class Cube(D.Transform):
        def _forward(self, x):
            return x**3

        def _inverse(self, y):
            return jnp.cbrt(y)

        def _inverse_log_det_jacobian(self, y):
            return -jnp.log(3 * jnp.cbrt(y) ** 2)

    log_prob = quick_jit(lambda d: d.log_prob(-8.0))(Cube()(D.Normal(0, 1)))
    np.testing.assert_allclose(log_prob, stats.norm.logpdf(2) - np.log(12), 1e-6)


def test_nested_squashing_keeps_its_log_prob():
    squashed = D.TanhTransform()(D.Normal([20.0], 1))
    scaled = D.Independent(D.AffineTransform(0, 2)(squashed), 1)
    log_prob = quick_jit(lambda d: d.rsample_and_log_prob(KEY)[1])
    expected = np.asarray(log_prob(squashed))[0] - np.log(2)
    np.testing.assert_allclose(log_prob(scaled), expected, 1e-6)
    assert np.isfinite(expected)


def test_a_discrete_base_accepts_its_own_draws_and_inverts_its_cdf():
    base, k = D.Poisson(2.0), np.arange(6)
    for t in [D.AffineTransform(100, 0.1), D.PowerTransform(2)]:
        np.testing.assert_allclose(t(base).log_prob(t(k)), base.log_prob(k))
        np.testing.assert_allclose(t(base).cdf(t(k)), base.cdf(k))
    np.testing.assert_array_equal(
        D.AffineTransform(0, -1)(D.Bernoulli(0.5)).icdf([0.5, 0.6]), [-1, 0]
    )


def test_a_users_transform_broadcasts_and_has_an_image():
    class Softplus(D.Transform):
        def __init__(self, floor):
            self.floor = jnp.asarray(floor)

        def _forward(self, x):
            return self.floor + jax.nn.softplus(x)

        def _inverse(self, y):
            return jnp.log(jnp.expm1(y - self.floor))

        def _forward_log_det_jacobian(self, x):
            return jax.nn.log_sigmoid(x)

    d = Softplus([0.0, 2.0])(D.Normal(0, 1))
    log_prob, cdf = quick_jit(lambda d: (d.log_prob(np.log(2)), d.cdf(np.log(2))))(d)
    np.testing.assert_allclose([log_prob, cdf], [[np.log(2 / np.pi) / 2, -np.inf], [0.5, 0]], 1e-6)


def test_invalid_traced_parameters_are_not_disguised():
    @quick_jit
    def results(nan, zero):
        flat = D.AffineTransform(1, zero)
        return (
            D.AffineTransform(10, 2)(D.Categorical([nan, 0])).sample(KEY),
            D.AffineTransform(nan, 1)(D.Normal(0, 1)).entropy(),
            flat(D.Bernoulli(0.5)).entropy(),
            flat(D.Normal(0, 1)).kl_divergence(flat(D.Normal(1, 1))),
        )

    assert np.isnan(results(np.nan, 0.0)).all()
