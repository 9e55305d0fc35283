"""Rows beyond 2^15 values, which a CPU sums in windows."""

import jax
import numpy as np
import pytest

from kernels_pallas._rows.sums import row_sums
from tests.support.helpers import normal


@pytest.mark.parametrize("length", [2**15 + 1, 9 * 4096])
def test_values_and_derivatives_under_vmap(length):
    def sums(x):
        return row_sums(x**2)

    @jax.jit
    @jax.vmap
    def run(x):
        return *jax.jvp(sums, (x,), (x,)), jax.grad(lambda x: sums(x).sum())(x)

    x = normal(2, 3, length)
    exact = np.square(np.float64(x)).sum(-1)
    for found, expected in zip(run(x), (exact, 2 * exact, 2 * x), strict=True):
        np.testing.assert_allclose(found, expected, rtol=2e-6)
