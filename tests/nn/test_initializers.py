import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import nn
from paddlejax.nn import functional as F
from paddlejax.nn import initializer
from tests.support import store
from tests.support.compiling import quick_jit

PADDLE = store.load("paddle_initializers")


@pytest.mark.parametrize(("name", "options", "shape", "quantiles"), PADDLE["random"])
def test_draws_have_paddles_quantiles(name, options, shape, quantiles):
    values = np.asarray(getattr(initializer, name)(**options)(jax.random.key(0), shape))
    assert values.shape == tuple(shape)
    shares = (values.reshape(-1, 1) <= quantiles).mean(0)
    # Each side's share has a deviation of at most 0.5 / sqrt(36864), or 0.0026.
    np.testing.assert_allclose(shares, PADDLE["levels"], atol=4 * 0.0026 * np.sqrt(2))


@pytest.mark.parametrize(("name", "options", "shape", "values"), PADDLE["fixed"])
def test_fixed_values_are_paddles(name, options, shape, values):
    np.testing.assert_array_equal(getattr(initializer, name)(**options)(None, shape), values)


def test_gains_are_paddles():
    assert {kind: initializer.calculate_gain(kind) for kind in PADDLE["gains"]} == PADDLE["gains"]


@pytest.mark.parametrize("shape", [(3, 2, 4), (8, 2, 2)])
def test_the_shorter_side_is_orthogonal(shape):
    draw = quick_jit(lambda key: initializer.Orthogonal(2.0)(key, shape))
    matrix = np.asarray(draw(jax.random.key(0))).reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix)[1], 2, rtol=1e-5)


@pytest.mark.parametrize("size", [3, 4, 5, 6])
def test_the_bilinear_kernel_carries_a_ramp_to_a_ramp(size):
    """Paddle's does not: its rows lean, since it divides where it should round down."""
    factor, ramp = -(-size // 2), np.add.outer(np.arange(5.0), 2 * np.arange(5.0))
    kernel = initializer.Bilinear()(None, (1, 1, size, size))
    upsampled = quick_jit(lambda x, k: F.conv2d_transpose(x, k, stride=factor))(
        ramp[None, None], kernel
    )
    at = (np.arange(size, 4 * factor) - (size - 1) / 2) / factor
    inner = np.asarray(upsampled)[0, 0, size : 4 * factor, size : 4 * factor]
    np.testing.assert_allclose(inner, np.add.outer(at, 2 * at), rtol=1e-5)


def test_filling_keeps_a_parameters_type_and_attributes():
    norm = nn.LayerNorm(4, weight_attr=nn.ParamAttr(learning_rate=2), dtype=jnp.bfloat16)
    with pytest.raises(ValueError, match="needs rngs="):
        initializer.Uniform(2.0, 3.0)(norm.weight)
    initializer.Uniform(2.0, 3.0)(norm.weight, rngs=nnx.Rngs(0))
    assert (norm.weight.dtype, norm.weight.learning_rate) == (jnp.bfloat16, 2)
    assert np.asarray(norm.weight[...]).min() >= 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: initializer.Constant()(np.ones(2)), "cannot be filled in place"),
        (lambda: initializer.Assign(np.ones((2, 3)))(None, (3, 2)), r"holds shape \(2, 3\)"),
        (lambda: initializer.TruncatedNormal(mean=10.0), "values, not deviations"),
        (lambda: initializer.KaimingNormal(3, mode="fan_out"), "fan_in cannot be given"),
        (lambda: initializer.KaimingNormal(nonlinearity="gelu"), "nonlinearity must be one of"),
        (lambda: initializer.Dirac(2)(None, (3, 1, 1)), "groups=2 divides"),
        (lambda: initializer.Uniform(1.0, 0.0), "high must be"),
        (lambda: nn.ParamAttr(initializer.Constant()), "Is it an initializer="),
        (lambda: nn.ParamAttr(regularizer=0.1), "L1Decay or L2Decay"),
        (lambda: nn.LayerNorm(2, weight_attr=initializer.Normal()), "needs rngs="),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
