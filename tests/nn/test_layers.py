"""What Paddle gets wrong or cannot show, and the modules' own behaviour."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import io, nn
from paddlejax.nn import functional as F
from tests.support.helpers import normal

IMAGES = np.ones((2, 3, 4, 4), np.float32)


def compiled(function, *inputs):
    """Its results from one program, as NumPy arrays."""
    return jax.device_get(jax.jit(function)(*inputs))


def test_norms_survive_a_large_mean():
    def both(x):
        return nn.LayerNorm(4)(x), nn.BatchNorm2D(1)(x.reshape(4, 1, 1, 1)).ravel()

    found = compiled(both, np.float32([4096, 4096.5, 4097, 4097.5]))
    np.testing.assert_allclose(found, [[-1.3416193, -0.4472064, 0.4472064, 1.3416193]] * 2, 1e-6)


def test_batch_norm_of_one_value_is_the_bias_and_of_none_keeps_its_statistics():
    arrays = np.float32([[0, 0], [1, 1], [1, 1], [0.5, -1]])
    train = functools.partial(F.batch_norm, training=True)
    assert compiled(train, np.float32([[3, 4]]), *arrays)[0].tolist() == [[0.5, -1]]
    assert compiled(train, np.zeros((0, 2)), *arrays)[2].tolist() == [1, 1]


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
    x = (3 + normal(2, 2, 32, 32)).astype(jnp.bfloat16)
    narrow, wide = compiled(lambda x, y: (function(x), function(y)), x, np.float32(x))
    np.testing.assert_array_equal(narrow, wide.astype(jnp.bfloat16), strict=True)


def test_batch_norm_layer_moves_its_statistics_only_in_training():
    x, layer = np.float32([1, 5]).reshape(2, 1, 1, 1), nn.BatchNorm2D(1, epsilon=0.0)
    assert np.array(nnx.view(layer, use_running_average=True)(x)).ravel().tolist() == [1, 5]
    assert np.array(layer(x)).ravel().tolist() == [-1, 1]
    layer.eval()
    np.testing.assert_allclose(layer(x), (x - 0.3) / np.sqrt(1.3), rtol=1e-6)
    assert (layer._mean[...].item(), layer._variance[...].item()) == pytest.approx((0.3, 1.3))


def test_dropout_rate_scale_and_axis():
    def run(x, key, too_large):
        return (
            F.dropout(x, 0.2, key=key),
            F.dropout(x, 0.5, axis=0, mode="downscale_in_infer", key=key),
            jax.grad(lambda x: F.dropout(x, 1.0, key=key).sum())(x),
            F.dropout(x, too_large, key=key),
        )

    y, rows, gradient, spoiled = compiled(run, np.ones((200, 100)), jax.random.key(0), 1.5)
    assert np.unique(y).tolist() == [0, 1.25]
    assert (y == 0).mean() == pytest.approx(0.2, abs=0.01)
    assert np.unique(rows.sum(1)).tolist() == [0, 100]
    assert not gradient.any()
    assert np.isnan(spoiled).all()


def test_dropout_layer_draws_anew_and_rests_in_eval():
    model, x = nn.Sequential(nn.Dropout(rngs=nnx.Rngs(0))), np.ones(64, np.float32)
    run = nnx.jit(lambda model: model(x))
    assert not np.array_equal(run(model), run(model))
    assert io.state_dict(model) == {}
    model.eval()
    np.testing.assert_array_equal(run(model), x)


def test_initial_weights_are_distributed_as_in_paddle():
    rngs = nnx.Rngs(0)
    conv = io.state_dict(nn.Conv2D(64, 128, 3, groups=2, rngs=rngs))
    linear = io.state_dict(nn.Linear(100, 128, rngs=rngs))
    assert conv["weight"].std() == pytest.approx(np.sqrt(2 / (64 * 9)), rel=0.02)
    assert abs(linear["weight"]).max() == pytest.approx(np.sqrt(6 / 228), rel=0.01)
    assert not np.any([conv["bias"], linear["bias"]])


def test_attrs_take_initializers_or_false():
    layer = nn.Linear(2, 1, jax.nn.initializers.constant(3), False, rngs=nnx.Rngs(0))
    assert layer(np.ones(2)).tolist() == [6]
    assert list(io.state_dict(layer)) == ["weight"]


@pytest.mark.parametrize(
    "options", [{}, {"weight": np.ones(3)}, {"label_smoothing": 0.1}, {"use_softmax": False}]
)
def test_ignored_rows_count_for_nothing(options):
    logits, loss = np.float32([[1, 0, 2], [0, 3, 1]]), functools.partial(F.cross_entropy, **options)
    with_gradient = jax.jit(jax.value_and_grad(loss))
    value, gradient = jax.device_get(with_gradient(logits, np.array([-100, -100])))
    assert (value, abs(gradient).max()) == (0, 0)
    one_of_two = with_gradient(logits, np.array([2, -100]))[0]
    assert one_of_two.item() == with_gradient(logits[:1], np.array([2]))[0].item()
    assert np.isnan(with_gradient(logits, np.array([2, -1]))[0])


def test_a_traced_option_out_of_range_gives_nan():
    def run(x, smoothing, momentum):
        loss = F.cross_entropy(x, x / 2, soft_label=True, label_smoothing=smoothing)
        return loss, *F.batch_norm(x, *x, training=True, momentum=momentum)[1]

    assert np.isnan(compiled(run, np.ones((2, 2)), 1.5, 2.0)).all()


def test_logits_are_not_clamped_and_masked_classes_cost_nothing():
    assert compiled(F.cross_entropy, np.array([[0.0, 200.0]]), np.array([0])) == 200
    assert compiled(F.softmax, np.array([0, -np.inf])).tolist() == [1, 0]
    soft = jax.value_and_grad(functools.partial(F.cross_entropy, soft_label=True))
    value, gradient = compiled(soft, np.array([0, 0, -np.inf]), np.array([0.5, 0.5, 0]))
    assert (value, *gradient) == pytest.approx((np.log(2), 0, 0, 0))


def test_ceil_mode_adds_no_window_that_holds_only_padding():
    x = np.arange(9.0).reshape(1, 1, 3, 3)
    maxima = compiled(lambda x: F.max_pool2d(x, 2, 2, 1, ceil_mode=True), x)
    assert maxima.ravel().tolist() == [0, 2, 6, 8]


def test_uneven_padding_counts_in_full():
    x = np.ones((1, 1, 1, 2))
    means = compiled(lambda x: F.avg_pool2d(x, (1, 2), 1, [0, 0, 0, 1], exclusive=False), x)
    assert means.ravel().tolist() == [1, 0.5]


def test_use_global_stats_false_trains_in_eval_too():
    def run(**options):
        jacobian = jax.jacrev(lambda x: F.batch_norm(x, jnp.zeros(2), jnp.ones(2), **options)[0])
        return compiled(jacobian, normal(3, 2))

    np.testing.assert_array_equal(run(use_global_stats=False), run(training=True))


def test_max_pool_of_integers_and_of_nan():
    integers, spoiled = -np.arange(1, 5).reshape(1, 1, 2, 2), IMAGES.copy()
    spoiled[0, 0, 1, 1] = np.nan
    maxima = compiled(lambda x: F.max_pool2d(x, 2, padding=1), integers)
    assert maxima.ravel().tolist() == [-1, -2, -3, -4]
    assert np.isnan(compiled(lambda x: F.max_pool2d(x, 2), spoiled)).sum() == 1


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
        jax.eval_shape(call)
