"""Ordinary points in float64, against real Paddle's recorded answers and against SciPy."""

import jax
import numpy as np
import pytest
from scipy import stats

from paddlejax import distribution as D
from tests.distribution.catalog import CATALOG, WITH_TWINS, is_discrete
from tests.support import store
from tests.support.compiling import quick_jit

PADDLE = store.load("paddle_distributions")


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize("case", PADDLE["families"], ids=lambda case: case["name"])
def test_family_matches_paddle(case):
    def answer(member, p, q, value):
        if member == "kl":
            return p.kl_divergence(q)
        if callable(result := getattr(p, member)):
            return result() if member == "entropy" else result(value)
        return result

    cls = getattr(D, case["name"])
    p, q = cls(**case["parameters"]), cls(**case["other"]) if "kl" in case["answers"] else None
    answers = quick_jit(
        lambda *given: {member: answer(member, *given) for member in case["answers"]}
    )
    for member, result in answers(p, q, np.asarray(case["value"], float)).items():
        expected = case["answers"][member]
        expected = expected.reshape(p.batch_shape) if member == "kl" else expected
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
    @quick_jit
    def answers(t, x, y):
        return t.forward(x), t.forward_log_det_jacobian(x), t(D.Gamma(x, x)).log_prob(y)

    t = transform(case["kind"], case["options"])
    y, log_det, log_prob = answers(t, np.asarray(case["x"]), np.asarray(case["y"]))
    np.testing.assert_allclose(y, case["y"], 2e-7)
    np.testing.assert_allclose(log_det, np.broadcast_to(case["log_det"], log_det.shape), 2e-7)
    np.testing.assert_allclose(log_prob, case["log_prob"], 2e-7)


@pytest.mark.parametrize("name", WITH_TWINS)
def test_scalar_family_matches_scipy(name):
    entry = CATALOG[name]
    d, twin = jax.tree.map(np.float64, entry.make()), entry.scipy()
    levels = np.array([1e-5, 0.01, 0.3, 0.5, 0.62, 0.9, 0.9999])[:, None]
    x = twin.ppf(levels)
    expected = {
        "log_prob": twin.logpmf(x) if is_discrete(name) else twin.logpdf(x),
        "cdf": twin.cdf(x),
        "icdf": x,
        "entropy": twin.entropy(),
        "mean": twin.mean(),
        "variance": twin.var(),
    }

    @quick_jit
    def answers(d, x, levels):
        moments = {} if "mean" in entry.lacks else {"mean": d.mean, "variance": d.variance}
        pointwise = {"log_prob": d.log_prob(x), "cdf": d.cdf(x), "icdf": d.icdf(levels)}
        return {"entropy": d.entropy(), **pointwise, **moments}

    for member, actual in answers(d, x, levels).items():
        np.testing.assert_allclose(actual, expected[member], 1e-10, 1e-14, err_msg=member)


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
    both = quick_jit(lambda d, x: (d.log_prob(x)[1], d.entropy()[1]))
    np.testing.assert_allclose(both(d, np.array(value)), [expected, twin.entropy()], 1e-11)
