"""A `ParamAttr`'s settings reach each transformation, in any wrapper, and survive being stored."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from flax import nnx, serialization

from paddlejax import io, nn, optimizer
from paddlejax._core.paths import leaves_by_path

ATTRIBUTES = {
    "plain": {},
    "slow": {"learning_rate": 0.5, "paddle_name": 'a/b "c"'},
    "spared": {"regularizer": optimizer.L2Decay(0.0), "do_model_average": False},
    "sparse": {"regularizer": optimizer.L1Decay(0.25)},
    "free": {"need_clip": False},
    "frozen": {"trainable": False},
}
# Four of the gradients of 4 make up the norm of 8, so each is clipped to 1. The decay adds 2.
STEP = {"plain": 3, "slow": 1.5, "spared": 1, "sparse": 1.25, "free": 6, "frozen": 0}
CLIP = optimizer.ClipGradByGlobalNorm(2.0)


def model_of(dtype=jnp.float32):
    return nnx.Dict({k: nnx.Param(jnp.array(4, dtype), **own) for k, own in ATTRIBUTES.items()})


@nnx.jit
def step(model, trainer):
    def loss(model):
        return 4 * optax.tree.sum(nnx.state(model))

    trainer.update(model, nnx.grad(loss)(model))


def values(model):
    return {key: float(value) for key, value in leaves_by_path(nnx.state(model)).items()}


def momentum(rate=1.0, **options):
    return optimizer.momentum(rate, 0.5, weight_decay=0.5, **options)


@pytest.mark.parametrize(
    ("tx", "dtype"),
    [
        (momentum(grad_clip=CLIP), jnp.float32),
        (optax.chain(CLIP, optimizer.sgd(1.0, weight_decay=0.5)), jnp.float32),
        (momentum(grad_clip=CLIP, multi_precision=True), jnp.bfloat16),
        (optax.inject_hyperparams(lambda rate: momentum(rate, grad_clip=CLIP))(1.0), jnp.float32),
        (optax.MultiSteps(optax.apply_if_finite(momentum(grad_clip=CLIP), 1), 1), jnp.float32),
        (optax.masked(optimizer.lookahead(momentum(grad_clip=CLIP)), True), jnp.float32),
    ],
)
def test_they_reach_the_optimizer_and_the_clip(tx, dtype):
    model = model_of(dtype)
    step(model, nnx.Optimizer(model, tx, wrt=nnx.Param))
    assert values(model) == {key: 4 - moved for key, moved in STEP.items()}


def test_they_reach_the_groups_of_a_partition():
    def labels(params):
        return jax.tree.map_with_path(lambda path, _: str(path[0].key < "s"), params)

    tx = optax.chain(CLIP, optax.partition({"True": momentum(), "False": momentum()}, labels))
    step(model := model_of(), nnx.Optimizer(model, tx, wrt=nnx.Param))
    assert values(model) == {key: 4 - moved for key, moved in STEP.items()}


@pytest.mark.parametrize("average", [optimizer.model_average(1.0), optimizer.ema(0.5)])
def test_what_is_not_to_be_averaged_keeps_its_latest_value(average):
    model = model_of()
    trainer = nnx.Optimizer(model, optax.chain(optimizer.sgd(0.25), average), wrt=nnx.Param)
    step(model, trainer)
    step(model, trainer)
    averaged = values(optimizer.averaged_model(model, trainer))
    assert averaged["spared"] == values(model)["plain"] == 2 < averaged["plain"]
    assert averaged["frozen"] == 4


def test_a_frozen_parameter_costs_no_state_and_its_gradient_is_not_read():
    params = {"w": nnx.Param(jnp.ones(3, jnp.bfloat16), trainable=False)}
    rule = optimizer.lookahead(optimizer.adamw(grad_clip=CLIP))
    tx = optimizer.master_weights(optax.chain(rule, optimizer.model_average(0.1)))
    state = tx.init(params)
    assert [x for x in jax.tree.leaves(state) if x.ndim] == []
    updates, _ = jax.jit(tx.update)({"w": np.full(3, np.nan)}, state, params)
    assert updates["w"].tolist() == [0, 0, 0]


def test_with_no_attributes_there_is_no_wrapper():
    params = {"w": nnx.Param(1.0, learning_rate=1.0, trainable=True, sparse_axes=None)}
    assert isinstance(momentum().init(params), optimizer.MomentumState)
    assert CLIP.init(params) == optax.EmptyState()


def test_a_layer_s_param_attr_reaches_the_optimizer_and_names_its_entries():
    weight_attr, seen = nn.ParamAttr("fc_weights", learning_rate=0.5), set()
    model = nn.Linear(1, 1, weight_attr, nn.ParamAttr(trainable=False), rngs=nnx.Rngs(0))
    tx = optimizer.adamw(1.0, weight_decay=0.5, apply_decay_param_fun=seen.add)
    trainer, before = nnx.Optimizer(model, tx, wrt=nnx.Param), io.state_dict(model)
    step(model, trainer)
    chex.assert_trees_all_close(
        io.state_dict(model), before | {"weight": before["weight"] - 0.5}, atol=1e-6
    )
    assert seen == {"fc_weights"}
    entries = "moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"
    assert list(io.optimizer_state_dict(trainer, {})) == [f"fc_weights_{e}_0" for e in entries]


def with_checkpoints(saved, fresh, folder):
    with io.Checkpoints(folder) as checkpoints:
        checkpoints.save(1, saved)
    return io.Checkpoints(folder).resume(fresh)[0]


def with_orbax(saved, fresh, folder):
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder / "saved", saved)
        checkpointer.wait_until_finished()
        return checkpointer.restore(folder / "saved", fresh)


def with_flax(saved, fresh, _):
    return serialization.from_bytes(fresh, serialization.to_bytes(saved))


@pytest.mark.parametrize("stored", [with_checkpoints, with_orbax, with_flax])
def test_a_wrapped_state_is_stored_and_restored(stored, tmp_path):
    tx = optax.chain(CLIP, optimizer.adam(0.1))
    variables = dict(nnx.state(model_of()))
    params, fresh = nnx.as_pure(variables), nnx.as_pure(tx.init(variables))
    _, state = jax.jit(tx.update)(params, fresh, params)
    chex.assert_trees_all_equal(stored(state, fresh, tmp_path), state)


@pytest.mark.parametrize(
    ("own", "message"),
    [({"learning_rate": -1}, "learning_rate"), ({"regularizer": 0.1}, "L2Decay")],
)
def test_bad_attributes_are_named(own, message):
    with pytest.raises((TypeError, ValueError), match=message):
        momentum().init({"w": nnx.Param(1.0, **own)})
