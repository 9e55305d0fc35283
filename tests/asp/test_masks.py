import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linprog

from paddlejax import asp
from tests.support import store
from tests.support.compiling import quick_jit
from tests.support.helpers import normal

PADDLE = store.load("paddle_transforms")["masks"]
ALGOS = ["mask_1d", "mask_2d_greedy", "mask_2d_best"]
ROWS = {"input_axis": -1, "output_axis": -2}
# Each pattern is a program of its own. These have the least and the most n, odd and even m, and
# tiles on both sides of the size that is enumerated.
PATTERNS = [(1, 2), (2, 3), (1, 4), (2, 4), (3, 3), (1, 5), (3, 6), (8, 9)]


@pytest.mark.parametrize("algo", ALGOS)
def test_matches_paddle(algo):
    cases = [case for case in PADDLE if case["algo"] == algo]
    assert cases
    for case in cases:
        mask = asp.create_mask(case["weight"], n=case["n"], m=case["m"], mask_algo=algo, **ROWS)
        np.testing.assert_array_equal(mask, case["mask"], f"{case['n']}:{case['m']}")


@pytest.mark.parametrize(
    ("pattern", "length"),
    [
        *zip(
            [*PATTERNS, (8, 16), (5, 17), (32, 64)],
            [1, 70, 3, 64, 4, 11, 6, 26, 41, 40, 70],
            strict=True,
        )
    ],
    ids=str,
)
def test_1d_is_a_stable_sort_of_each_run(pattern, length):
    n, m = pattern
    weight = np.round(2 * normal(30, length, 2))
    runs = np.pad(abs(weight), ((0, 0), (0, -length % m), (0, 0)), constant_values=-1).reshape(
        30, -1, m, 2
    )
    expected = (runs.argsort(2, "stable").argsort(2) >= m - n).reshape(30, -1, 2)[:, :length]
    np.testing.assert_array_equal(asp.create_mask(weight, n=n, m=m), expected)


@pytest.mark.parametrize(("n", "m"), PATTERNS)
def test_greedy_is_the_plain_loop(n, m):
    tiles, expected = normal(40, m, m), np.zeros((40, m, m), bool)
    for tile, keep in zip(tiles, expected, strict=True):
        for row, column in zip(*np.divmod(np.argsort(-abs(tile), None), m), strict=True):
            keep[row, column] = keep[row].sum() < n and keep[:, column].sum() < n
    np.testing.assert_array_equal(
        asp.create_mask(tiles, n=n, m=m, mask_algo="mask_2d_greedy"), expected
    )


@pytest.mark.parametrize(("n", "m"), [*PATTERNS, (8, 16), (16, 32)])
def test_best_reaches_the_linear_programme_s_optimum(n, m):
    tiles = np.stack(
        [normal(m, m), np.round(normal(m, m, seed=1)), np.ones((m, m)), np.zeros((m, m))]
    )
    scaled = np.multiply.outer([1e-30, 1, 3e37, 3e38 / abs(tiles).max()], tiles)
    masks = np.asarray(asp.create_mask(scaled, n=n, m=m, mask_algo="mask_2d_best"))
    assert (masks.sum(2) == n).all()
    assert (masks.sum(3) == n).all()
    sums = np.vstack([np.kron(np.eye(m), np.ones(m)), np.kron(np.ones(m), np.eye(m))])
    for tile, by_scale in zip(abs(tiles), masks.swapaxes(0, 1), strict=True):
        optimum = -linprog(-tile.ravel(), A_eq=sums, b_eq=np.full(2 * m, n), bounds=(0, 1)).fun
        assert (tile * by_scale).sum((1, 2)) == pytest.approx(optimum, rel=1e-6)


def test_best_goes_by_magnitude_where_paddle_goes_by_sign():
    tile = np.where(np.kron(np.eye(2), np.ones((2, 2))), -9.0, 1.0)
    assert abs(tile)[asp.create_mask(tile, mask_algo="mask_2d_best")].sum() == 72


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize(("n", "m"), [(3, 4), (4, 8)])
def test_any_axes_shape_and_value_give_a_valid_mask(algo, n, m):
    weight = normal(9, 2, 13).astype(jnp.bfloat16)
    weight[0, 0, :5], weight[2] = np.nan, np.inf
    options = {"n": n, "m": m, "mask_algo": algo}

    @quick_jit
    def both_ways(weight):
        mask = asp.create_mask(weight, input_axis=2, output_axis=0, **options)
        by_slices = jax.vmap(lambda w: asp.create_mask(w, **options, **ROWS), 1, 1)(weight)
        return mask, by_slices, asp.check_sparsity(mask, input_axis=2, output_axis=0, **options)

    mask, by_slices, is_sparse = both_ways(weight)
    assert is_sparse
    np.testing.assert_array_equal(mask, by_slices)


def test_float64_magnitudes_are_not_narrowed():
    with jax.enable_x64():
        weight = 1 - 1e-12 * np.arange(4.0)
        assert asp.create_mask(weight, input_axis=0).tolist() == [True, True, False, False]


def test_a_dense_row_fails_the_2d_check_that_paddle_passes():
    weight = np.zeros((4, 4))
    weight[0] = 1
    assert asp.check_sparsity(weight)
    assert not asp.check_sparsity(weight, input_axis=-1)
    assert not asp.check_sparsity(weight, mask_algo="mask_2d_best")
    assert not asp.check_sparsity(weight.T, mask_algo="mask_2d_greedy")


def test_density_counts_nan():
    assert asp.calculate_density([0, np.nan, -0.0, 2]) == 0.5


@pytest.mark.parametrize("function", [asp.create_mask, asp.check_sparsity])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 5}, "n=5, m=4"),
        ({"n": 0}, "n=0"),
        ({"n": 2.0}, "Python integers"),
        ({"mask_algo": "best"}, "mask_2d_best"),
        ({"mask_algo": "mask_2d_best", "m": 64}, "up to 32"),
        ({"input_axis": 2}, "input_axis=2"),
        ({"mask_algo": "mask_2d_best", "input_axis": 1}, "the same one"),
    ],
)
def test_bad_options_are_named(function, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function(np.ones((4, 4)), **options)
