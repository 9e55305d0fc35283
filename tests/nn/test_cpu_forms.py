"""The forms tuned for a CPU give what the plain ones give, and stay off accelerators."""

import platform
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.test_util import check_grads

from paddlejax.nn import functional as F
from tests.support import processes
from tests.support.helpers import normal

pair = st.tuples(st.integers(1, 3), st.integers(1, 3))


def derivatives(function, *inputs):
    @jax.jit
    def run(*inputs):
        y, pull_back = jax.vjp(function, *inputs)
        return y, pull_back(jnp.cos(y)), jax.jvp(function, inputs, inputs)[1]

    return run(*inputs)


def check_convolution(shape, kernel, stride, padding, dilation, outputs=3, dtype=np.float64):
    def plain(x, weight):
        return jax.lax.conv_general_dilated(x, weight, stride, padding, rhs_dilation=dilation)

    def ours(x, weight):
        return F.conv2d(x, weight, None, stride, padding, dilation)

    with jax.enable_x64():
        inputs = normal(*shape), normal(outputs, shape[1], *kernel) / np.float32(16)
        found = derivatives(ours, *(array.astype(dtype) for array in inputs))
        exact = derivatives(plain, *map(np.float64, inputs))
    for array, expected in zip(*map(jax.tree.leaves, (found, exact)), strict=True):
        if dtype == np.float64:
            np.testing.assert_allclose(array, expected, rtol=1e-9, atol=1e-10)
        else:
            np.testing.assert_allclose(array, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@settings(max_examples=10)
@given(pair, pair, pair, pair, pair)
def test_convolution_of_tiny_images(extra, kernel, stride, padding, dilation):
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
def test_convolution_of_large_batches(batch, kernel, stride, padding, dilation):
    check_convolution((batch, 8, 33, 30), kernel, stride, padding, dilation)


def test_convolution_with_a_large_weight():
    check_convolution((2, 128, 9, 5), (3, 2), (2, 1), ((1, 0), (0, 2)), (1, 2), outputs=350)


@pytest.mark.parametrize(
    ("shape", "padding"),
    [((8, 32, 33, 30), ((1, 1), (1, 1))), ((11, 33, 7, 9), ((0, 2), (2, 0)))],
)
def test_winograd(shape, padding):
    check_convolution(shape, (3, 3), (1, 1), padding, (1, 1), outputs=34)


def test_winograd_rounds_as_the_direct_sum_does_and_keeps_a_nan_in_its_place(monkeypatch):
    monkeypatch.setenv("PADDLEJAX_ONEDNN", "0")
    x, weight = abs(normal(2, 64, 16, 16)), normal(64, 64, 3, 3)
    x[0, 0, 5, 6] = np.nan
    with jax.enable_x64():
        exact = np.asarray(jax.lax.conv(np.float64(x), np.float64(weight), (1, 1), "SAME"))
    ours, plain = F.conv2d(x, weight, padding=1), jax.lax.conv(x, weight, (1, 1), "SAME")
    np.testing.assert_array_equal(np.isnan(ours), np.isnan(exact))
    assert np.nanstd(ours - exact) < 1.5 * np.nanstd(plain - exact)


@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "padding", "dilation"),
    [
        ((16, 5, 9, 12), (3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)),
        ((3, 3, 20, 23), (5, 7), (3, 2), ((2, 0), (1, 3)), (1, 1)),
        ((2, 17, 9, 8), (2, 3), (1, 1), ((0, 3), (2, 0)), (3, 2)),
        ((2, 4, 6, 7), (1, 2), (1, 1), ((2, 0), (1, 4)), (1, 1)),
    ],
)
def test_float32_convolution_by_onednn(shape, kernel, stride, padding, dilation):
    check_convolution(shape, kernel, stride, padding, dilation, 19, np.float32)


@pytest.mark.skipif(
    (platform.system(), platform.machine(), jax.default_backend()) != ("Linux", "x86_64", "cpu")
    or jax.__version_info__ < (0, 12, 1),
    reason="this jaxlib may lack oneDNN",
)
def test_onednn_takes_all_three_passes_unless_exported_or_switched_off(monkeypatch):
    def gradient():
        return jax.jit(jax.grad(lambda x, w: jnp.sin(F.conv2d(x, w)).sum(), (0, 1)))

    inputs = normal(2, 3, 9, 9), normal(4, 3, 3, 3)
    assert gradient().lower(*inputs).as_text().count("__onednn$convolution") == 3
    assert "__onednn" not in jax.export.export(gradient())(*inputs).mlir_module()
    monkeypatch.setenv("PADDLEJAX_ONEDNN", "0")
    assert "__onednn" not in gradient().lower(*inputs).as_text()


def test_convolution_on_a_new_backend_with_more_threads():
    program = """
import jax, jax.extend.backend, numpy as np
from paddlejax.nn import functional as F
x, w = np.ones((8, 16, 32, 32), "f"), np.ones((16, 16, 3, 3), "f")
gradient = jax.jit(jax.grad(lambda w, x: F.conv2d(x, w, padding=1).sum()))
print(gradient(w, x).max())
jax.extend.backend.clear_backends()
jax.config.update("jax_num_cpu_devices", 64)
print(gradient(w, x).max())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], env=processes.environment())
    assert printed.split() == [b"8192.0"] * 2


def test_convolution_to_second_order_and_under_vmap():
    def per_example(convolve, xs, weight):
        def curvature(x):
            gradient = jax.grad(lambda x, w: jnp.sin(convolve(x, w)).sum(), (0, 1))
            return jax.grad(lambda *a: sum((g**2).sum() for g in gradient(*a)), (0, 1))(x, weight)

        return jax.jit(lambda xs: (curvature(xs[0]), jax.vmap(curvature)(xs)))(xs)

    with jax.enable_x64():
        inputs = np.float64(normal(2, 2, 3, 5, 4)), np.float64(normal(4, 3, 2, 2))
        plain = per_example(lambda x, w: jax.lax.conv(x, w, (2, 1), "VALID"), *inputs)
        found = per_example(lambda x, w: F.conv2d(x, w, stride=(2, 1)), *inputs)
        chex.assert_trees_all_close(found, plain, rtol=1e-9)


@settings(max_examples=10)
@given(pair, pair, st.booleans())
def test_max_pool_with_ties(kernel, stride, padded):
    padding = [(size - 1, size // 2) if padded else (0, 0) for size in kernel]
    x = jnp.round(normal(2, 3, 7, 6))

    def plain(x):
        return jax.lax.reduce_window(
            x, -jnp.inf, jax.lax.max, (1, 1, *kernel), (1, 1, *stride), [(0, 0), (0, 0), *padding]
        )

    found = derivatives(lambda x: F.max_pool2d(x, kernel, stride, padding), x)
    chex.assert_trees_all_close(found, derivatives(plain, x), atol=1e-6)


def test_the_max_pool_gradient_traces_for_any_batch_size_and_on_an_explicit_mesh():
    gradient = jax.grad(lambda x: F.max_pool2d(x, 3, 2, 1).sum())
    mesh = jax.sharding.AbstractMesh((2,), ("d",), (jax.sharding.AxisType.Explicit,))
    rows = jax.ShapeDtypeStruct(
        (8, 4, 8, 8), "float32", sharding=jax.NamedSharding(mesh, jax.P("d"))
    )
    with jax.sharding.use_abstract_mesh(mesh):
        assert jax.make_jaxpr(gradient)(rows).out_avals[0].sharding.spec[0] == "d"
    any_size = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 2, 8, 8"), "float32")
    with jax.numpy_rank_promotion("raise"):
        assert jax.eval_shape(gradient, any_size).shape == any_size.shape


def test_a_large_kernel_is_not_unrolled():
    shapes = (jax.ShapeDtypeStruct(s, "float32") for s in ((1, 3, 224, 224), (768, 3, 16, 16)))
    program = jax.jit(lambda x, weight: F.conv2d(x, weight, stride=16)).lower(*shapes).as_text()
    assert "stablehlo.slice" not in program


def test_batch_norm_s_own_derivative_to_second_order():
    def normalise(x, weight, bias):
        return F.batch_norm(x, jnp.zeros(3), jnp.ones(3), weight, bias, training=True)[0]

    with jax.enable_x64():
        check_grads(
            jax.jit(normalise), [np.float64(normal(*s)) for s in [(4, 3, 2), (3,), (3,)]], 2
        )


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_accelerators_get_the_plain_forms(platform):
    def loss(x, weight):
        return F.conv2d(F.max_pool2d(F.conv2d(x, weight, padding=1), 5), weight).sum()

    traced = jax.jit(jax.grad(loss, 1)).trace(jnp.ones((64, 8, 30, 30)), jnp.ones((8, 8, 3, 3)))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    tuned = [
        "dot_general" in text or "__onednn" in text,
        "stablehlo.while" in text,
        "select_and_scatter" not in text,
    ]
    assert tuned == [platform == "cpu"] * 3
