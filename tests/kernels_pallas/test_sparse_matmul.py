"""Packing 2:4 matrices, and their products on every back end against NumPy in float64."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kernels_pallas import pack_2_4, sparse_matmul, unpack_2_4
from tests.support.compiling import quick_jit
from tests.support.helpers import normal
from tests.support.native_cases import two_in_four

ROUNDING = {"float32": 2e-6, "bfloat16": 2**-8, "float16": 2**-11}


@pytest.mark.parametrize("dtype", ROUNDING)
def test_every_pattern_comes_back_bit_for_bit(dtype):
    patterns = [p for p in itertools.product((0, 1), repeat=4) if sum(p) <= 2]
    runs = np.array(list(itertools.product(patterns, repeat=2))).reshape(-1, 8).T
    special = [np.nan, -np.inf, float(jnp.finfo(dtype).smallest_subnormal), -1.5, 3.0]
    weight = np.where(np.tile(runs, (2, 1))[:13], np.resize(special, (13, 121)), 0)
    weight = weight.astype(jnp.dtype(dtype))
    assert np.asarray(unpack_2_4(pack_2_4(weight))).tobytes() == weight.tobytes()


@pytest.mark.parametrize(("dtype", "share"), [("float32", 0.53125), ("bfloat16", 0.5625)])
def test_the_share_of_the_bytes(dtype, share):
    weight = jax.ShapeDtypeStruct((768, 3072), dtype)
    arrays = jax.tree.leaves(jax.eval_shape(pack_2_4, weight))
    assert (
        sum(x.size * x.dtype.itemsize for x in arrays)
        == share * weight.size * weight.dtype.itemsize
    )


def test_a_crowded_run_is_named_or_under_jit_gives_nan():
    weight = two_in_four(normal(12, 5))
    weight[4:7, 3] = 1
    with pytest.raises(ValueError, match=r"weight\[4:8, 3\] has more than two"):
        pack_2_4(weight)
    y = jax.jit(lambda w: sparse_matmul(jnp.ones(12), pack_2_4(w)))(weight)
    assert np.isnan(y).tolist() == [False, False, False, True, False]


def check(rows, inputs, outputs, dtype, **options):
    weight = two_in_four(normal(inputs, outputs)).astype(jnp.dtype(dtype))
    x = normal(*rows, inputs, seed=1).astype(weight.dtype)
    y = quick_jit(lambda x, w: sparse_matmul(x, pack_2_4(w), **options))(x, weight)
    expected = x.astype(float) @ weight.astype(float)
    assert (y.dtype, y.shape) == (weight.dtype, expected.shape)
    np.testing.assert_allclose(
        np.asarray(y, float), expected, atol=ROUNDING[dtype] * abs(expected).max()
    )


@pytest.mark.parametrize("implementation", ["xla", None])
@pytest.mark.parametrize(
    "case",
    [
        ((), 1, 1, "float32"),
        ((1,), 531, 4500, "bfloat16"),
        ((2, 5), 70, 1033, "float32"),
        ((17,), 9, 97, "float16"),
        ((300,), 170, 201, "bfloat16"),
    ],
)
def test_products(case, implementation):
    check(*case, implementation=implementation)


@pytest.mark.parametrize(
    "case", [((1,), 37, 264, "bfloat16"), ((5,), 8, 3, "float32"), ((2,), 12, 130, "float32")]
)
def test_products_in_a_kernel(case, on_kernel):
    check(*case, **on_kernel)


def test_several_blocks_on_a_tpu():
    options = {"implementation": "mosaic_tpu", "interpret": jax.default_backend() != "tpu"}
    check((130,), 1100, 520, "float32", **options)


def test_derivatives_and_vmap_are_those_of_the_dense_product():
    weights, x = np.stack([two_in_four(normal(10, 6, seed=s)) for s in (1, 2)]), normal(2, 3, 10)

    def results(product):
        def loss(x, weight):
            return jnp.sin(product(x, weight)).sum()

        d_x, d_weight = jax.grad(loss, (0, 1))(x, weights[0])
        return (
            (d_x, jnp.where(weights[0] != 0, d_weight, 0)),
            jax.jvp(lambda x: jax.grad(loss)(x, weights[0]), (x,), (x,)),
            jax.vmap(product)(x, weights),
            jax.vmap(product, (1, None))(x, weights[0]),
        )

    found = quick_jit(lambda: results(lambda x, w: sparse_matmul(x, pack_2_4(w))))()
    for ours, theirs in zip(*map(jax.tree.leaves, (found, results(jnp.matmul))), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(0, 4, 2), (2, 0, 2), (2, 4, 0)])
def test_empty_arrays(rows, inputs, outputs):
    y = sparse_matmul(np.ones((rows, inputs), "f4"), pack_2_4(np.zeros((inputs, outputs), "f4")))
    np.testing.assert_array_equal(y, np.zeros((rows, outputs), "f4"), strict=True)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: pack_2_4(np.zeros(4)), r"floats \[inputs, outputs\]"),
        (lambda _: sparse_matmul(np.ones(4), np.zeros((4, 2))), "must come from pack_2_4"),
        (lambda packed: sparse_matmul(np.ones(5), packed), r"x must be \[..., 4\]"),
        (lambda packed: unpack_2_4(dataclasses.replace(packed, inputs=9)), r"values \(4, 2, 2\)"),
        (lambda packed: unpack_2_4(dataclasses.replace(packed, version=2)), "format version 2"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(pack_2_4(np.zeros((4, 2), "f4")))
