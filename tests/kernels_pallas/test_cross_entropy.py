"""One suite for the three back ends, against float64."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from kernels_pallas import softmax_cross_entropy
from tests.kernels_pallas import grid
from tests.support.helpers import normal

FULL_SIZE = grid.full_size([(1024, 32000, "bfloat16", 0.0), (1024, 50257, "float32", 0.1)])


def reference(logits, labels, smoothing, cotangent):
    log_p = log_softmax(np.asarray(logits, np.float64), -1)
    classes = log_p.shape[-1]
    target = (1 - smoothing) * (labels[..., None] == np.arange(classes)) + smoothing / classes
    kept = labels != -100
    loss = -(target * np.where(target > 0, log_p, 0)).sum(-1)
    gradient = (np.exp(log_p) - target) * cotangent[..., None]
    return np.where(kept, loss, 0), np.where(kept[..., None], gradient, 0)


def both_passes(logits, labels, cotangent, smoothing, **options):
    loss, pull_back = jax.vjp(
        lambda x: softmax_cross_entropy(x, labels, label_smoothing=smoothing, **options), logits
    )
    return loss, *pull_back(cotangent)


def check(logits, labels, smoothing=0.0, traced=False, **options):
    labels, cotangent = np.asarray(labels), 1 + abs(normal(*np.shape(labels)))
    run = jax.jit(both_passes, static_argnames=(*options, *(() if traced else ("smoothing",))))
    loss, gradient = run(logits, labels, cotangent, smoothing=smoothing, **options)
    expected_loss, expected_gradient = reference(logits, labels, smoothing, cotangent)
    assert (loss.dtype, gradient.dtype) == (jnp.float32, logits.dtype)
    np.testing.assert_allclose(loss, expected_loss, rtol=2e-6, atol=1e-6)
    rounding = max(1e-5, float(jnp.finfo(logits.dtype).eps))
    np.testing.assert_allclose(np.float64(gradient), expected_gradient, rtol=rounding, atol=5e-7)


def random_case(rows, classes, dtype):
    labels = np.random.default_rng(0).integers(classes, size=rows)
    labels[0], labels[2::5] = classes - 1, -100
    return jnp.asarray(3 * normal(rows, classes), dtype), labels


def extreme_case():
    logits = np.tile(normal(2200), (6, 1))
    logits[0] += 3e4
    logits[1, 0] = 200
    logits[2, :2100] = -np.inf
    logits[3] = np.nan
    logits[4] = np.finfo(np.float32).min
    logits[5] = np.linspace(-60, 60, 2200)
    return jnp.asarray(logits), np.array([5, 7, 2150, -100, 0, 0])


@grid.over(grid.CROSS_ENTROPY + FULL_SIZE)
def test_kernel_values_and_gradients(on_kernel, case):
    rows, classes, dtype, smoothing = case
    dtype = grid.dtype_on(on_kernel["implementation"], dtype)
    check(*random_case(rows, classes, dtype), smoothing, **on_kernel)


def test_kernel_on_extreme_logits(on_kernel):
    logits, labels = extreme_case()
    check(logits, labels, **on_kernel)
    check(logits[:2], labels[:2], 0.1, **on_kernel)


@grid.over(
    [*grid.CROSS_ENTROPY, *FULL_SIZE, (40, 8001, "bfloat16", 0.1), (64, 4096, "float16", 0.0)]
)
def test_xla_values_and_gradients(case):
    check(*random_case(*case[:3]), case[3], implementation="xla")


def test_xla_on_extreme_logits():
    logits, labels = extreme_case()
    check(logits, labels)
    check(logits[:2], labels[:2], 0.1)


@pytest.mark.parametrize("shape", [(7,), (1, 1), (4, 1, 40), (2, 3, 1, 13)], ids=str)
@given(seed=st.integers(0, 2**32 - 1), smoothing=st.floats(0, 1, width=32))
def test_any_leading_axes_labels_and_smoothing(shape, seed, smoothing):
    labels = np.random.default_rng(seed).integers(shape[-1], size=shape[:-1])
    check(normal(*shape, seed=seed), labels, smoothing, traced=True)


def check_bad_labels(**options):
    def loss(x):
        return softmax_cross_entropy(x, jnp.array([-1, 3, 1, 0]), ignore_index=1, **options)

    @jax.jit
    def run(x):
        values, pull_back = jax.vjp(loss, x)
        return values, *pull_back(jnp.ones(4))

    values, gradient = run(np.zeros((4, 3), np.float32))
    np.testing.assert_allclose(values, [np.nan, np.nan, 0, np.log(3)], rtol=1e-6)
    expected = [[np.nan] * 3, [np.nan] * 3, [0, 0, 0], [-2 / 3, 1 / 3, 1 / 3]]
    np.testing.assert_allclose(gradient, expected, rtol=1e-6)


def test_xla_gives_nan_for_a_label_out_of_range():
    check_bad_labels()


def test_kernel_gives_nan_for_a_label_out_of_range(on_kernel):
    check_bad_labels(**on_kernel)


def test_kernel_under_vmap_and_checkpoint_and_with_no_rows(on_kernel):
    loss = jax.checkpoint(functools.partial(softmax_cross_entropy, **on_kernel))
    logits, labels = jnp.asarray(normal(2, 3, 140)), np.array([[0, 1, 139], [7, -100, 2]])
    found = jax.jit(jax.vmap(jax.grad(lambda x, y: loss(x, y).sum())))(logits, labels)
    np.testing.assert_allclose(found, reference(logits, labels, 0, np.ones((2, 3)))[1], atol=1e-6)
    assert jax.jit(loss)(logits[:0], labels[:0]).shape == (0, 3)


def test_narrow_labels_and_traced_smoothing():
    logits, labels = jnp.asarray(normal(2, 300)), np.uint8([156, 255])  # 156 is -100 as an int8.
    loss = jax.jit(lambda e: softmax_cross_entropy(logits, labels, label_smoothing=e))
    np.testing.assert_allclose(
        loss(0.2), reference(logits, np.int32(labels), 0.2, np.ones(2))[0], 1e-6
    )
    assert np.isnan(loss(1.5)).all()


def test_xla_has_forward_mode_and_second_derivatives_in_float64():
    def loss(x, smoothing):
        return softmax_cross_entropy(x, jnp.array([1, -100, 4]), label_smoothing=smoothing)

    with jax.enable_x64():
        logits = jnp.float64(normal(3, 5))
        assert jax.eval_shape(loss, logits, 0.0).dtype == jnp.float64
        grid.check_two_derivatives(loss, (logits, 0.3))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_no_temporary_is_as_large_as_the_logits(dtype, smoothing):
    def loss(x, y):
        return softmax_cross_entropy(x, y, label_smoothing=smoothing).mean()

    logits, labels = jax.ShapeDtypeStruct((1024, 32000), dtype), jnp.zeros(1024, int)
    for function in (loss, jax.value_and_grad(loss)):
        memory = jax.jit(function).lower(logits, labels).compile().memory_analysis()
        assert memory.temp_size_in_bytes < logits.size * logits.dtype.itemsize / 4


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.zeros((2, 3), int), [0, 1]), {}, "floating point"),
        ((np.zeros((2, 3)), [0.0, 1.0]), {}, "integer"),
        ((np.zeros((2, 3)), [[0], [1]]), {}, r"shape \(2,\)"),
        ((np.zeros((2, 0)), [0, 1]), {}, "at least one class"),
        ((np.zeros((2, 3)), [0, 1]), {"label_smoothing": 2}, "from 0 to 1"),
        ((np.zeros((2, 3)), [0, 1]), {"implementation": "triton"}, "mosaic_gpu"),
    ],
)
def test_bad_arguments_are_named(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        softmax_cross_entropy(*arguments, **options)
