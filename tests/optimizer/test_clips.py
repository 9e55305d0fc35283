import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from paddlejax import optimizer
from tests.support.helpers import normal

CLIPS = optimizer.ClipGradByValue, optimizer.ClipGradByNorm, optimizer.ClipGradByGlobalNorm


@jax.jit
def clipped(limit, grads):
    return [(clip := make(limit)).update(grads, clip.init(grads))[0] for make in CLIPS]


@given(st.sampled_from([0.01, 1.0, 50.0]), st.sampled_from([0, 1e-3, 1, 300]), st.integers(0, 9))
def test_each_follows_its_definition_and_sums_float16_in_float32(limit, size, seed):
    grads = [normal(3, 4, seed=seed), (size * normal(5, seed=seed + 1)).astype(np.float16)]
    wide = [grad.astype(np.float64) for grad in grads]
    norms = [np.linalg.norm(grad) for grad in wide]
    expected = [
        [np.clip(grad, -limit, limit) for grad in wide],
        [grad * limit / max(limit, norm) for grad, norm in zip(wide, norms, strict=True)],
        [grad * limit / max(limit, np.hypot(*norms)) for grad in wide],
    ]
    for (single, half), right in zip(clipped(limit, grads), expected, strict=True):
        assert (single.dtype, half.dtype) == (np.float32, np.float16)
        np.testing.assert_allclose(single, right[0], 1e-6)
        np.testing.assert_allclose(half, right[1], 2**-10, 2**-24)


def test_one_nan_spoils_the_global_norm_and_a_zero_gradient_has_a_derivative():
    grads = [np.ones((3, 4), np.float32), np.float16([np.nan, 0, 0, 0, 0])]
    assert [bool(np.isnan(pair[0]).all()) for pair in clipped(1.0, grads)] == [False, False, True]
    assert jax.jit(jax.grad(lambda grad: sum(clipped(1.0, grad))))(jnp.zeros(())) == 3
