"""The barrier that keeps XLA from reassociating floating-point arithmetic."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from paddlejax import distribution as D
from paddlejax.distribution._special.exact import product_minus, rounded, two_sum

ODD = 1 + 2**-12 + 2**-23  # Its square needs 47 bits.
# A function whose other operands XLA sees as constants, its argument, and the exact answer.
# Without the barrier a CPU gets all four wrong under jax 0.10, and the quotients under 0.12.
CASES = {
    "quotient of a quotient": (lambda rate: D.Gamma(1e-20, rate).variance, 1e-25, 1e30),
    "quotient that underflows": (lambda rate: D.Gamma(1e30, rate).variance, 1e25, 1e-20),
    "error of a sum": (lambda x: two_sum(jnp.float32(1), x)[1], 2**-30, 2**-30),
    "error of a product": (
        lambda c: product_minus(jnp.float32(ODD), jnp.float32(ODD), c),
        1 + 2**-11,
        ODD**2 - (1 + 2**-11),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_compiler_keeps_the_order_of_operations(name):
    f, argument, expected = CASES[name]
    np.testing.assert_allclose(jax.jit(f)(np.float32(argument)), expected, 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_changes_no_value_and_no_derivative(dtype):
    info = np.finfo(dtype)
    x = np.array([-0.0, info.tiny, 1 + info.eps, -info.max, np.inf, np.nan], dtype)

    @jax.jit
    def results(traced):
        pulled_back = jax.vjp(rounded, traced)[1](traced)[0]
        return rounded(x), *jax.jvp(jax.vmap(rounded), (traced,), (traced,)), pulled_back

    with jax.enable_x64():
        assert [np.asarray(result).tobytes() for result in results(x)] == [x.tobytes()] * 4


@pytest.mark.parametrize(("dtype", "wider"), [("float32", "e9m23"), ("float64", "e12m52")])
@pytest.mark.parametrize("platforms", [["cuda"], ["cpu", "cuda", "tpu"]], ids=" ".join)
def test_what_a_gpu_gets_is_neither_deleted_as_a_no_op_nor_a_fusion_barrier(
    platforms, dtype, wider
):
    """XLA's GPU pipeline deletes a `reduce_precision` to e8m23 of a float32, and to e11m52."""
    variance = jax.jit(lambda a, rate: D.Gamma(a, rate).variance)
    with jax.enable_x64():
        vector = jax.ShapeDtypeStruct((8,), dtype)
        text = jax.export.export(variance, platforms=platforms)(vector, vector).mlir_module()
    assert re.findall(r"reduce_precision .*format = (\w+)", text) == [wider] * 2
    assert "optimization_barrier" not in text
