"""The forms tuned for a CPU give what brute force gives, and change nothing but the speed."""

import chex
import jax
import jax.extend.core
import jax.extend.core.primitives
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels_pallas._convolution import plain as forms
from kernels_pallas._convolution import xla
from kernels_pallas._internal import Convolution, Windows
from tests.support import sliding
from tests.support.helpers import normal

pair = st.tuples(st.integers(1, 3), st.integers(1, 3))


def convolve(x, weight, windows):
    """In XLA's forms, which serve wherever the CPU's kernels do not."""
    return forms.convolve(x, weight, None, windows, 1)


def by_default(x, weight, windows):
    return Convolution(x, weight, None, windows, 1).output()


def check_convolution(shape, kernel, stride, padding, dilation, outputs=3, dtype=np.float64):
    """`shape` is `(batch, channels, *image)`."""
    windows = Windows(shape[2:], kernel, stride, dilation, padding)
    x = normal(shape[0], *windows.image, shape[1]).astype(dtype)
    weight = normal(outputs, shape[1], *kernel, seed=1).astype(dtype) / 16
    d_y = normal(shape[0], *windows.output, outputs, seed=2).astype(dtype)

    @jax.jit
    def all_three(x, weight, d_y):
        y, pull_back = jax.vjp(lambda x, weight: by_default(x, weight, windows), x, weight)
        return y, *pull_back(d_y)

    with jax.enable_x64():
        found = jax.device_get(all_three(x, weight, d_y))
    exact = (
        sliding.convolution(x, weight, windows),
        sliding.input_gradient(d_y, weight, windows),
        sliding.weight_gradient(x, d_y, windows),
    )
    for array, expected in zip(found, exact, strict=True):
        if dtype == np.float64:
            np.testing.assert_allclose(array, expected, rtol=1e-9, atol=1e-10)
        else:
            np.testing.assert_allclose(array, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@settings(max_examples=10)
@given(pair, pair, pair, pair, pair)
def test_tiny_images(extra, kernel, stride, padding, dilation):
    height, width = ((k - 1) * d + e for k, d, e in zip(kernel, dilation, extra, strict=True))
    check_convolution(
        (2, 2, height, width), kernel, stride, ((0, padding[0] - 1), (padding[1] - 1, 0)), dilation
    )


@pytest.mark.parametrize(
    ("batch", "kernel", "stride", "padding", "dilation"),
    [
        (36, (3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)),
        (37, (2, 3), (1, 1), ((0, 3), (2, 0)), (3, 2)),
        (36, (3, 3), (2, 1), ((1, 1), (0, 0)), (1, 1)),
        (36, (3, 2), (2, 3), ((1, 2), (3, 0)), (2, 1)),
        (36, (1, 1), (1, 1), ((0, 0), (0, 0)), (1, 1)),
    ],
)
def test_large_batches(batch, kernel, stride, padding, dilation):
    check_convolution((batch, 8, 33, 30), kernel, stride, padding, dilation)


def test_a_large_weight():
    check_convolution((2, 128, 9, 5), (3, 2), (2, 1), ((1, 0), (0, 2)), (1, 2), outputs=350)


@pytest.mark.parametrize(
    ("shape", "padding"),
    [((8, 32, 33, 30), ((1, 1), (1, 1))), ((11, 33, 7, 9), ((0, 2), (2, 0)))],
)
def test_winograd(shape, padding):
    check_convolution(shape, (3, 3), (1, 1), padding, (1, 1), outputs=34)


def test_winograd_rounds_as_the_direct_sum_does_and_keeps_a_nan_in_its_place():
    x, weight = abs(normal(2, 16, 16, 64)), normal(64, 64, 3, 3)
    x[0, 5, 6, 0] = np.nan
    windows = Windows.square((16, 16), 3)._replace(padding=((1, 1), (1, 1)))
    exact = sliding.convolution(x, weight, windows)
    both = jax.jit(lambda *inputs: [form(*inputs, windows) for form in (convolve, xla.output)])
    ours, plain = jax.device_get(both(x, weight))
    np.testing.assert_array_equal(np.isnan(ours), np.isnan(exact))
    assert np.nanstd(ours - exact) < 1.5 * np.nanstd(plain - exact)


@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "padding", "dilation"),
    [
        ((16, 5, 9, 12), (3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)),
        ((3, 3, 20, 23), (5, 7), (3, 2), ((2, 0), (1, 3)), (1, 1)),
        ((2, 17, 9, 8), (2, 3), (1, 1), ((0, 3), (2, 0)), (3, 2)),
        ((2, 4, 6, 7), (1, 2), (1, 1), ((2, 0), (1, 4)), (1, 1)),
        ((2, 3, 40), (3,), (2,), ((1, 2),), (1,)),
        ((2, 3, 4, 5, 6), (2, 3, 2), (2, 1, 1), ((1, 0), (0, 2), (1, 1)), (1, 1, 2)),
    ],
)
def test_float32_which_the_cpu_s_kernels_serve(shape, kernel, stride, padding, dilation):
    check_convolution(shape, kernel, stride, padding, dilation, 19, np.float32)


WINDOWS = Windows((5, 4), (2, 2), (2, 1), (1, 1), ((0, 0), (0, 0)))
X, WEIGHT = normal(2, 5, 4, 3), normal(4, 3, 2, 2, seed=1)


def tuned(x, weight):
    return convolve(x, weight, WINDOWS)


def plain(x, weight):
    return xla.output(x, weight, WINDOWS)


def gradient(function):
    return jax.grad(lambda x, weight: jnp.sin(function(x, weight)).sum(), (0, 1))


def test_forward_mode_second_derivatives_and_vmap():
    def everything(function, xs, weight):
        def curvature(x):
            penalty = jax.grad(lambda *a: sum((g**2).sum() for g in gradient(function)(*a)), (0, 1))
            return penalty(x, weight)

        tangents = xs[1], weight[::-1]
        forward = [jax.jvp(f, (xs[0], weight), tangents) for f in (function, gradient(function))]
        return forward, curvature(xs[0]), jax.vmap(curvature)(xs)

    with jax.enable_x64():
        inputs = np.float64(normal(2, *X.shape)), np.float64(WEIGHT)
        found, expected = (
            jax.jit(everything, static_argnums=0)(f, *inputs) for f in (tuned, plain)
        )
        chex.assert_trees_all_close(*jax.device_get((found, expected)), rtol=1e-9)


@pytest.mark.parametrize("batch", ["2", "batch"])
def test_a_gradient_exports_for_every_platform(batch):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"{batch}, 5, 4, 3"), X.dtype)
    export = jax.export.export(jax.jit(gradient(tuned)), platforms=("cpu", "cuda", "tpu"))
    d_x, d_weight = jax.export.deserialize(export(shape, WEIGHT).serialize()).call(X, WEIGHT)
    d_y = np.cos(sliding.convolution(X, WEIGHT, WINDOWS))
    np.testing.assert_allclose(d_x, sliding.input_gradient(d_y, WEIGHT, WINDOWS), atol=2e-5)
    np.testing.assert_allclose(d_weight, sliding.weight_gradient(X, d_y, WINDOWS), atol=2e-5)


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def traced_on_a_cpu():
    with jax.default_device("cpu"):
        return list(equations(jax.make_jaxpr(gradient(tuned))(X, WEIGHT).jaxpr))


def foreign(found):
    own = list(vars(jax.extend.core.primitives).values())
    return [equation for equation in found if equation.primitive not in own]


def test_each_pass_carries_a_twin_of_jax_s_own_primitives():
    passes = foreign(traced_on_a_cpu())
    assert sorted(equation.params["result"] for equation in passes) == ["input", "output", "weight"]
    for equation in passes:
        twin = equation.params["twin"]
        assert isinstance(twin, jax.extend.core.ClosedJaxpr)
        assert twin.in_avals == [variable.aval for variable in equation.invars]
        assert foreign(equations(twin.jaxpr)) == []


def test_the_switch_leaves_only_jax_s_own_primitives_even_after_an_earlier_trace(monkeypatch):
    assert foreign(traced_on_a_cpu())
    monkeypatch.setenv("PADDLEJAX_KERNELS", "xla")
    found = traced_on_a_cpu()
    assert foreign(found) == []
    assert [equation.primitive.name for equation in found].count("conv_general_dilated") == 3


def test_a_large_kernel_is_not_unrolled():
    shapes = (jax.ShapeDtypeStruct(s, "float32") for s in ((1, 224, 224, 3), (768, 3, 16, 16)))
    lowered = jax.jit(convolve, static_argnums=2).lower(*shapes, Windows.square((224, 224), 16, 16))
    assert "stablehlo.slice" not in lowered.as_text()


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
@pytest.mark.parametrize("image", [(900,), (30, 30)])
def test_accelerators_get_the_plain_form(image, platform):
    windows = Windows.square(image, 3)
    shapes = (
        jax.ShapeDtypeStruct(s, "float32") for s in ((64, *image, 8), (8, 8, *windows.kernel))
    )
    with jax.default_device("cpu"):
        traced = jax.jit(gradient(lambda x, weight: by_default(x, weight, windows))).trace(*shapes)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    signs = ["paddlejax_kernel" in text, "stablehlo.convolution" not in text]
    assert signs == [platform == "cpu"] * 2


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (1, 2), (3, 2)])
def test_narrow_groups_are_a_sum_of_shifted_slices(inputs, outputs):
    windows = Windows((7, 6), (3, 2), (2, 1), (1, 2), ((1, 0), (0, 2)))
    operands = normal(2, 7, 6, 4 * inputs), normal(4 * outputs, inputs, 3, 2, seed=1)
    shifted = jax.jit(gradient(lambda x, weight: forms.convolve(x, weight, None, windows, 4)))
    own = jax.jit(gradient(lambda x, weight: xla.output(x, weight, windows, 4)))
    assert "stablehlo.convolution" not in shifted.lower(*operands).as_text()
    chex.assert_trees_all_close(shifted(*operands), own(*operands), atol=2e-5)
