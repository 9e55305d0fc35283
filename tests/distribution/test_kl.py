import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from paddlejax import distribution as D
from paddlejax.distribution import kl_divergence as kl
from tests.support.compiling import quick_jit


@pytest.mark.parametrize(
    ("build", "at", "fisher"),
    [
        (D.Normal, [1, 2], [[0.25, 0], [0, 0.5]]),
        (D.Laplace, [1, 2], [[0.25, 0], [0, 0.25]]),
        (D.Cauchy, [1, 2], [[0.125, 0], [0, 0.125]]),
        (D.Gamma, [3, 2], [[special.polygamma(1, 3), -0.5], [-0.5, 0.75]]),
        (D.Beta, [3, 2], np.diag(special.polygamma(1, [3, 2])) - special.polygamma(1, 5)),
        (lambda x: D.Bernoulli(logits=x), [0], [[0.25]]),
        (lambda a, b: D.Categorical([a, b, -np.inf]), [0, 0], [[0.25, -0.25], [-0.25, 0.25]]),
        (D.ContinuousBernoulli, [0.5], [[16 / 12]]),
    ],
    ids=["Normal", "Laplace", "Cauchy", "Gamma", "Beta", "Bernoulli", "Categorical", "Continuous"],
)
def test_the_curvature_at_equality_is_the_fisher_information(build, at, fisher):
    """Natural gradients and trust regions differentiate twice, exactly here."""
    hessian = quick_jit(jax.hessian(lambda x: kl(build(*x[0]), build(*x[1]))))(np.float32([at, at]))
    expected = np.einsum("ik,jl->ijkl", [[1, -1], [-1, 1]], fisher)
    np.testing.assert_allclose(hessian, expected, 1e-4, 1e-6)


_SIZES = st.lists(st.floats(-25, 25).map(np.exp), min_size=4, max_size=4)


@given(_SIZES, st.floats(-16, 3).map(np.exp))
def test_never_negative_or_nan(sizes, distance):
    p = np.reshape(sizes, (2, 2))
    q = p * np.exp(distance * np.array([[1, -0.5], [0.9, 1]]))
    for build in [
        D.Normal,
        D.Laplace,
        D.Cauchy,
        D.Gumbel,
        D.Gamma,
        D.Beta,
        lambda a, b: D.Poisson(a),
    ]:
        assert (np.asarray(kl(build(*p), build(*q))) >= 0).all()


def test_binomials_with_different_counts():
    p, q = D.Binomial([5, 5, 0, 9], [0.25, 0.25, 0.5, 1]), D.Binomial([9, 5, 3, 12], 0.5)
    masses = [stats.binom.pmf(np.arange(13)[:, None], d.total_count, d.probs) for d in (p, q)]
    np.testing.assert_allclose(quick_jit(kl)(p, q), special.rel_entr(*masses).sum(0), 1e-5)


def test_chi2_is_a_gamma():
    p, q = D.Chi2(5), D.Gamma(2, 1.5)
    x = np.linspace(1e-3, 60, 4001)
    log_p, log_q = stats.chi2.logpdf(x, 5), stats.gamma.logpdf(x, 2, 0, 1 / 1.5)
    expected = integrate.simpson(np.exp(log_p) * (log_p - log_q), x=x)
    np.testing.assert_allclose(kl(p, q), expected, 1e-4)


def test_the_most_specific_pair_wins():
    class Base(D.Distribution):
        pass

    class Child(Base):
        pass

    for value, pair in enumerate([(Base, Base), (Base, Child), (Child, Child)]):
        D.register_kl(*pair)(lambda p, q, value=value: value)
    assert [kl(Child(), Base()), kl(Base(), Child()), Child().kl_divergence(Child())] == [0, 1, 2]


@pytest.mark.parametrize(("p", "q"), [("Normal", "Cauchy"), ("Gamma", "LogNormal")])
def test_an_unknown_pair_names_both_and_the_remedy(p, q):
    with pytest.raises(NotImplementedError, match=rf"{p} to {q}.*@register_kl\({p}, {q}\)"):
        kl(getattr(D, p)(1, 1), getattr(D, q)(1, 1))


def test_the_estimate_in_the_message_runs():
    names = {"p": D.Normal([0, 1], 1), "q": D.Cauchy(0, 1), "key": jax.random.key(0)}
    with pytest.raises(NotImplementedError, match="Monte Carlo") as caught:
        kl(names["p"], names["q"])
    lines = [line.strip() for line in str(caught.value).splitlines() if line.startswith(" ")]
    exec("\n".join(lines), names)
    expected = [
        -stats.norm(loc).expect(stats.cauchy.logpdf) - stats.norm.entropy() for loc in (0, 1)
    ]
    np.testing.assert_allclose(names["kl"], expected, atol=0.03)


def test_transformed_pairs_need_the_same_one_to_one_map():
    def shifted(by, loc):
        return D.TransformedDistribution(
            D.Normal(loc, 1), [D.AffineTransform(by, 2), D.TanhTransform()]
        )

    np.testing.assert_allclose(kl(shifted(1, [0, 2]), shifted(1, 0)), [0, 2])
    np.testing.assert_allclose(
        quick_jit(lambda by: kl(shifted(by, 1), shifted(1, 0)))(np.array([1, 3])), [0.5, np.nan]
    )
    folded = D.AbsTransform()(D.Normal(0, 1))
    for p, q, reason in [
        (shifted(1, 0), shifted(2, 0), "different parameters"),
        (shifted(1, 0), D.ExpTransform()(D.Normal(0, 1)), "transforms differ"),
        (folded, folded, "not one-to-one"),
    ]:
        with pytest.raises(NotImplementedError, match=reason):
            kl(p, q)


def test_pairs_that_do_not_fit():
    for p, q, message in [
        (D.Categorical([0, 0]), D.Categorical([0]), "same number of classes"),
        (D.Dirichlet([1, 1]), D.Dirichlet([1, 1, 1]), "equal event shapes"),
        (D.Normal([0, 0], 1), D.Normal([0, 0, 0], 1), "do not broadcast"),
    ]:
        with pytest.raises(ValueError, match=message):
            kl(p, q)
    with pytest.raises(TypeError, match="q must be a Distribution"):
        kl(p, 1.0)
    with pytest.raises(TypeError, match="cls_p must be a subclass"):
        D.register_kl(p, D.Normal)


@pytest.mark.parametrize("kind", ["covariance_matrix", "precision_matrix"])
def test_a_small_update_of_a_normals_leaves_is_not_taken_for_rounding(kind):
    p = D.MultivariateNormal([0, 0], **{kind: np.eye(2)})
    gradient = quick_jit(jax.grad(lambda d: d.entropy()))(p)
    q = jax.tree.map(lambda x, dx: x + 2**-11 * dx, *jax.device_get((p, gradient)))
    np.testing.assert_allclose(kl(p, q), 2 * kl(D.Normal(0, 1), D.Normal(0, 1 + 2**-11)), 1e-5)
