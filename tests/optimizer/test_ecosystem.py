"""The three transforms together, in each framework and wrapper."""

import functools

import chex
import equinox
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from flax import linen, nnx, serialization
from flax.training.train_state import TrainState

from paddlejax import asp, io, nn, optimizer
from paddlejax._core.paths import leaves_by_path
from paddlejax.nn import functional as F
from tests.optimizer.small_run import GRADS, START, chained, steps
from tests.support import models_and_runs, store
from tests.support.helpers import last, run_python, trajectory

PADDLE = store.load("paddle_transforms")["sparse_training"]
CHAINED = chained()


def traced_outcome(tx, params=START, grads=GRADS):
    path, state = trajectory(tx, params, grads)
    return last(path), optimizer.averaged_params(state, last(path))


outcome = jax.jit(traced_outcome, static_argnums=0)


@functools.cache
def with_dicts():
    return jax.device_get(outcome(CHAINED))


def assert_as_with_dicts(params, averaged):
    found = [
        [np.ravel(x) for _, x in sorted(leaves_by_path(t).items())] for t in (params, averaged)
    ]
    expected = [[tree["bias"], tree["kernel"].ravel()] for tree in with_dicts()]
    chex.assert_trees_all_close(found, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("algo", PADDLE)
def test_sparse_averaged_training_follows_paddle(algo):
    def build(rngs):
        return nn.Sequential(
            nn.Conv2D(3, 8, 3, rngs=rngs),
            nn.ReLU(),
            nn.Conv2D(8, 4, 2, rngs=rngs),
            nn.Flatten(),
            nn.Linear(16, 4, rngs=rngs),
        )

    run, model = PADDLE[algo], nnx.eval_shape(lambda: build(nnx.Rngs(0)))
    io.set_state_dict(model, run["start"])
    model, _ = asp.prune_model(model, mask_algo=algo)
    tx = optax.chain(
        asp.decorate(optimizer.momentum(0.05, weight_decay=0.01), mask_algo=algo),
        optimizer.model_average(0.15, min_average_window=3, max_average_window=4),
    )
    trainer = nnx.Optimizer(model, tx, wrt=nnx.Param)

    @nnx.jit
    def step(model, trainer, x, y):
        trainer.update(model, nnx.grad(lambda model: F.cross_entropy(model(x), y))(model))

    for x, y in zip(run["images"], run["labels"], strict=True):
        step(model, trainer, x, y)
    averaged = optimizer.averaged_model(model, trainer)
    chex.assert_trees_all_close(io.state_dict(model), run["end"], rtol=0, atol=1e-6)
    chex.assert_trees_all_close(io.state_dict(averaged), run["averaged"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("boxed", [False, True])
def test_linen(boxed):
    def wrap(tree):
        kernel = linen.Partitioned(tree["kernel"], (None, "x")) if boxed else tree["kernel"]
        return {"Dense_0": {"kernel": kernel, "bias": tree["bias"]}}

    state = TrainState.create(apply_fn=None, params=wrap(START), tx=chained())
    step = jax.jit(lambda state, grads: state.apply_gradients(grads=grads))
    for grads in steps():
        state = serialization.from_bytes(state, serialization.to_bytes(step(state, wrap(grads))))
    assert_as_with_dicts(state.params, optimizer.averaged_params(state.opt_state, state.params))


def test_equinox():
    layer = jax.eval_shape(lambda: equinox.nn.Linear(8, 4, key=jax.random.key(0)))

    def wrap(tree):
        return equinox.tree_at(lambda m: (m.weight, m.bias), layer, (tree["kernel"], tree["bias"]))

    assert_as_with_dicts(*outcome(chained(axes={"weight": (0, 1)}), wrap(START), wrap(GRADS)))


def test_nnx_across_an_orbax_restore(tmp_path):
    def fresh():
        model = nnx.eval_shape(lambda: nn.Linear(8, 4, rngs=nnx.Rngs(0)))
        io.set_state_dict(model, {"weight": START["kernel"], "bias": START["bias"]})
        return model, nnx.Optimizer(model, tx, wrt=nnx.Param)

    tx, update = optimizer.master_weights(chained()), nnx.jit(nnx.Optimizer.update)
    model, trainer = fresh()
    for i, grads in enumerate(steps()):
        if i == 3:
            with ocp.StandardCheckpointer() as checkpointer:
                checkpointer.save(tmp_path / "saved", nnx.state((model, trainer)))
                checkpointer.wait_until_finished()
                model, trainer = fresh()
                restored = checkpointer.restore(tmp_path / "saved", nnx.state((model, trainer)))
            nnx.update((model, trainer), restored)
        update(
            trainer,
            model,
            nnx.State({"weight": nnx.Param(grads["kernel"]), "bias": nnx.Param(grads["bias"])}),
        )
    assert_as_with_dicts(model, optimizer.averaged_model(model, trainer))


def test_dicts_across_an_orbax_restore(tmp_path):
    tx = chained()
    path, state = models_and_runs.trajectory(tx, START, jax.tree.map(lambda g: g[:5], GRADS))
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "saved", jax.device_put(state))
        checkpointer.wait_until_finished()
        state = checkpointer.restore(tmp_path / "saved", tx.init(START))
        untyped = checkpointer.restore(tmp_path / "saved")
    updates, state = tx.update(steps()[5], state, last(path))
    params = optax.apply_updates(last(path), updates)
    assert_as_with_dicts(params, optimizer.averaged_params(state, params))
    with pytest.raises(TypeError, match="restored with a target"):
        tx.update(updates, untyped, params)


def test_multi_steps():
    twice = jax.tree.map(lambda g: np.stack([g - 1, g + 1], 1).reshape(-1, *g.shape[1:]), GRADS)
    assert_as_with_dicts(*outcome(optax.MultiSteps(chained(), 2), grads=twice))


def test_apply_if_finite():
    spoiled = jax.tree.map(lambda g: np.insert(g, 2, np.nan, 0), GRADS)
    assert_as_with_dicts(*outcome(optax.apply_if_finite(chained(), 3), grads=spoiled))


def test_inject_hyperparams():
    tx = optax.inject_hyperparams(lambda rate, start: chained(rate, start))(
        optax.constant_schedule(0.125), 2
    )
    assert_as_with_dicts(*outcome(tx))


def test_partition():
    tx = optax.partition({"a": chained(), "b": chained()}, {"kernel": "a", "bias": "b"})
    assert_as_with_dicts(*outcome(tx))


def test_vmap():
    run = jax.jit(jax.vmap(lambda rate, start: traced_outcome(chained(rate, start))))
    assert_as_with_dicts(*last(jax.device_get(run(np.array([1, 0.125]), np.array([0, 2])))))


def test_the_gradient_through_training_matches_finite_differences():
    @jax.jit
    def loss(rate):
        wide = jax.tree.map(lambda x: jnp.tile(x, 8).astype(rate.dtype), (START, GRADS))
        return sum(jnp.sum(leaf**2) for leaf in traced_outcome(chained(rate), *wide)[1].values())

    with jax.enable_x64():
        slope = (loss(np.float64(0.125 + 1e-6)) - loss(np.float64(0.125 - 1e-6))) / 2e-6
    assert jax.jit(jax.grad(loss))(np.float32(0.125)) == pytest.approx(float(slope), rel=1e-4)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_fresh_state_can_be_donated_and_keeps_its_types(dtype):
    tx = optimizer.master_weights(chained())
    params = jax.tree.map(lambda x: jnp.array(x, dtype), START)
    carry = params, tx.init(params)
    types = jax.tree.map(jax.typeof, carry)

    @jax.jit(donate_argnums=0)
    def step(carry, grads):
        updates, state = tx.update(grads, carry[1], carry[0])
        return optax.apply_updates(carry[0], updates), state

    for grads in steps():
        carry = step(carry, grads)
    assert params["kernel"].is_deleted()
    assert jax.tree.map(jax.typeof, carry) == types
    wide = outcome(CHAINED, jax.tree.map(lambda x: x.astype(dtype).astype(np.float32), START))
    found = carry[0], optimizer.averaged_params(carry[1], carry[0])
    chex.assert_trees_all_close(found, jax.tree.map(lambda x: x.astype(dtype), wide), atol=1e-6)


def test_state_is_sharded_like_its_parameter():
    output = run_python(
        """
        import chex, jax, jax.numpy as jnp, optax
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
        from paddlejax import optimizer
        from tests.optimizer.small_run import START, chained, steps

        jax.config.update("jax_disable_most_optimizations", True)

        def train(place, algo):
            tx = optimizer.master_weights(chained(mask_algo=algo))
            params = place(jax.tree.map(jnp.bfloat16, START))
            state, update = jax.jit(tx.init)(params), jax.jit(tx.update)
            for grads in [*steps(), None]:
                for leaf in jax.tree.leaves(state):
                    if leaf.ndim == 2:
                        assert leaf.sharding.is_equivalent_to(params["kernel"].sharding, 2)
                if grads:
                    updates, state = update(place(grads), state, params)
                    params = jax.jit(optax.apply_updates)(params, updates)
            return jax.device_get(optimizer.averaged_params(state, params))

        for algo in ("mask_1d", "mask_2d_best"):
            alone = train(lambda tree: tree, algo)
            for kind in (AxisType.Auto, AxisType.Explicit):
                mesh = jax.make_mesh((4,), ("x",), axis_types=(kind,))
                for spec in (P("x", None), P(None, "x")):  # The first splits each run of four.
                    layout = {"kernel": NamedSharding(mesh, spec), "bias": NamedSharding(mesh, P())}
                    sharded = train(lambda tree: jax.device_put(tree, layout), algo)
                    chex.assert_trees_all_equal(sharded, alone)
                    print("same")
        """,
        devices=4,
    )
    assert output.split() == ["same"] * 8


@pytest.mark.parametrize(
    "tx", [optimizer.momentum(0.1), optimizer.model_average(0.1), asp.sparsify()]
)
def test_keywords_for_other_transformations_are_ignored(tx):
    params = {"kernel": np.arange(1, 5, dtype=np.float32)[:, None]}

    @jax.jit
    def both(params):
        state = tx.init(params)
        return tx.update(params, state, params, value=1.0), tx.update(params, state, params)

    jax.tree.map(np.testing.assert_array_equal, *both(params))
