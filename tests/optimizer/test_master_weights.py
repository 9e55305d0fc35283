import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from paddlejax.optimizer import master_weights, momentum
from tests.support.helpers import normal
from tests.support.models_and_runs import trajectory


def test_steps_too_small_for_bfloat16_add_up():
    tx = momentum(2.0**-14, 0.5, multi_precision=True)
    path, state = trajectory(tx, np.ones((), jnp.bfloat16), np.ones(256, jnp.bfloat16))
    assert state.master == pytest.approx(0.96887207, abs=1e-7)
    assert path[-1] == 0.96875


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
@pytest.mark.parametrize("scale", [1.0, 1e-6], ids=["normal", "float16-subnormal"])
@pytest.mark.parametrize("make", [lambda lr: momentum(lr, weight_decay=0.1), optax.adam])
def test_parameters_are_a_float32_run_rounded(dtype, scale, make):
    start, grads = (scale * normal(64)).astype(dtype), normal(30, 64).astype(dtype)
    tx = make(scale * 1e-3)
    wide, _ = trajectory(tx, start.astype(jnp.float32), grads.astype(jnp.float32))
    narrow, state = trajectory(master_weights(tx), start, grads)
    np.testing.assert_allclose(state.master, wide[-1], rtol=1e-6, atol=scale * 1e-7)
    np.testing.assert_array_equal(narrow[-1], state.master.astype(dtype))


def test_an_outside_edit_replaces_only_that_master():
    tx, params = master_weights(optax.sgd(2.0**-12)), jnp.ones(2, jnp.bfloat16)
    _, state = tx.update(params, tx.init(params), params)
    updates, state = jax.jit(tx.update)(params, state, params.at[0].set(4))
    assert state.master.tolist() == [4 - 2**-12, 1 - 2**-11]
    assert updates.dtype == jnp.float32


def test_wide_parameters_pass_straight_through():
    tx, start, grads = momentum(0.1), normal(3), normal(4, 3)
    path, state = trajectory(master_weights(tx), start, grads)
    chex.assert_trees_all_equal(path, trajectory(tx, start, grads)[0])
    assert jax.tree.leaves(state.master) == []


def test_extra_arguments_reach_the_inner_transformation():
    tx, params = master_weights(optax.polyak_sgd(10.0)), jnp.ones((), jnp.bfloat16)
    assert tx.update(params, tx.init(params), params, value=0.5)[0] == -0.5
