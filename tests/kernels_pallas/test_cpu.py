"""The CPU back end against XLA in float64, at seeded random shapes."""

import jax
import numpy as np
import pytest

from kernels_pallas._runtime.native import library
from tests.support.compiling import quick_jit
from tests.support.native_cases import OPERATIONS, case

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a CPU")


def in_xla(function, operands, dtype):
    with pytest.MonkeyPatch.context() as patch, jax.enable_x64(dtype == np.float64):
        patch.setenv("PADDLEJAX_KERNELS", "xla")
        wide = jax.tree.map(lambda x: np.asarray(x, dtype), operands)
        return jax.device_get(quick_jit(lambda *inputs: function(*inputs))(*wide))


def errors(found, expected):
    """Each array's largest, relative to its largest value."""
    pairs = zip(*map(jax.tree.leaves, (found, expected)), strict=True)
    return [np.abs(a - b).max(initial=0) / np.abs(b).max(initial=1e-3) for a, b in pairs]


@pytest.mark.parametrize("seed", [*range(7), 15])
@pytest.mark.parametrize("name", OPERATIONS)
def test_results_and_gradients_equal_float64(name, seed):
    function, operands = case(name, seed)
    program = quick_jit(function).lower(*operands)
    assert library.TARGET in program.as_text() or seed == 15
    found = program.compile()(*operands)
    assert np.max(errors(jax.device_get(found), in_xla(function, operands, np.float64))) < 2e-5
