import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels_pallas._internal import Windows
from tests.support import sliding
from tests.support.helpers import normal

CASES = [
    Windows((9,), (3,), (2,), (2,), ((1, 3),)),
    Windows((5, 7), (2, 3), (1, 3), (3, 1), ((2, 0), (1, 1))),
    Windows((4, 5, 6), (2, 1, 3), (3, 2, 1), (1, 1, 2), ((1, 0), (0, 2), (2, 1))),
]


@st.composite
def any_windows(draw, strides=range(1, 4)):
    small, pad = st.integers(1, 3), st.integers(0, 3)
    axis = st.tuples(st.integers(7, 9), small, st.sampled_from(strides), small, st.tuples(pad, pad))
    return Windows(*zip(*draw(st.lists(axis, min_size=1, max_size=3)), strict=True))


@settings(max_examples=200)
@given(any_windows())
def test_the_output_counts_the_windows_that_fit(windows):
    counts = tuple(len(sliding.starts(*axis)) for axis in zip(*windows, strict=True))
    assert (windows.rank, windows.output) == (len(counts), counts)
    assert windows.with_leading_axis().output == (1, *counts)


@given(any_windows(strides=[1]))
def test_backwards_windows_transpose_a_convolution(windows):
    d_y, weight = normal(1, *windows.output, 2), normal(2, 1, *windows.kernel, seed=1)
    reversed_weight = np.flip(weight, range(2, weight.ndim)).swapaxes(0, 1)
    found = sliding.convolution(d_y, reversed_weight, windows.backwards())
    expected = sliding.input_gradient(d_y, weight, windows)
    np.testing.assert_allclose(found, expected, atol=1e-12, strict=True)


@given(any_windows())
def test_a_sum_over_windows_can_be_taken_axis_by_axis(windows):
    total = x = normal(1, *windows.image, 1)
    for axis in range(windows.rank):
        total = sliding.patches(total, windows.along(axis)._replace(image=total.shape[1:-1])).sum(
            -2
        )
    np.testing.assert_allclose(total, sliding.patches(x, windows).sum(-2), atol=1e-12, strict=True)


@pytest.mark.parametrize("windows", CASES, ids=lambda windows: windows.rank)
def test_taps_and_reductions_read_the_right_pixels(windows):
    x = normal(2, *windows.image, 3)
    taps, sums = jax.jit(lambda x: (windows.taps(x, 7), windows.reduce(x, 0.0, jax.lax.add)))(x)
    np.testing.assert_array_equal(np.stack(taps, -2), sliding.patches(x, windows, 7))
    np.testing.assert_allclose(sums, sliding.patches(x, windows).sum(-2), atol=1e-6)
