"""What the interpreters can tell: that planted faults are caught, and what a kernel reads."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kernels_pallas import causal_softmax
from kernels_pallas._rows import calling
from kernels_pallas._runtime.dispatch import BackEnd
from kernels_pallas._softmax import fused
from tests.kernels_pallas.test_softmax import reference
from tests.support.helpers import normal
from tests.support.memory_reads import share_read


def copy_with_a_planted_fault(kernel, fault, x, *, interpret):
    """Through the kernels' own launchers, with the place of each block tampered with."""
    if kernel == "mosaic_gpu":
        from kernels_pallas._rows.gpu import Windows

        def copy(x_ref, y_ref):
            row = jax.lax.axis_index("block")
            y_ref[0 if fault == "race" else row] = x_ref[row + (fault == "bad index")]

        return Windows.of(x).launch(copy, jax.ShapeDtypeStruct(x.shape, x.dtype), x, interpret=True)

    from kernels_pallas._rows.tpu import Blocks

    class Tampered(Blocks):
        def _spec(self, shape):
            def index(i, j, _):
                return {"race": 0, "bad index": i + 1, None: i}[fault], j

            return dataclasses.replace(super()._spec(shape), index_map=index)

    return Tampered(x.shape, (1, 128), None, False).map(lambda _, x: x, x, interpret=interpret)


@pytest.mark.parametrize(
    ("fault", "report"), [("race", "race detected"), ("bad index", "out-of-bounds"), (None, None)]
)
def test_a_planted_fault_is_reported(kernel, fault, report, capfd):
    copy = functools.partial(copy_with_a_planted_fault, kernel, fault)
    try:
        calling.call(copy, jnp.ones((2, 128)), interpret=True).block_until_ready()
    except Exception as error:
        said = str(error)
    else:  # Before jax 0.12, a race only prints.
        said = capfd.readouterr().out
    assert report in said.lower() if fault else not said


def check_reads(function, x, last_key, expected_share):
    """The values of a causal softmax and its gradient, and how much of their inputs they read."""
    results, cotangent = [], normal(*x.shape, seed=1)

    @jax.jit
    def both(x):
        y, pull_back = jax.vjp(function, x)
        return y, *pull_back(cotangent)

    share = share_read(lambda x: results.extend(jax.block_until_ready(both(x))), x, results=2)
    assert share == pytest.approx(3 * expected_share)  # Of x, y and the cotangent.
    expected = reference(x, np.arange(x.shape[-1]) <= last_key, 1, cotangent)[:2]
    np.testing.assert_allclose(results, expected, rtol=1e-5, atol=1e-6)


def test_no_block_above_the_diagonal_is_read(kernel):
    # Both kernels take 256 columns at a time here.
    shape, share = ((512, 512), 3 / 4) if kernel == "mosaic_gpu" else ((2, 768, 768), 6 / 9)
    function = functools.partial(causal_softmax, implementation=kernel, interpret=True)
    check_reads(function, normal(*shape), np.arange(shape[-1])[:, None], share)


def test_long_rows_are_read_twice_up_to_the_diagonal(kernel):
    """Rows 4094 to 4097 of a long sequence, as a shard of it would hold them."""
    last_key = np.arange(4094, 4098, dtype=np.int32)[:, None]

    def function(x):
        return fused.softmax(
            x, jnp.float32(1), None, last_key, back_end=BackEnd(kernel, named=True, interpret=True)
        )

    # A GPU takes a row 2048 columns at a time, and a TPU these four rows 16384 at a time.
    columns = 2.5 * 2048 if kernel == "mosaic_gpu" else 16384
    check_reads(function, normal(4, 49152), last_key, 2 * columns / 49152)
