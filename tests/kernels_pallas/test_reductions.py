"""`linear_cross_entropy` with a `reduction`, against the plain formula in float64."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from kernels_pallas import linear_cross_entropy
from tests.support.compiling import quick_jit
from tests.support.helpers import normal

OPERANDS = normal(2, 5, 8), normal(8, 40, seed=1), normal(40, seed=2)
LABELS = np.array([[3, -100, 39, 0, 7], [1, 1, -100, 20, 5]])


def textbook(x, weight, bias, smoothing=0.1):
    targets = optax.smooth_labels(jax.nn.one_hot(LABELS, 40), smoothing)
    losses = optax.softmax_cross_entropy(x @ weight + bias, targets)
    return losses.mean(where=LABELS >= 0)


def mean(x, weight, bias, smoothing=0.1, labels=LABELS, **options):
    options = {"reduction": "mean", "label_smoothing": smoothing, **options}
    return linear_cross_entropy(x, weight, labels, bias=bias, **options)


def derivatives(loss, x, weight, bias):
    gradient = jax.grad(lambda *operands: 3 * loss(*operands), (0, 1, 2))
    return (
        loss(x, weight, bias),
        gradient(x, weight, bias),
        jax.jvp(gradient, (x, weight, bias), (x[::-1], weight[::-1], bias)),
        jax.vmap(gradient, (0, None, None))(jnp.stack([x, -x]), weight, bias),
        jax.grad(loss, 3)(x, weight, bias, 0.2),
    )


@pytest.mark.parametrize("options", [{}, {"implementation": "xla"}, {"chunk_size": 16}])
def test_the_mean_and_its_derivatives(options):
    def ours(*operands):
        return derivatives(lambda *inputs: mean(*inputs, **options), *operands)

    with jax.enable_x64():
        exact = quick_jit(lambda *operands: derivatives(textbook, *operands))
        expected = jax.device_get(exact(*map(np.float64, OPERANDS)))
    chex.assert_trees_all_close(jax.device_get(quick_jit(ours)(*OPERANDS)), expected, atol=2e-5)


@pytest.mark.parametrize("implementation", [None, "xla"])
def test_ignored_rows_bad_labels_and_masked_classes(implementation):
    @quick_jit
    def run(x, bias, labels):
        def loss(x, weight):
            return mean(x, weight, bias, 0.0, labels, implementation=implementation)

        return loss(x, OPERANDS[1]), jax.value_and_grad(loss, (0, 1))(x, OPERANDS[1])

    x, bias = OPERANDS[0].copy(), OPERANDS[2].copy()
    x[0, 1], bias[9] = np.nan, -np.inf
    chex.assert_tree_all_finite(run(x, bias, LABELS))
    assert not any(map(np.any, jax.tree.leaves(run(x, bias, np.full_like(LABELS, -100)))))
    alone, (value, (_, d_weight)) = run(x, bias, np.where(LABELS == 39, 40, LABELS))
    assert np.isnan([alone, value, d_weight[0, 0]]).all()


def test_the_sum_16_bits_and_an_unknown_reduction():
    narrow = [array.astype(jnp.bfloat16) for array in OPERANDS]
    total = quick_jit(jax.value_and_grad(lambda *a: mean(*a, reduction="sum"), 1))
    value, d_weight = total(*narrow)
    assert (value.dtype, d_weight.dtype) == (jnp.float32, jnp.bfloat16)
    np.testing.assert_allclose(value, 8 * quick_jit(textbook)(*map(np.float32, narrow)), rtol=1e-5)
    with pytest.raises(ValueError, match="reduction must be"):
        mean(*OPERANDS, reduction="max")
