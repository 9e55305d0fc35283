"""What Paddle gets wrong or cannot show, and the modules' own behaviour."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import io, nn
from paddlejax.nn import functional as F
from tests.support.helpers import normal

IMAGES = jnp.ones((2, 3, 4, 4))


def test_norms_survive_a_large_mean():
    x, expected = (
        jnp.array([4096, 4096.5, 4097, 4097.5]),
        [-1.3416193, -0.4472064, 0.4472064, 1.3416193],
    )
    np.testing.assert_allclose(nn.LayerNorm(4)(x), expected, rtol=1e-6)
    np.testing.assert_allclose(
        nn.BatchNorm2D(1)(x.reshape(4, 1, 1, 1)).ravel(), expected, rtol=1e-6
    )


def test_batch_norm_of_one_value_is_the_bias_and_of_none_keeps_its_statistics():
    arrays = jnp.zeros(2), jnp.ones(2), jnp.ones(2), jnp.array([0.5, -1])
    assert F.batch_norm(jnp.array([[3.0, 4.0]]), *arrays, training=True)[0].tolist() == [[0.5, -1]]
    assert F.batch_norm(jnp.zeros((0, 2)), *arrays, training=True)[2].tolist() == [1, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.layer_norm(x, x.shape[1:]),
        lambda x: F.batch_norm(x, jnp.zeros(2), jnp.ones(2), training=True)[0],
        lambda x: F.avg_pool2d(x, 32),
        lambda x: F.adaptive_avg_pool2d(x, 1),
        lambda x: F.softmax(x.ravel()),
    ],
)
def test_bfloat16_is_accumulated_in_float32(function):
    x = jnp.asarray(3 + normal(2, 2, 32, 32), jnp.bfloat16)
    np.testing.assert_array_equal(
        function(x), function(jnp.float32(x)).astype(jnp.bfloat16), strict=True
    )


def test_batch_norm_layer_moves_its_statistics_only_in_training():
    x, layer = jnp.array([1.0, 5.0]).reshape(2, 1, 1, 1), nn.BatchNorm2D(1, epsilon=0.0)
    assert nnx.view(layer, use_running_average=True)(x).ravel().tolist() == [1, 5]
    assert layer(x).ravel().tolist() == [-1, 1]
    layer.eval()
    np.testing.assert_allclose(layer(x), (x - 0.3) / np.sqrt(1.3), rtol=1e-6)
    assert (layer._mean[0], layer._variance[0]) == pytest.approx((0.3, 1.3))


def test_dropout_rate_scale_and_axis():
    key, x = jax.random.key(0), jnp.ones((200, 100))
    y = F.dropout(x, 0.2, key=key)
    assert np.unique(y).tolist() == [0, 1.25]
    assert (y == 0).mean() == pytest.approx(0.2, abs=0.01)
    rows = F.dropout(x, 0.5, axis=0, mode="downscale_in_infer", key=key)
    assert np.unique(rows.sum(1)).tolist() == [0, 100]
    assert not jax.grad(lambda x: F.dropout(x, 1.0, key=key).sum())(x).any()
    assert jnp.isnan(jax.jit(lambda p: F.dropout(x, p, key=key))(1.5)).all()


def test_dropout_layer_draws_anew_and_rests_in_eval():
    model, x = nn.Sequential(nn.Dropout(rngs=nnx.Rngs(0))), jnp.ones(64)
    run = nnx.jit(lambda model: model(x))
    assert (run(model) != run(model)).any()
    assert io.state_dict(model) == {}
    model.eval()
    assert (run(model) == x).all()


def test_initial_weights_are_distributed_as_in_paddle():
    rngs = nnx.Rngs(0)
    conv, linear = nn.Conv2D(64, 128, 3, groups=2, rngs=rngs), nn.Linear(100, 200, rngs=rngs)
    assert conv.weight[...].std() == pytest.approx(np.sqrt(2 / (64 * 9)), rel=0.02)
    assert abs(linear.weight[...]).max() == pytest.approx(np.sqrt(6 / 300), rel=0.01)
    assert not (conv.bias[...].any() or linear.bias[...].any())  # noqa: PT018


def test_attrs_take_initializers_or_false():
    layer = nn.Linear(2, 1, jax.nn.initializers.constant(3), False, rngs=nnx.Rngs(0))
    assert layer(jnp.ones(2)).tolist() == [6]
    assert list(io.state_dict(layer)) == ["weight"]


def test_ignored_rows_count_for_nothing():
    logits = jnp.array([[1.0, 0, 2], [0, 3, 1]])
    for options in ({}, {"weight": jnp.ones(3)}, {"label_smoothing": 0.1}, {"use_softmax": False}):
        loss = jax.value_and_grad(lambda x, y, options=options: F.cross_entropy(x, y, **options))
        value, gradient = loss(logits, jnp.array([-100, -100]))
        assert (value, abs(gradient).max()) == (0, 0)
        assert loss(logits, jnp.array([2, -100]))[0] == loss(logits[:1], jnp.array([2]))[0]
        assert jnp.isnan(loss(logits, jnp.array([2, -1]))[0])


def test_a_traced_option_out_of_range_gives_nan():
    x = jnp.ones((2, 2))
    assert jnp.isnan(
        jax.jit(lambda e: F.cross_entropy(x, x / 2, soft_label=True, label_smoothing=e))(1.5)
    )
    assert jnp.isnan(
        jax.jit(lambda m: F.batch_norm(x, *x, training=True, momentum=m)[1])(2.0)
    ).all()


def test_logits_are_not_clamped_and_masked_classes_cost_nothing():
    assert F.cross_entropy(jnp.array([[0.0, 200.0]]), jnp.array([0])) == 200
    assert F.softmax(jnp.array([0, -jnp.inf])).tolist() == [1, 0]
    soft = jax.value_and_grad(
        lambda x: F.cross_entropy(x, jnp.array([0.5, 0.5, 0]), soft_label=True)
    )
    value, gradient = soft(jnp.array([0, 0, -jnp.inf]))
    assert (value, *gradient) == pytest.approx((np.log(2), 0, 0, 0))


def test_ceil_mode_adds_no_window_that_holds_only_padding():
    x = jnp.arange(9.0).reshape(1, 1, 3, 3)
    assert F.max_pool2d(x, 2, 2, 1, ceil_mode=True).ravel().tolist() == [0, 2, 6, 8]


def test_uneven_padding_counts_in_full():
    means = F.avg_pool2d(jnp.ones((1, 1, 1, 2)), (1, 2), 1, [0, 0, 0, 1], exclusive=False)
    assert means.ravel().tolist() == [1, 0.5]


def test_use_global_stats_false_trains_in_eval_too():
    def run(**options):
        return jax.jacrev(lambda x: F.batch_norm(x, jnp.zeros(2), jnp.ones(2), **options)[0])(
            normal(3, 2)
        )

    np.testing.assert_array_equal(run(use_global_stats=False), run(training=True))


def test_max_pool_of_integers_and_of_nan():
    assert F.max_pool2d(-jnp.arange(1, 5).reshape(1, 1, 2, 2), 2, padding=1).ravel().tolist() == [
        -1,
        -2,
        -3,
        -4,
    ]
    assert jnp.isnan(F.max_pool2d(IMAGES.at[0, 0, 1, 1].set(jnp.nan), 2)).sum() == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.linear(jnp.ones(3), jnp.ones((2, 3))), r"\(3,\) and \(2, 3\)"),
        (
            lambda: F.linear(jnp.ones(2), jnp.ones((2, 3)), jnp.ones(1)),
            r"bias must have shape \(3,\)",
        ),
        (
            lambda: F.conv2d(IMAGES, jnp.ones((1, 3, 1, 1)), data_format="NHWC"),
            "4 when read as NHWC",
        ),
        (lambda: F.conv2d(IMAGES[0], jnp.ones((1, 3, 1, 1))), "batch of images"),
        (lambda: F.conv2d(IMAGES, jnp.ones((1, 3, 5, 5))), "does not fit"),
        (lambda: F.conv2d(IMAGES, jnp.ones((1, 3, 1, 1)), padding=-1), "padding must be"),
        (lambda: F.conv2d(IMAGES, jnp.ones((1, 3, 1, 1)), padding=[[1, 1]] * 4), "padding must be"),
        (lambda: F.conv2d(IMAGES, jnp.ones((1, 3, 1, 1)), stride=0), "stride must be"),
        (lambda: F.max_pool2d(IMAGES, 2, padding=2), "less than kernel_size"),
        (lambda: F.adaptive_avg_pool2d(IMAGES, 0), "output_size"),
        (lambda: F.batch_norm(IMAGES, jnp.ones(4), jnp.ones(4)), "running_mean, for NCHW"),
        (lambda: F.layer_norm(IMAGES, 3), "normalized_shape"),
        (lambda: F.dropout(IMAGES), "key="),
        (lambda: nn.Dropout()(IMAGES), "rngs="),
        (lambda: F.cross_entropy(jnp.ones((2, 3)), jnp.ones((2, 3))), "soft_label=True"),
        (lambda: F.cross_entropy(jnp.ones((2, 3)), jnp.ones(3, int)), r"shape \(2,\)"),
        (lambda: F.cross_entropy(jnp.ones((2, 3)), [0, 1], reduction="avg"), "reduction"),
        (lambda: nn.Conv2D(3, 4, 1, groups=2, rngs=nnx.Rngs(0)), "groups=2"),
        (lambda: nn.Linear(3, 4, "name", rngs=nnx.Rngs(0)), "weight_attr"),
        (lambda: nn.Sequential([nn.ReLU()]), "argument 0"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
