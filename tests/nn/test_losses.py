"""What Paddle's answers cannot check: its own faults, edges, bad labels and mistakes."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import special

from paddlejax import nn
from paddlejax.nn import functional as F
from tests.support.compiling import quick_jit
from tests.support.helpers import normal


def with_slope(function, x, *others, **options):
    def run(x):
        y, pull_back = jax.vjp(lambda x: function(x, *others, **options), x)
        return y, *pull_back(jnp.ones_like(y))

    return jax.device_get(jax.jit(run)(np.float32(x)))


@jax.jit
def logistic_losses(x, y):
    def losses(x):
        entropy = F.binary_cross_entropy_with_logits(x, y, reduction="none")
        focal = F.sigmoid_focal_loss(x, y, alpha=0.5, gamma=0.5, reduction="none")
        return entropy, F.soft_margin_loss(x, 2 * y - 1, "none"), 2 * focal

    return jax.jvp(losses, (x,), (jnp.ones_like(x),))


@given(st.floats(-40, 40, width=32) | st.sampled_from([-200, 1e30]), st.booleans())
@example(0.0, True)
@example(0.0, False)
@example(200.0, True)
@example(200.0, False)
def test_logistic_losses_keep_their_digits_in_both_tails(logit, label):
    sign = 2 * label - 1
    loss, missed = -special.log_expit(sign * float(logit)), special.expit(-sign * float(logit))
    focal_slope = -sign * np.sqrt(missed) * (missed + (1 - missed) * loss / 2)
    expected = (loss, loss, np.sqrt(missed) * loss), (-sign * missed, -sign * missed, focal_slope)
    found = logistic_losses(np.float32(logit), np.float32(label))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-35)


def test_an_infinite_score_that_agrees_with_its_label_costs_nothing():
    logits = with_slope(F.binary_cross_entropy_with_logits, [-np.inf, np.inf], [0, 1])
    divergence = with_slope(F.kl_div, [-np.inf, -1], [-np.inf, -np.inf], log_target=True)
    ignored = with_slope(F.nll_loss, [[-np.inf, 0], [-np.inf, 0]], [-100, 1], [0.0, 0.0])
    assert not any(map(np.any, [*logits, *divergence, *ignored]))


def test_labels_get_their_gradient():
    p, y = np.float32([0.2, 0.7]), np.float32([0.4, 0.9])
    functions = F.binary_cross_entropy, F.binary_cross_entropy_with_logits, F.kl_div
    found = quick_jit(lambda y: [2 * jax.grad(f, 1)(p, y) for f in functions])(y)
    np.testing.assert_allclose(found, [-special.logit(p), -p, np.log(y) + 1 - p], atol=1e-6)


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, np.inf, -1])
def test_norms_of_vectors_with_zeros_have_finite_slopes(p):
    x = np.float32([[0, 0], [3, 0], [-2, 2]])
    found, slope = with_slope(F.pairwise_distance, x, np.zeros(2), p, 0.0)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(found, np.linalg.norm(x, p, 1), rtol=1e-6)
    # A norm is homogeneous, so its slope along the vector is the norm itself.
    np.testing.assert_allclose((slope * x).sum(1), found if p else 0, rtol=1e-6)
    assert not slope[x == 0].any()


def test_a_large_epsilon_leaves_the_slope_of_a_longer_vector_alone():
    slope = with_slope(lambda x: F.normalize(x, epsilon=0.5)[:, 0], [[3, 4]])[1]
    np.testing.assert_allclose(slope, [[16 / 125, -12 / 125]], rtol=1e-6)


def test_long_vectors_do_not_overflow():
    x = np.float32([[3e10, 4e10]])
    run = quick_jit(lambda x: (F.cosine_similarity(x, x), F.cosine_embedding_loss(x, -x, [1])))
    np.testing.assert_allclose(np.hstack(run(x)), [1, 2], rtol=1e-6)
    np.testing.assert_allclose(with_slope(F.normalize, x, 100)[0], [[0.75, 1]], rtol=1e-6)
    halves = quick_jit(F.normalize)(np.full((1, 4), 6e4, np.float16))
    np.testing.assert_array_equal(halves, np.full((1, 4), 0.5, np.float16), strict=True)


def test_smooth_l1_loss_with_no_square_is_l1_loss():
    found = with_slope(F.smooth_l1_loss, [-2, 0, 3], np.zeros(3), "none", 0.0, False)
    np.testing.assert_array_equal(found, [[2, 0, 3], [-1, 0, 1]])


@pytest.mark.parametrize(
    ("function", "labels"),
    [
        (F.nll_loss, [0, 2, -1]),
        (F.multi_margin_loss, [0, 2, -1]),
        (F.hinge_embedding_loss, [[1], [0], [2]]),
        (F.kl_div, [[1, 0], [-1, -1], [np.nan, np.nan]]),
        (lambda x, y, **options: F.cosine_embedding_loss(x, x + 1, y, **options), [1, 0, 2]),
        (lambda x, y, **options: F.binary_cross_entropy(x + y, 0 * x, **options), [[0], [1], [-1]]),
        (lambda x, y, **_: x * F.one_hot(y, 2), [0, 2, -1]),
        (lambda x, y, **_: jax.vmap(F.dice_loss)(x[:, None], y[:, None]), [[0], [2], [-1]]),
        (lambda x, y, **_: F.max_unpool1d(x[None], y[None], 2)[0], [[0, 3], [0, 4], [-1, 2]]),
    ],
)
def test_a_bad_label_gives_nan_in_its_own_row(function, labels):
    for result in with_slope(function, np.full((3, 2), 0.5), np.array(labels), reduction="none"):
        assert np.isnan(result).reshape(3, -1).any(1).tolist() == [False, True, True]


X, INDEX = normal(3, 4), np.arange(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.mse_loss(X, X, "batchmean"), "reduction must be one of"),
        (lambda: F.kl_div(X, X, "batch"), "'batchmean'"),
        (lambda: F.nll_loss(X, INDEX, reduction=None), "reduction must be one of"),
        (lambda: F.binary_cross_entropy(X, X[0]), r"label must have shape \(3, 4\)"),
        (lambda: F.binary_cross_entropy(X[:, :1], X[:, :1], INDEX), "weight must broadcast"),
        (lambda: F.binary_cross_entropy_with_logits(X, X, pos_weight=INDEX), "pos_weight must"),
        (lambda: F.sigmoid_focal_loss(X, X, INDEX), "normalizer must be one number"),
        (lambda: F.sigmoid_focal_loss(X, X, alpha=-1), "alpha must be"),
        (lambda: F.smooth_l1_loss(X, X, delta=-1), "delta must be"),
        (lambda: F.nll_loss(X, X[:, 0]), "label must hold integers"),
        (lambda: F.nll_loss(X.T, INDEX), r"\[batch, classes, ...\]"),
        (lambda: F.nll_loss(X, INDEX, X[:, 0]), r"weight must have shape \(4,\)"),
        (lambda: F.multi_margin_loss(X.T, INDEX), r"a label \[batch\]"),
        (lambda: F.cosine_embedding_loss(X, X, X), r"a label \[batch\]"),
        (lambda: F.triplet_margin_loss(X, X, X[0]), "negative must have shape"),
        (lambda: F.triplet_margin_loss(X, X, X, -1.0), "margin must be"),
        (lambda: F.dice_loss(X, INDEX), r"label \[batch, ..., 1\]"),
        (lambda: F.label_smooth(X, INDEX), "prior_dist must have shape"),
        (lambda: jax.jit(F.one_hot)(INDEX), "Give num_classes"),
        (lambda: F.normalize(X, out=X), "cannot be written to"),
        (lambda: F.normalize(X, "fro"), "p must be a Python number"),
        (lambda: F.normalize(X[0]), "axis 1 is out of bounds"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jax.eval_shape(call)


def test_a_layer_takes_keywords_and_trains_the_distance_that_it_holds():
    class Scaled(nn.Layer):
        def __init__(self):
            self.scale = nnx.Param(np.float32(2))

        def forward(self, a, b):
            return self.scale * abs(a - b)

    def loss(layer):
        return layer(0.0, negative=1.0, positive=4.0)

    layer = nn.TripletMarginWithDistanceLoss(Scaled())
    value, grads = quick_jit(jax.value_and_grad(loss))(layer)
    assert (value, grads.distance_function.scale.get_value()) == (7, 3)


@pytest.mark.parametrize(
    ("function", "label"),
    [
        (functools.partial(F.nll_loss, weight=np.ones(4), reduction="none"), INDEX),
        (functools.partial(F.multi_margin_loss, weight=np.ones(4), reduction="none"), INDEX),
        (functools.partial(F.binary_cross_entropy, reduction="none"), X),
        (functools.partial(F.sigmoid_focal_loss, reduction="none"), X),
        (lambda x, y: F.max_unpool1d(x[:, None], y[:, None], 2), np.int32(X)),
    ],
)
def test_a_sharded_batch_stays_sharded(function, label):
    mesh = jax.sharding.AbstractMesh((3,), ("d",), (jax.sharding.AxisType.Explicit,))
    rows = jax.NamedSharding(mesh, jax.P("d"))
    inputs = [jax.ShapeDtypeStruct(a.shape, a.dtype.kind + "4", sharding=rows) for a in (X, label)]
    gradient = jax.grad(lambda x, y: function(x, y).sum())
    with jax.sharding.use_abstract_mesh(mesh):
        assert jax.jit(gradient).trace(*inputs).jaxpr.out_avals[0].sharding.spec[0] == "d"
