"""The CPU's resizing against dense matrices. `test_cpu.py` has its random shapes."""

import jax
import numpy as np
import pytest

from kernels_pallas._internal import Taps, resize
from paddlejax.nn import functional as F
from tests.support.compiling import quick_jit
from tests.support.helpers import normal

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a CPU")


def test_taps_merge_repeated_pixels_and_drop_zeros():
    taps = Taps.of(4, np.array([[0, 0, 1], [3, 2, 1]]), np.array([[1.0, 2, 0], [4, 0, 5]]))
    assert (taps.starts.tolist(), taps.pixels.tolist()) == ([0, 1, 3], [0, 1, 3])
    np.testing.assert_array_equal(
        resize(np.eye(2, dtype="f")[None], 2, (taps.transposed,))[0], [[3, 0, 0, 0], [0, 5, 0, 4]]
    )


@pytest.mark.parametrize("channels", [1, 3, 19])
@pytest.mark.parametrize("size", [(7, 9), (45, 50)])
def test_what_is_not_finite_spreads_as_far_as_in_xla(channels, size, monkeypatch):
    x, d_y = normal(2, 20, 21, channels), normal(2, *size, channels)
    x[0, 4, 5], x[1, -1, -1], d_y[0, 2, 3], d_y[1, 0, 0] = np.nan, np.inf, np.inf, np.nan

    def passes(x, d_y):
        y, pull_back = jax.vjp(lambda x: F.upsample(x, size, None, "bilinear", True, 0, "NHWC"), x)
        return y, *pull_back(d_y)

    found = quick_jit(lambda *arrays: passes(*arrays))(x, d_y)
    monkeypatch.setenv("PADDLEJAX_KERNELS", "xla")
    for ours, plain in zip(found, quick_jit(lambda *arrays: passes(*arrays))(x, d_y), strict=True):
        assert 0.9 < np.isfinite(plain).mean() < 1
        np.testing.assert_allclose(ours, plain, atol=1e-5)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_after_a_convolution_the_channels_go_last_and_the_numbers_stay(mode):
    x, doubling = normal(2, 3, 4, 5), 2 * np.eye(3, dtype="f")[:, :, None, None]

    def program(first):
        passes = jax.value_and_grad(lambda x: (F.upsample(first(x), None, 2, mode) ** 2).mean())
        return quick_jit(passes).lower(x)

    alone, after = program(lambda x: 2 * x), program(lambda x: F.conv2d(x, doubling))
    assert "<6x8x10x1xf32>" in alone.as_text()
    assert "<6x8x10x1xf32>" not in after.as_text()
    for a, b in zip(alone.compile()(x), after.compile()(x), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-7)


def test_a_second_derivative():
    def half_square(x):
        return (F.interpolate(x, 9, mode="linear") ** 2).sum() / 2

    x, gradient = normal(1, 2, 4), jax.grad(half_square)
    first, *second = quick_jit(
        lambda x: (gradient(x), jax.jvp(gradient, (x,), (x,))[1], *jax.vjp(gradient, x)[1](x))
    )(x)
    np.testing.assert_allclose(second, [first, first], rtol=1e-5)
