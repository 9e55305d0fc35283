"""Every form gives what brute force gives."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kernels_pallas._internal import Windows, average_pool
from tests.support import sliding
from tests.support.helpers import normal

SMALL = Windows((7, 6), (3, 2), (2, 3), (1, 1), ((2, 1), (0, 1)))


def divisors_of(windows):
    return tuple(tuple(range(axis + 1, axis + 1 + n)) for axis, n in enumerate(windows.output))


def products(windows):
    return functools.reduce(np.multiply.outer, map(np.array, divisors_of(windows)))[..., None]


def pooled(x, windows):
    return sliding.patches(x, windows).sum(-2) / products(windows)


def pulled_back(d_y, windows):
    shares = (d_y / products(windows))[..., None, :].repeat(np.prod(windows.kernel), -2)
    return sliding.scattered(shares, windows)


@pytest.mark.parametrize("channels", [3, 19])
@pytest.mark.parametrize(
    "windows",
    [
        Windows((11,), (4,), (3,), (1,), ((2, 3),)),
        SMALL,
        Windows((13, 20), (9, 8), (4, 1), (1, 1), ((3, 3), (0, 2))),
        Windows((4, 5, 3), (2, 3, 2), (2, 2, 3), (1, 1, 1), ((1, 0), (1, 1), (0, 1))),
        Windows.square((6, 5, 7), 5, 2),
    ],
    ids=lambda windows: "x".join(map(str, windows.kernel)),
)
def test_values_and_both_derivatives(windows, channels):
    x, d_x = (normal(2, *windows.image, channels, seed=seed) for seed in (0, 1))
    d_y = normal(2, *windows.output, channels, seed=2)

    @jax.jit
    def run(x, d_x, d_y):
        y, push_forward = jax.linearize(lambda x: average_pool(x, windows, divisors_of(windows)), x)
        return y, push_forward(d_x), *jax.linear_transpose(push_forward, x)(d_y)

    expected = pooled(x, windows), pooled(d_x, windows), pulled_back(d_y, windows)
    for found, exact in zip(run(x, d_x, d_y), expected, strict=True):
        np.testing.assert_allclose(found, exact, atol=1e-6 * abs(exact).max())


@pytest.mark.parametrize("channels", [3, 19])
def test_an_infinity_reaches_only_its_own_windows(channels):
    x = normal(1, *SMALL.image, channels).copy()
    x[0, 0, 0, 1] = np.inf
    found = average_pool(x, SMALL, divisors_of(SMALL))
    np.testing.assert_allclose(found, pooled(x, SMALL), atol=1e-6)


def test_a_gradient_exports_as_xlas_own_pooling():
    def gradient(x):
        return jax.grad(lambda x: jnp.sin(average_pool(x, SMALL, divisors_of(SMALL))).sum())(x)

    x = normal(2, *SMALL.image, 3)
    exported = jax.export.export(jax.jit(gradient), platforms=("cpu", "cuda", "tpu"))(x)
    assert "reduce_window" in exported.mlir_module()
    expected = pulled_back(np.cos(pooled(x, SMALL)), SMALL)
    np.testing.assert_allclose(exported.call(x), expected, atol=1e-6)
