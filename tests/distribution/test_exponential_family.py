import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from paddlejax import distribution as D
from tests.distribution.catalog import CATALOG
from tests.support import natural_families
from tests.support.accuracy import scoring
from tests.support.compiling import quick_jit
from tests.support.helpers import ROOT

FAMILIES = (
    "Bernoulli Beta Categorical Chi2 Dirichlet Exponential Gamma Geometric LogNormal Normal Poisson"
)

_kl = quick_jit(D.bregman_kl)


class UnitNormal(D.ExponentialFamily):
    """A vector with a known scale. It calls no constructor of its base."""

    static_fields = ("label",)

    def __init__(self, center, scale=1.0, label="unit"):
        self.center, self.scale, self.label = jnp.asarray(center), scale, label

    batch_shape = property(lambda self: self.center.shape[:-1])
    event_shape = property(lambda self: self.center.shape[-1:])
    natural_parameters = property(lambda self: (self.center / self.scale**2,))

    def log_normalizer(self, eta):
        return (eta**2).sum(-1) * self.scale**2 / 2

    @property
    def mean_carrier_measure(self):
        squares = (self.center / self.scale) ** 2 + 1
        return -(squares + jnp.log(2 * np.pi * self.scale**2)).sum(-1) / 2


class Coins(D.ExponentialFamily):
    def __init__(self, logits):
        self.logits = jnp.asarray(logits, float)

    event_shape = property(lambda self: self.logits.shape[-1:])
    natural_parameters = property(lambda self: (self.logits,))

    def log_normalizer(self, eta):
        return jax.nn.softplus(eta).sum(-1)


@pytest.mark.parametrize("name", FAMILIES.split())
def test_the_bregman_forms_equal_the_closed_forms(name):
    p = CATALOG[name].make()
    q = jax.tree.map(lambda leaf: np.asarray(leaf)[::-1] * 0.99, p)
    np.testing.assert_allclose(quick_jit(D.bregman_entropy)(p), p.entropy(), 1e-4, 1e-5)
    for other in [q, jax.tree.map(lambda leaf: leaf[::-1], q)]:
        np.testing.assert_allclose(_kl(p, other), p.kl_divergence(other), 1e-5)


@pytest.mark.parametrize(
    ("name", "p", "q"),
    [
        ("Normal", {"loc": 4710.3, "scale": 1.04}, {"loc": 4710.301, "scale": 1.0401}),
        ("Gamma", {"concentration": 9e4, "rate": 128}, {"concentration": 3e4, "rate": 42.7}),
        (
            "Gamma",
            {"concentration": 5.7813296, "rate": 13.6978},
            {"concentration": 5.7727547, "rate": 13.71101},
        ),
        ("Poisson", {"rate": 1e5}, {"rate": 1e5 + 3}),
        ("Geometric", {"probs": 4e-7}, {"probs": 2e-7}),
        ("Categorical", {"logits": [4e4, 40001, 39999]}, {"logits": [3, -9, 20]}),
    ],
)
def test_pairs_whose_terms_cancel_entirely_in_float32(name, p, q):
    p, q = ({name: np.float32(x) for name, x in side.items()} for side in (p, q))
    actual = _kl(*(getattr(natural_families, name)(**side) for side in (p, q)))
    np.testing.assert_allclose(
        actual, D.kl_divergence(*(getattr(D, name)(**s) for s in (p, q))), 1e-4
    )


def test_a_users_families_pass_the_shared_cases():
    path = ROOT.parent / "shared" / "distribution-cases.jsonl"
    if not path.exists():
        pytest.skip("the shared cases are absent")
    passed = []
    for case in map(json.loads, path.read_text().splitlines()):
        if case["op"] == "kl" and (cls := getattr(natural_families, case["family"], None)):
            value = _kl(*(cls(**side) for side in scoring.split(scoring.inputs(case))))
            assert not value < 0
            passed.append(scoring.value_error(case, value, 1e-4) <= 1)
    assert len(passed) == 110
    assert sum(passed) >= 106


def test_natural_parameters_in_numpy_still_serve_outside_jit():
    class Waiting(D.ExponentialFamily):
        def __init__(self, scale):
            self.scale = scale

        natural_parameters = property(lambda self: (np.negative(1 / self.scale),))

        def log_normalizer(self, eta):
            return -jnp.log(-eta)

    assert Waiting(2.0).entropy() == pytest.approx(1 + np.log(2))


def test_vector_events_and_batches():
    p, q = UnitNormal([[1, 2], [0, 0], [3, 1]]), UnitNormal([1, 0])
    np.testing.assert_allclose(quick_jit(UnitNormal.entropy)(p), [2.837877] * 3, 1e-6)
    np.testing.assert_allclose(quick_jit(D.kl_divergence)(p, q), [2, 0.5, 2.5], 1e-6)
    mapped = quick_jit(jax.vmap(lambda center: q.kl_divergence(UnitNormal(center))))(p.center)
    np.testing.assert_allclose(mapped, [2, 0.5, 2.5], 1e-6)


def test_it_is_a_pytree_whose_static_fields_are_no_leaves():
    stacked = jax.vmap(lambda center: UnitNormal(center, label="mapped"))(jnp.ones((5, 3)))
    assert (stacked.batch_shape, stacked.event_shape, stacked.label) == ((5,), (3,), "mapped")
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(stacked)]
    assert paths == [".center", ".scale"]


@quick_jit
def _both_with_gradients(p, q):
    return [jax.value_and_grad(divergence, (0, 1))(p, q) for divergence in (_generic, _closed)]


@pytest.mark.parametrize("step", [0, 2**-20, 2**-8, 1, 40])
def test_close_and_far_pairs_in_value_and_both_gradients(step):
    logits = np.float32([-3, 0.5, 2])
    actual, expected = _both_with_gradients(logits, logits + step)
    np.testing.assert_allclose(
        np.hstack(jax.tree.leaves(actual)), np.hstack(jax.tree.leaves(expected)), 1e-4
    )


def _generic(p, q):
    return D.kl_divergence(Coins(p), Coins(q))


def _closed(p, q):
    return D.kl_divergence(D.Bernoulli(logits=p), D.Bernoulli(logits=q)).sum()


def test_a_peak_between_the_nodes_and_infinite_parameters():
    p = jnp.array([[0, -200], [0, -np.inf], [0, np.inf], [0, 1], [np.inf, -np.inf], [0, -np.inf]])
    q = jnp.array([[1, 600], [0, 1], [1, 0], [0, -np.inf], [np.inf, -np.inf], [0, -9]])
    np.testing.assert_allclose(
        quick_jit(_generic)(p, q), quick_jit(jax.vmap(_closed))(p, q), 1e-5, 2e-7
    )


def test_different_normalisers_give_nan_and_a_misshapen_one_an_error():
    assert np.isnan(quick_jit(D.kl_divergence)(UnitNormal([1.0], 1.0), UnitNormal([1.0], 2.0)))

    class Unsummed(UnitNormal):
        def log_normalizer(self, eta):
            return eta**2 / 2

    with pytest.raises(ValueError, match="Sum it over the event axes"):
        Unsummed([1.0, 2.0]).entropy()
    with pytest.raises(TypeError, match="Laplace is not an ExponentialFamily"):
        D.bregman_entropy(D.Laplace(0, 1))


def test_an_invalid_traced_parameter_gives_nan():
    @quick_jit
    def both(scale):
        p = D.Normal(0, scale)
        return D.bregman_kl(p, D.Normal(0, 2)), D.bregman_entropy(p)

    assert np.isnan(both(-1.0)).all()


def test_attributes_may_bear_the_names_of_members():
    class Stored(D.ExponentialFamily):
        def __init__(self, mean):
            self.mean, self.batch_shape, self.event_shape = mean, (), mean.shape
            self.natural_parameters = (mean,)

        def log_normalizer(self, eta):
            return (eta**2).sum(-1) / 2

    assert quick_jit(D.kl_divergence)(Stored(jnp.zeros(2)), Stored(jnp.ones(2))) == pytest.approx(1)
