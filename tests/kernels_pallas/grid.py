"""The shapes and types over which the kernels are both interpreted and lowered."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kernels_pallas import causal_softmax, masked_softmax
from tests.support.helpers import normal

# Scores, their dtype, and the mask's shape and dtype; or None for causal.
SOFTMAX = [
    ((4, 1), "float32", (4, 1), "bool"),
    ((3, 51), "bfloat16", (51,), "int32"),
    ((2, 3, 4, 51), "float32", (2, 1, 4, 51), "float32"),
    ((2, 2, 4, 512), "bfloat16", (2, 1, 1, 512), "bool"),
    ((8, 1000), "float16", (8, 1), "float16"),
    ((2, 3, 1000), "bfloat16", (3, 1000), "float32"),
    ((128, 130), "float32", (128, 1), "bool"),
    ((40, 8192), "float32", (1, 8192), "bool"),
    ((2, 50257), "bfloat16", (2, 50257), "bool"),
    ((1, 262144), "float32", (262144,), "float16"),
    ((2, 7, 5), "float32", None, None),
    ((2, 12, 520), "bfloat16", None, None),
    ((300, 260), "float32", None, None),
    ((3, 3000), "float16", None, None),
    ((4, 32770), "float32", None, None),
]
CROSS_ENTROPY = [
    (1, 1, "float32", 0.1),
    (3, 2, "bfloat16", 0.0),
    (9, 51, "float32", 0.1),
    (2, 128, "bfloat16", 0.0),
    (3, 129, "float32", 0.0),
    (5, 1000, "bfloat16", 0.1),
    (4, 300, "float16", 0.1),
    (131, 10, "float32", 0.0),
    (256, 1001, "float32", 0.1),
    (2, 4096, "float32", 0.1),
    (2, 4104, "bfloat16", 0.0),
    (2, 50257, "float32", 0.1),
    (2, 32768, "bfloat16", 0.0),
]


def full_size(cases):
    return [pytest.param(case, marks=pytest.mark.full_size) for case in cases]


def dtype_on(kernel, dtype):
    """A TPU cannot load float16, so it takes those cases in its own 16-bit type."""
    return "bfloat16" if (kernel, dtype) == ("mosaic_tpu", "float16") else dtype


def softmax_case(shape, dtype, mask_shape, mask_dtype):
    """The scores and the mask, which hides about a third of them."""
    x = jnp.asarray(3 * normal(*shape), dtype)
    if mask_shape is None:
        return x, None
    values = normal(*mask_shape, seed=1)
    if jnp.issubdtype(mask_dtype, jnp.floating):
        return x, jnp.asarray(np.where(values > -0.4, values, -np.inf), mask_dtype)
    return x, jnp.asarray(values > -0.4, mask_dtype)


def softmax(x, mask, **options):
    return causal_softmax(x, **options) if mask is None else masked_softmax(x, mask, **options)


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def check_two_derivatives(function, arguments):
    """Along a random line, in every order of the two modes, against differences in float64."""
    random = np.random.default_rng(0)
    directions = [random.standard_normal(np.shape(x)) for x in arguments]

    def along(t):
        moved = [x + t * direction for x, direction in zip(arguments, directions, strict=True)]
        return sum((y * normal(*y.shape, seed=4)).sum() for y in jax.tree.leaves(function(*moved)))

    def forward(f):
        return lambda t: jax.jvp(f, (t,), (1.0,))[1]

    modes, step = (forward, jax.grad), 1e-4
    value = jax.jit(along)
    below, at, above = (float(value(t)) for t in (-step, 0.0, step))
    # The value of each second derivative's program is a first derivative.
    pairs = jax.jit(
        lambda t: [
            pair
            for mode in modes
            for pair in (jax.jvp(mode(along), (t,), (1.0,)), jax.value_and_grad(mode(along))(t))
        ]
    )(0.0)
    expected = (above - below) / (2 * step), (above - 2 * at + below) / step**2
    np.testing.assert_allclose(pairs, [expected] * 4, rtol=1e-5, atol=1e-5)
