"""Masked and causal softmax: one suite for the three back ends, against float64."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels_pallas import causal_softmax, masked_softmax
from tests.kernels_pallas import grid
from tests.support.helpers import normal

FULL_SIZE = grid.full_size(
    [
        ((8, 12, 512, 512), "bfloat16", (8, 1, 1, 512), "bool"),
        ((70001, 128), "float32", (70001, 128), "float32"),
        ((256, 50257), "bfloat16", (50257,), "bool"),
        ((4, 2048, 2048), "bfloat16", None, None),
        ((2048, 20480), "float32", None, None),
    ]
)
# Enough scores for the forms that are tuned for a CPU.
LARGE = [
    ((16, 130, 130), "float32", (130, 130), "float32"),
    ((16, 130, 130), "bfloat16", (16, 1, 130), "int8"),
    ((2, 400, 400), "float32", (2, 400, 400), "bool"),
    ((16, 140, 130), "float32", None, None),
    ((600, 600), "float16", None, None),
]


def is_float(mask):
    return mask is not None and jnp.issubdtype(mask.dtype, jnp.floating)


def reference(x, mask, scale, cotangent):
    """The softmax, the gradient of its scores, and the scale of that gradient's rounding."""
    x, cotangent = np.float64(x), np.float64(cotangent)
    if mask is None:
        mask = np.tri(*x.shape[-2:], x.shape[-1] - x.shape[-2], dtype=bool)
    scores = scale * x + np.float64(mask) if is_float(mask) else np.where(mask, scale * x, -np.inf)
    maximum = scores.max(-1, keepdims=True)
    weights = np.exp(scores - np.where(maximum == -np.inf, 0, maximum))
    y = weights / np.maximum(weights.sum(-1, keepdims=True), 1)
    terms = y * cotangent
    size = abs(terms) + y * abs(terms).sum(-1, keepdims=True)
    return y, terms - y * terms.sum(-1, keepdims=True), size


def assert_within(found, expected, size, dtype):
    """To two roundings of `dtype`, or to float32's error in the exponent, relative to `size`."""
    info = jnp.finfo(dtype)
    bound = max(5e-6, 2 * float(info.eps)) * size + max(1e-30, 4 * float(info.smallest_subnormal))
    assert found.shape == np.shape(expected)
    np.testing.assert_array_less(abs(np.float64(found) - expected) / bound, 1)


def sum_to(shape, values):
    values = values.sum(tuple(range(values.ndim - len(shape))))
    return values.sum(tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True)


def check(x, mask, scale=0.75, learned=False, **options):
    """With `learned`, the gradients of the scale and of a float mask too."""
    cotangent = jnp.asarray(normal(*x.shape, seed=2), x.dtype)

    @jax.jit
    def run(x, others, cotangent):
        def function(x, changed):
            return grid.softmax(x, **(others | changed), **options)

        y, pull_back = jax.vjp(function, x, others if learned else {})
        return y, *pull_back(cotangent)

    y, of_x, of_others = run(x, {"mask": mask, "scale": scale}, cotangent)
    expected, of_scores, size = reference(x, mask, scale, cotangent)
    assert y.dtype == of_x.dtype == x.dtype
    assert_within(y, expected, expected, x.dtype)
    assert_within(of_x, scale * of_scores, abs(scale) * size, x.dtype)
    assert not np.asarray(y)[expected == 0].any()
    if learned:
        seen = np.where(expected == 0, 0, np.float64(x))
        bound = (size * abs(seen)).sum()
        assert_within(of_others["scale"], (of_scores * seen).sum(), bound, x.dtype)
    if learned and is_float(mask):
        coarser = min(x.dtype, mask.dtype, key=lambda dtype: jnp.finfo(dtype).nmant)
        assert_within(
            of_others["mask"], *(sum_to(mask.shape, a) for a in (of_scores, size)), coarser
        )


@grid.over(grid.SOFTMAX + FULL_SIZE)
def test_kernel_values_and_gradients(on_kernel, case):
    shape, dtype, *mask = case
    x, mask = grid.softmax_case(shape, grid.dtype_on(on_kernel["implementation"], dtype), *mask)
    check(x, mask, learned=x.ndim == 4, **on_kernel)


@grid.over(grid.SOFTMAX + LARGE + FULL_SIZE)
def test_xla_values_and_gradients(case):
    x, mask = grid.softmax_case(*case)
    check(x, mask, learned=x.dtype != "float16", implementation="xla")


@grid.over(grid.SOFTMAX[2:3] + FULL_SIZE)
def test_default_values_and_gradients(case):
    check(*grid.softmax_case(*case))


def check_extremes(keys, repeats=1, **options):
    """Huge scores, fully masked rows, and NaN or infinity wherever the mask hides it."""
    x, attend = normal(6, keys), np.ones((6, keys), bool)
    x[0] += 3e4
    x[1, -1] = 200
    x[2] = -np.inf
    x[3] = np.finfo(np.float32).min
    attend[4], attend[5, :-2] = False, False
    x[4], x[5, :-2:2], x[5, 1:-2:2] = np.nan, np.nan, np.inf
    check(jnp.broadcast_to(x, (repeats, 6, keys)), attend, 1.0, learned=True, **options)


@pytest.mark.parametrize("keys", [300, 17000])
def test_kernel_on_extreme_scores(on_kernel, keys):
    check_extremes(keys, **on_kernel)


@pytest.mark.parametrize(("keys", "repeats"), [(300, 1), (300, 200), (50000, 1)])
def test_xla_on_extreme_scores(keys, repeats):
    check_extremes(keys, repeats, implementation="xla")


def test_the_form_that_xla_takes_on_a_tpu(monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *a, tpu, **_: tpu(*a))
    check_extremes(301, 200, implementation="xla")


def test_the_cpu_form_under_vmap_and_two_derivatives_of_a_scan():
    x = normal(2, 16, 128, 128)
    x[1, :, 0, 1] = np.nan
    expected = reference(x, None, 1, 0)[0]
    assert_within(jax.vmap(causal_softmax)(x), expected, expected, x.dtype)

    def curvature(softmax):
        def loss(x):
            return (jax.lax.scan(lambda x, _: (softmax(x), None), x, length=1)[0] ** 2).sum()

        return jax.jit(jax.grad(lambda x: (jax.grad(loss)(x) ** 2).sum()))(x[0])

    plain = functools.partial(jax.nn.softmax, where=np.tri(128, dtype=bool))
    np.testing.assert_allclose(curvature(causal_softmax), curvature(plain), atol=1e-5)


def check_nan_stays_in_its_row(shape, **options):
    x = normal(*shape)
    x[..., 1, 0], x[..., 2, 1], x[..., 0, -1] = np.nan, np.inf, np.nan
    y = np.asarray(causal_softmax(x, **options))
    assert np.isnan(y[..., 1:3, :2]).all()
    np.testing.assert_allclose(np.delete(y, [1, 2], -2).sum(-1), 1, rtol=1e-5)


def test_kernel_keeps_nan_in_its_row(on_kernel):
    check_nan_stays_in_its_row((4, 40), **on_kernel)


@pytest.mark.parametrize("shape", [(4, 40), (16, 128, 128), (512, 512)], ids=str)
def test_xla_keeps_nan_in_its_row(shape):
    check_nan_stays_in_its_row(shape, implementation="xla")


@given(st.lists(st.tuples(st.integers(1, 5), st.booleans()), min_size=1, max_size=4), st.data())
def test_any_mask_that_broadcasts(axes, data):
    mask_shape = [size if varies else 1 for size, varies in axes][data.draw(st.integers(0, 4)) :]
    mask_dtype = data.draw(st.sampled_from(["bool", "uint8", "float32", "bfloat16"]))
    x, mask = grid.softmax_case([size for size, _ in axes], "float32", mask_shape, mask_dtype)
    check(x, mask, data.draw(st.sampled_from([-2.0, 0.0, 0.125])), learned=True)


def test_one_query_sees_the_whole_cache():
    assert causal_softmax(jnp.zeros((1, 3))) @ jnp.array([1.0, 2.0, 6.0]) == pytest.approx(3)


def test_no_mask_is_a_plain_softmax(on_kernel):
    x = normal(130)
    for options in ({}, on_kernel):
        found = masked_softmax(x, None, **options)
        np.testing.assert_allclose(found, reference(x, np.True_, 1, x)[0], rtol=1e-5)


def test_kernel_under_vmap_of_each_argument_and_checkpoint(on_kernel):
    x, masks, scales = normal(4, 40), normal(2, 40, seed=1), np.float32([0.5, 1, -1])
    cotangent = normal(4, 40, seed=2)

    def loss(x, mask, scale):
        return (masked_softmax(x, mask, scale=scale, **on_kernel) * cotangent).sum()

    over_masks = jax.vmap(jax.grad(jax.checkpoint(loss), (0, 1)), (None, 0, None))
    of_x, of_mask = jax.jit(jax.vmap(over_masks, (None, None, 0)))(x, masks, scales)
    expected = np.array([[reference(x, m, s, cotangent)[1] for m in masks] for s in scales])
    np.testing.assert_allclose(of_x, expected * scales[:, None, None, None], atol=1e-6)
    np.testing.assert_allclose(of_mask, expected.sum(2), atol=1e-6)


def test_causal_kernel_under_grad_of_vmap_with_x64(on_kernel):
    x, cotangent = normal(4, 2, 9), normal(2, 4, 9, seed=2)
    batched = jax.vmap(functools.partial(causal_softmax, **on_kernel), 1)
    with jax.enable_x64(on_kernel["interpret"]):
        found = jax.jit(jax.grad(lambda x: (batched(x) * cotangent).sum()))(x)
    expected = reference(x.swapaxes(0, 1), None, 1, cotangent)[1].swapaxes(0, 1)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(0, 5), (3, 0), (0, 2, 3)], ids=str)
def test_empty_axes(kernel, shape):
    for implementation in (None, kernel):
        for mask in (None, True):
            function = functools.partial(grid.softmax, mask=mask, implementation=implementation)
            y, pull_back = jax.vjp(function, jnp.zeros(shape))
            assert y.shape == pull_back(y)[0].shape == shape


def test_xla_has_forward_mode_and_second_derivatives_in_float64():
    def both(x, mask, scale):
        hidden = mask + jnp.array([0, -jnp.inf, 0, 0])
        return masked_softmax(x, hidden, scale=scale), causal_softmax(x, scale=scale)

    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        x, mask = jnp.float64(normal(5, 4)), jnp.float64(normal(4, seed=1))
        np.testing.assert_allclose(causal_softmax(x), reference(x, None, 1, x)[0], rtol=1e-14)
        grid.check_two_derivatives(both, (x, mask, 0.7))


@pytest.mark.parametrize("mask", [None, np.ones((4, 1, 1, 512), bool), np.ones((512, 512), "f4")])
def test_xla_on_a_cpu_expands_no_mask_and_copies_no_scores(mask):
    x = jax.ShapeDtypeStruct((4, 8, 512, 512), jnp.float32)
    with jax.default_device(jax.devices("cpu")[0]):
        memory = jax.jit(grid.softmax).lower(x, mask).compile().memory_analysis()
    assert memory.temp_size_in_bytes < x.size * x.dtype.itemsize / 16


@pytest.mark.parametrize(
    ("x", "mask", "options", "message"),
    [
        (np.zeros((2, 3), int), True, {}, "x must be floating point"),
        (0.0, True, {}, r"\[..., keys\]"),
        (np.zeros(3), None, {}, r"\[..., queries, keys\]"),
        (np.zeros((2, 3)), np.zeros(2), {}, r"broadcast to the shape of x, \(2, 3\)"),
        (np.zeros((2, 3)), np.zeros((4, 2, 3)), {}, "broadcast to the shape of x"),
        (np.zeros((2, 3)), 1j, {}, "mask must be floating point, boolean or integer"),
        (np.zeros((2, 3)), True, {"scale": np.ones(3)}, "one real number"),
        (np.zeros((2, 3)), None, {"implementation": "triton"}, "mosaic_gpu"),
    ],
)
def test_bad_arguments_are_named(x, mask, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        grid.softmax(x, mask, **options)
