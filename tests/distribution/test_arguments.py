import jax
import jax.numpy as jnp
import numpy as np
import pytest

from paddlejax import distribution as D
from tests.support.compiling import quick_jit
from tests.support.helpers import run_python

KEY = jax.random.key(0)
MISTAKES = [
    (lambda: D.Normal(0, [1, -2]), r"Normal: scale must be positive and finite, got -2"),
    (lambda: D.Normal(0, 1e-170), r"scale must be positive.*as float32"),
    (lambda: D.Normal(0, jnp.zeros(5000)), "scale must be positive"),
    (lambda: jax.jit(lambda loc: D.Normal(loc, -1.0))(0.0), "scale must be positive"),
    (lambda: D.Normal([0, 0], [1, 1, 1]), r"loc \(2,\) and scale \(3,\) do not broadcast"),
    (lambda: D.Normal("0", 1), "loc must hold real numbers"),
    (lambda: D.Normal(1j, 1), "loc must hold real numbers"),
    (lambda: D.Normal([[0], [0, 1]], 1), "loc must be a regular array"),
    (lambda: D.Uniform(1, [2, 1]), "low and high must be in rising order"),
    (lambda: D.Bernoulli(1.5), "probs must be between 0 and 1"),
    (lambda: D.Bernoulli(), "exactly one of probs, logits"),
    (lambda: D.Geometric(0), "probs must be above 0"),
    (lambda: D.Binomial(2.5, 0.5), "total_count must be a whole number"),
    (lambda: D.Categorical([0], probs=[1]), "exactly one of logits, probs"),
    (lambda: D.Categorical(1.0), "logits needs a last axis"),
    (lambda: D.Categorical([-np.inf, -np.inf]), "not all -inf"),
    (lambda: D.Categorical([np.inf, 0]), "logits must be finite or -inf"),
    (lambda: D.Multinomial(3, [0, 0]), "probs must be .* not all 0"),
    (
        lambda: D.MultivariateNormal([0, 0], [[1, 2], [2, 1]]),
        "covariance_matrix must be positive definite",
    ),
    (
        lambda: D.MultivariateNormal([0, 0], None, [[2, 1], [0, 2]]),
        "precision_matrix must be symmetric",
    ),
    (lambda: D.MultivariateNormal([0, 0], scale_tril=[[1, 1], [0, 1]]), "scale_tril must be lower"),
    (lambda: D.MultivariateNormal([0, 0, 0], np.eye(2)), "as wide as loc"),
    (lambda: D.LKJCholesky(1), "dim must be an integer of at least 2"),
    (lambda: D.LKJCholesky(sample_method="vine"), "sample_method must be one of"),
    (lambda: D.Independent(D.Normal(0, 1), 1), "reinterpreted_batch_rank is 1"),
    (lambda: D.Normal(0, 1).sample([3]), "must be a random key"),
    (lambda: D.Normal(0, 1).sample(KEY, (-1,)), "shape must be a tuple of integers"),
    (lambda: D.Normal([0, 0], 1).log_prob([1, 2, 3]), "do not broadcast"),
    (lambda: D.Dirichlet([1, 1]).log_prob([1.0]), r"must end in the event shape \(2,\)"),
    (lambda: D.Independent(D.Normal([0], 1), 1).log_prob([1, 2]), r"event shape \(1,\)"),
    (lambda: D.Bernoulli(0.5).rsample(KEY, temperature=0), "temperature must be positive"),
    (lambda: D.AffineTransform(0, 0), "scale must be finite and not 0"),
    (lambda: D.ReshapeTransform([2], [3]), "same size"),
    (lambda: D.ReshapeTransform([2], [1, 2]).forward([1, 2, 3]), r"ends in \(2,\)"),
    (lambda: D.StackTransform([D.ExpTransform()]).forward([1, 2]), "1 slices along axis 0"),
    (lambda: D.StickBreakingTransform()(D.Normal(0, 1)), "at least 1 axes"),
    (lambda: D.TransformedDistribution(D.Normal(0, 1), D.ExpTransform()), "list of Transform"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[text[:24] for _, text in MISTAKES])
def test_a_mistake_is_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_numbers_lists_and_arrays_mix():
    d = D.StudentT(3, [[0], [jnp.float32(1)]], np.array([1, 2, 3]))
    assert (d.batch_shape, d.dtype) == ((2, 3), np.float32)
    assert repr(D.Normal(0, 2)) == "Normal(loc=0.0, scale=2.0)"
    np.testing.assert_allclose(D.Poisson(np.array([2**40])).log_prob(np.array([2**40])), -14.781882)


def test_a_parameter_that_an_update_spoils_gives_nan_and_a_nan_gradient():
    spoiled = jax.tree.map(lambda leaf: leaf - 2, D.Laplace(0, 1))
    assert np.isnan(spoiled.sample(KEY))
    assert np.isnan(jax.grad(lambda d: d.mean)(spoiled).loc)


def test_a_subclass_may_declare_its_shapes_as_in_paddle():
    class Point(D.Distribution):
        def __init__(self, at):
            super().__init__((2,), (3,))
            self.at = at

        def rsample(self, key, shape=()):
            return jnp.broadcast_to(self.at, shape + self.batch_shape + self.event_shape)

    assert jax.jit(lambda d: d.sample(KEY, (4,)))(Point(1.0)).shape == (4, 2, 3)
    with pytest.raises(NotImplementedError, match="Point has no entropy"):
        Point(1.0).entropy()


def test_a_symbolic_batch_exports():
    def policy(logits):
        p, q = D.Categorical(logits), D.Gamma(jnp.exp(logits), 1)
        return p.log_prob(p.sample(KEY)) + p.entropy() + q.sample(KEY).sum(-1)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3"), "float32")
    logits = np.arange(6, dtype=np.float32).reshape(2, 3)
    exported = jax.export.export(jax.jit(policy))(shape)
    np.testing.assert_allclose(quick_jit(exported.call)(logits), quick_jit(policy)(logits), 1e-5)


def test_it_loads_only_jax_and_keeps_a_sharded_batch_sharded():
    output = run_python(
        """
        import sys, jax, numpy as np
        before = dict(jax.config.values)
        from paddlejax import distribution as D
        assert jax.config.values == before
        print(sorted({"flax", "orbax", "optax", "scipy.special"} & sys.modules.keys()))
        for kind in [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit]:
            with jax.set_mesh(jax.make_mesh((2,), ("data",), (kind,))):
                x = jax.device_put(np.arange(1.0, 13).reshape(4, 3), jax.P("data"))
                def loss(x):
                    p, q = D.Categorical(x), D.Dirichlet(x)
                    terms = p.kl_divergence(D.Categorical(x * 2)) + q.entropy()
                    return (terms + p.log_prob(p.mode)).sum()
                print("all-gather" in jax.jit(jax.grad(loss)).lower(x).compile().as_text())
        """,
        devices=2,
    )
    assert output.split() == ["[]", "False", "False"]
