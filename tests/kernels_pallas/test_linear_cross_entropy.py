"""The chunked loss of a projection, against float64 with all the logits."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels_pallas import linear_cross_entropy
from tests.kernels_pallas import grid
from tests.kernels_pallas.test_cross_entropy import reference as of_logits
from tests.support.helpers import normal


def reference(x, weight, bias, labels, smoothing, cotangent):
    x, weight, bias = map(np.float64, (x, weight, bias))
    x = np.where(labels[..., None] == -100, 0, x)
    loss, slope = of_logits(x @ weight + bias, labels, smoothing, cotangent)
    flat = slope.reshape(-1, len(bias))
    return loss, (slope @ weight.T, x.reshape(-1, len(weight)).T @ flat, flat.sum(0))


def random_case(rows, classes, dtype="float32"):
    arrays = normal(*rows, 16), normal(16, classes, seed=1) / 2, normal(classes, seed=2)
    labels = np.random.default_rng(0).integers(classes, size=rows)
    labels.flat[0], labels.flat[2::5] = classes - 1, -100
    return *(jnp.asarray(array, dtype) for array in arrays), labels


def check(x, weight, bias, labels, smoothing=0.0, **options):
    cotangent = 1 + abs(normal(*labels.shape))

    @jax.checkpoint
    def loss(x, weight, bias):
        return linear_cross_entropy(
            x, weight, labels, bias=bias, label_smoothing=smoothing, **options
        )

    @jax.jit
    def run(*arguments):
        values, pull_back = jax.vjp(loss, *arguments)
        return values, pull_back(jnp.asarray(cotangent))

    values, gradients = run(x, weight, bias)
    expected_values, expected_gradients = reference(x, weight, bias, labels, smoothing, cotangent)
    assert values.dtype == jnp.float32
    np.testing.assert_allclose(values, expected_values, rtol=2e-6, atol=2e-6)
    chex.assert_trees_all_equal_shapes_and_dtypes(gradients, (x, weight, bias))
    for found, expected in zip(gradients, expected_gradients, strict=True):
        rounding = max(5e-6, float(jnp.finfo(x.dtype).eps)) * max(abs(expected).max(), 1)
        np.testing.assert_allclose(np.float64(found), expected, rtol=0, atol=rounding)


@pytest.mark.parametrize(
    ("rows", "classes", "dtype", "smoothing"),
    [
        ((), 1, "float32", 0.1),
        ((9,), 51, "float16", 0.0),
        ((2, 7), 1000, "bfloat16", 0.1),
        ((12,), 4096, "float32", 0.0),
        ((6,), 50257, "float32", 0.1),
    ],
)
def test_values_and_gradients(rows, classes, dtype, smoothing):
    check(*random_case(rows, classes, dtype), smoothing)


@settings(max_examples=8)
@given(st.integers(1, 30), st.integers(1, 40), st.floats(0, 1, width=32))
def test_the_size_of_a_chunk_does_not_matter(classes, chunk_size, smoothing):
    check(*random_case((8,), classes), smoothing, chunk_size=chunk_size)


def test_chunks_through_a_kernel(on_kernel):
    check(*random_case((4,), 300), 0.1, **on_kernel)


def test_masked_classes_and_nan_in_an_ignored_row():
    x, weight, bias, _ = random_case((4,), 400)
    labels = np.array([399, 260, -100, 300])
    check(x.at[2].set(jnp.nan), weight, bias.at[:260].set(-jnp.inf), labels)


def test_a_label_out_of_range_gives_nan_and_no_rows_give_zeros():
    x, weight = jnp.ones((4, 2)), jnp.ones((2, 3))
    found = linear_cross_entropy(x, weight, [-1, 3, 1, 0], ignore_index=1)
    np.testing.assert_allclose(found, [np.nan, np.nan, 0, np.log(3)], rtol=1e-6)
    empty = jax.grad(lambda w: linear_cross_entropy(x[:0], w, np.int32([])).sum())(weight)
    np.testing.assert_array_equal(empty, np.zeros((2, 3)))


def test_every_derivative_in_float64():
    def loss(x, weight, bias):
        labels = jnp.array([1, -100, 4])
        return linear_cross_entropy(x, weight, labels, bias=bias, label_smoothing=0.2, chunk_size=5)

    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        arguments = tuple(map(jnp.float64, random_case((3,), 5)[:3]))
        assert jax.eval_shape(loss, *arguments).dtype == jnp.float64
        grid.check_two_derivatives(loss, arguments)


@pytest.mark.parametrize("weight_axis", [None, 0])
def test_vmap_inside_and_outside_both_modes(weight_axis):
    x, weight, _, labels = random_case((2, 3), 6)
    weights = weight if weight_axis is None else jnp.stack([weight, -weight])

    def derivatives(loss):
        def total(x, weight):
            return jax.vmap(loss, (0, weight_axis, 0))(x, weight, labels).sum()

        each = jax.vmap(jax.grad(lambda *arguments: loss(*arguments).sum(), 1), (0, weight_axis, 0))
        modes = [mode(total, (0, 1))(x, weights) for mode in (jax.grad, jax.jacfwd)]
        return modes, each(x, weights, labels)

    def plain(x, weight, labels):
        return -(jax.nn.log_softmax(x @ weight) * jax.nn.one_hot(labels, 6)).sum(-1)

    chunked = functools.partial(linear_cross_entropy, chunk_size=3)
    found, expected = jax.jit(lambda: (derivatives(chunked), derivatives(plain)))()
    chex.assert_trees_all_close(found, expected, atol=1e-5)


OLD_XLA = pytest.mark.xfail(
    jax.__version_info__ < (0, 11), reason="this XLA needs 221 MB for 16-bit inputs"
)


@pytest.mark.parametrize(
    ("dtype", "batched"),
    [("float32", True), pytest.param("bfloat16", False, marks=OLD_XLA)],
)
def test_temporaries_are_under_a_tenth_of_the_logits(dtype, batched):
    def loss(x, weight, labels):
        each = jax.vmap(linear_cross_entropy, (0, None, 0)) if batched else linear_cross_entropy
        return each(x, weight, labels).mean()

    shapes = [((8, 1024, 1024), dtype), ((1024, 50257), dtype), ((8, 1024), "int32")]
    with jax.default_device(jax.devices("cpu")[0]):
        traced = jax.jit(jax.grad(loss, (0, 1))).lower(*(jax.ShapeDtypeStruct(*s) for s in shapes))
    assert traced.compile().memory_analysis().temp_size_in_bytes < 8192 * 50257 * 4 / 10


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"x": np.zeros((2, 4), int)}, "x must be floating point"),
        ({"weight": np.zeros((3, 4))}, r"weight \[features, classes\]"),
        ({"weight": np.zeros((4, 0))}, "at least one class"),
        ({"bias": np.zeros(4)}, r"bias must have shape \(3,\)"),
        ({"labels": [[0], [1]]}, r"labels must have shape \(2,\)"),
        ({"chunk_size": 0}, "positive integer"),
    ],
)
def test_bad_arguments_are_named(changed, message):
    arguments = {"x": np.zeros((2, 4)), "weight": np.zeros((4, 3)), "labels": [0, 1]}
    with pytest.raises((TypeError, ValueError), match=message):
        linear_cross_entropy(**arguments | changed)
