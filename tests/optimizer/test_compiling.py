"""What the transforms compile, and optax's way to map over their states."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from paddlejax import asp, optimizer
from tests.support.helpers import normal

PARAMS = {"dense": {"kernel": normal(8, 4), "bias": normal(4)}}
SPARSIFY = optax.inject_hyperparams(asp.sparsify, static_args=("n", "m"))
TRANSFORMS = {
    "plain": lambda: asp.sparsify(mask_algo="mask_2d_greedy", start_step=4),
    "injected": lambda: SPARSIFY(start_step=4),
}


@pytest.mark.parametrize("kind", TRANSFORMS)
def test_outside_jit_nothing_compiles_after_the_first_steps(kind, caplog):
    average = optimizer.model_average(0.5, min_average_window=3, max_average_window=3)
    tx = optimizer.master_weights(optax.chain(optimizer.momentum(0.1), TRANSFORMS[kind](), average))
    params = jax.tree.map(lambda x: jnp.asarray(x, jnp.bfloat16), PARAMS)
    state = tx.init(params)
    for step in range(7):
        with jax.log_compiles(step >= 2):
            updates, state = tx.update(params, state, params)
            params = optax.apply_updates(params, updates)
            averaged = optimizer.averaged_params(state, params)
    assert "Compiling" not in caplog.text
    assert asp.calculate_density(averaged["dense"]["kernel"]) <= 0.5
    with jax.log_compiles():
        jax.jit(lambda x: x + 1)(0)
    assert "Compiling" in caplog.text


def test_more_leaves_than_one_loop_holds_are_all_pruned_and_averaged():
    params = {f"layer{i}": {"kernel": np.arange(1.0, 5.0)[:, None] + i} for i in range(70)}
    average = optimizer.model_average(0.0, min_average_window=2, max_average_window=2)
    tx = optax.chain(asp.sparsify(), average)

    def step(carry, _):
        updates, state = tx.update(optax.tree.ones_like(carry[0]), carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    (last, state), _ = jax.lax.scan(step, (params, jax.jit(tx.init)(params)), length=5)
    for name, layer in jax.jit(optimizer.averaged_params)(state, last).items():
        expected = (params[name]["kernel"] + 4) * [[0], [0], [1], [1]]  # Steps 3, 4 and 5.
        np.testing.assert_array_equal(layer["kernel"], expected)


@pytest.mark.parametrize(
    "wrap", [lambda tx: tx, optimizer.master_weights, lambda tx: optax.masked(tx, True)]
)
def test_tree_map_params_reaches_velocities_and_sums_and_leaves_masks_alone(wrap):
    tx = wrap(optax.chain(optimizer.momentum(0.1), asp.sparsify(), optimizer.model_average(0.1)))
    state = tx.init(PARAMS)
    sevens = jax.tree.map(lambda _: 7.0, PARAMS)
    mapped = optax.tree_map_params(
        tx,
        lambda x, more: x if isinstance(x, optax.MaskedNode) else x + more,
        state,
        sevens,
        is_leaf=lambda x: isinstance(x, optax.MaskedNode),
    )
    assert jax.tree.structure(mapped) == jax.tree.structure(state)
    floats = [x for x in jax.tree.leaves(mapped) if x.dtype == jnp.float32]
    assert (len(floats), all((x == 7).all() for x in floats)) == (8, True)
    assert asp.get_masks(mapped)["dense.kernel"].dtype == bool
