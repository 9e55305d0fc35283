import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

from paddlejax import asp, optimizer
from tests.optimizer.small_run import GRADS, START
from tests.support import helpers
from tests.support.helpers import last, normal


@jax.jit
def averages(decay, start, grads):
    def run(decay, **options):
        tx = optax.chain(optax.sgd(1.0), optimizer.ema(decay, **options))
        path, state = helpers.trajectory(tx, start, grads)
        return optimizer.averaged_params(state, last(path))

    def rising(step):
        return jnp.minimum(decay, (1 + step) / (10 + step))

    return run(decay), run(decay, debias=True), run(rising), run(rising, debias=True)


@given(st.sampled_from([0, 0.125, 0.5, 0.875, 1 - 2**-12]), st.integers(0, 9))
def test_is_the_weighted_mean_of_the_parameters_so_far(decay, seed):
    start, grads = normal(3, seed=seed), normal(12, 3, seed=seed + 10)
    path = np.vstack([start, start - np.cumsum(grads, 0, np.float64)])
    expected = []
    for decays in (np.full(12, decay), np.minimum(decay, np.arange(1, 13) / np.arange(10, 22))):
        weights = [np.prod(decays[i:]) * (1 - decays[i - 1] if i else 1) for i in range(13)]
        expected += [weights @ path, np.average(path[1:], 0, weights[1:])]
    np.testing.assert_allclose(averages(float(decay), start, grads), expected, 0, 3e-6)


def test_an_average_that_began_dense_is_read_sparse():
    tx = optax.chain(optimizer.adam(0.1), asp.sparsify(start_step=3), optimizer.ema(0.9))

    @jax.jit
    def run():
        path, state = helpers.trajectory(tx, START, GRADS)
        return state[-1].average["kernel"], optimizer.averaged_params(state, last(path))["kernel"]

    assert [np.mean(np.asarray(kernel) != 0) for kernel in run()] == [1, 0.5]


def test_small_changes_of_bfloat16_statistics_add_up_in_a_state_of_their_own():
    tx, tree = optimizer.ema(0.999), {"mean": jnp.ones((), jnp.bfloat16), "seen": jnp.int32(1)}
    state, later = tx.init(tree), optax.tree.add(tree, tree)
    state = jax.lax.fori_loop(0, 693, lambda _, state: tx.update(None, state, later)[1], state)
    assert optimizer.averaged_params(state, later) == {"mean": 1.5, "seen": 2}


def test_the_state_and_what_is_read_from_it_own_their_buffers():
    model = nnx.Dict(w=nnx.Param(jnp.array(4.0)))
    trainer = nnx.Optimizer(model, optax.chain(optax.sgd(1.0), optimizer.ema(0.5)), wrt=nnx.Param)
    before = optimizer.averaged_model(model, trainer)

    @nnx.jit(donate_argnums=(0, 1))
    def step(model, trainer):
        trainer.update(model, nnx.grad(lambda model: model.w[...])(model))

    step(model, trainer)
    assert (before.w[...], optimizer.averaged_model(model, trainer).w[...]) == (4, 3.5)


def test_two_averages_of_one_leaf_are_refused():
    state = optax.chain(optimizer.ema(0.5), optimizer.model_average(0.1)).init({"w": 1.0})
    with pytest.raises(ValueError, match="More than one"):
        optimizer.averaged_params(state, {"w": 1.0})
