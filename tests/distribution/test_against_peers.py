"""Ordinary points in float64, against real Paddle's recorded answers and against SciPy."""

import jax
import numpy as np
import pytest
from scipy import stats

from paddlejax import distribution as D
from tests.distribution.catalog import CATALOG, WITH_TWINS, is_discrete
from tests.support import store

PADDLE = store.load("paddle_distributions")


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize("case", PADDLE["families"], ids=lambda case: case["name"])
def test_family_matches_paddle(case):
    cls = getattr(D, case["name"])
    p = cls(**case["parameters"])
    for member, expected in case["answers"].items():
        if member == "kl":
            result = p.kl_divergence(cls(**case["other"]))
            expected = expected.reshape(p.batch_shape)
        elif callable(result := getattr(p, member)):
            result = result() if member == "entropy" else result(case["value"])
        # Some of Paddle's constants are float32.
        np.testing.assert_allclose(result, expected, 2e-7, 1e-12, err_msg=member)


def transform(kind, options):
    def argument(key, value):
        if key == "transforms":
            return [transform(*part) for part in value]
        return transform(*value) if key == "base" else value

    return getattr(D, f"{kind}Transform")(**{key: argument(key, x) for key, x in options.items()})


@pytest.mark.parametrize("case", PADDLE["transforms"], ids=lambda case: case["kind"])
def test_transform_matches_paddle(case):
    t, x = transform(case["kind"], case["options"]), case["x"]
    log_det = t.forward_log_det_jacobian(x)
    np.testing.assert_allclose(t.forward(x), case["y"], 2e-7)
    np.testing.assert_allclose(log_det, np.broadcast_to(case["log_det"], log_det.shape), 2e-7)
    np.testing.assert_allclose(t(D.Gamma(x, x)).log_prob(case["y"]), case["log_prob"], 2e-7)


@pytest.mark.parametrize("name", WITH_TWINS)
def test_scalar_family_matches_scipy(name):
    entry = CATALOG[name]
    d, twin = jax.tree.map(np.float64, entry.make()), entry.scipy()
    levels = np.array([1e-5, 0.01, 0.3, 0.5, 0.62, 0.9, 0.9999])[:, None]
    x = twin.ppf(levels)
    pairs = {
        "log_prob": (d.log_prob(x), twin.logpmf(x) if is_discrete(name) else twin.logpdf(x)),
        "cdf": (d.cdf(x), twin.cdf(x)),
        "icdf": (d.icdf(levels), x),
        "entropy": (d.entropy(), twin.entropy()),
    }
    if "mean" not in entry.lacks:
        pairs |= {"mean": (d.mean, twin.mean()), "variance": (d.variance, twin.var())}
    for member, (actual, expected) in pairs.items():
        np.testing.assert_allclose(actual, expected, 1e-10, 1e-14, err_msg=member)


@pytest.mark.parametrize(
    ("name", "twin", "value"),
    [
        ("Dirichlet", stats.dirichlet, [0.25, 0.125, 0.625]),
        ("Multinomial", lambda n, p: stats.multinomial(n, p / p.sum()), [20, 25, 15]),
        ("MultivariateNormal", stats.multivariate_normal, [0.25, -1, 2]),
    ],
)
def test_vector_family_matches_scipy(name, twin, value):
    d = CATALOG[name].make()
    twin = twin(*(np.asarray(x)[1] for x in CATALOG[name].parameters.values()))
    expected = twin.logpmf(value) if name == "Multinomial" else twin.logpdf(value)
    np.testing.assert_allclose(d.log_prob(value)[1], expected, 1e-11)
    np.testing.assert_allclose(d.entropy()[1], twin.entropy(), 1e-11)
