import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from paddlejax import asp, io, nn, optimizer
from tests.io.test_load import TABLE
from tests.support.carry_on import carry_on
from tests.support.models_and_runs import filled

NAMES = {"a.kernel": "linear_0.w_0", "b.kernel": "linear_1.w_0"}
WEIGHT = np.arange(1, 5, dtype=np.float32).reshape(4, 1)
PARAMS = {"a": {"kernel": WEIGHT}, "b": {"kernel": WEIGHT}}
VELOCITIES = {f"{name}_velocity_0": WEIGHT * i for i, name in enumerate(NAMES.values(), 1)}
MASK = {"linear_0.w_0.asp_mask": np.float32([[1], [1], [0], [0]])}


def stepped(tx, pdopt, **options):
    state = io.set_optimizer_state(tx.init(PARAMS), pdopt, NAMES, **options)
    updates, _ = jax.jit(tx.update)(jax.tree.map(np.zeros_like, PARAMS), state, PARAMS)
    return [np.ravel(updates[name]["kernel"].tolist()).tolist() for name in "ab"]


def test_a_run_follows_paddle_s_next_steps_and_writes_paddle_s_keys(recorded):
    carry_on(recorded)
    ours, theirs = (io.load(recorded / f"{name}.pdopt") for name in ("back", "run"))
    assert ours.keys() == theirs.keys()
    for key in (key for key in theirs if key.endswith("mask")):
        np.testing.assert_array_equal(ours[key], theirs[key], strict=True)


def halving(step):
    return 0.5**step


@pytest.mark.parametrize(
    "tx",
    [
        optimizer.momentum(halving, 0.5),
        optax.sgd(halving, 0.5),
        optax.inject_hyperparams(optimizer.momentum)(halving, 0.5),
        optimizer.master_weights(optax.apply_if_finite(optimizer.momentum(halving, 0.5), 1)),
        optax.partition(
            dict.fromkeys("ab", optimizer.momentum(halving, 0.5)), {"a": "a", "b": "b"}
        ),
    ],
)
def test_velocities_and_schedules_carry_on_in_any_wrapper(tx):
    pdopt = VELOCITIES | {"LR_Scheduler": {"last_epoch": 2, "last_lr": 0.25}}
    np.testing.assert_array_equal(stepped(tx, pdopt), np.outer([1, 2], WEIGHT) / -8)
    np.testing.assert_array_equal(stepped(tx, pdopt, step=0), np.outer([1, 2], WEIGHT) / -2)


def test_paddle_s_masks_stay_and_what_it_left_dense_stays_dense():
    tx = asp.decorate(optimizer.momentum(0.0))
    another_model = {"linear_7.w_0.asp_mask": np.zeros(3)}
    assert stepped(tx, VELOCITIES | MASK | another_model) == [[0, 0, -3, -4], [0, 0, 0, 0]]


def test_a_run_that_paddle_had_not_pruned_is_pruned_here():
    tx = asp.decorate(optimizer.momentum(0.0))
    pdopt = VELOCITIES | {"linear_0.w_0.asp_mask": np.ones((4, 1))}
    assert stepped(tx, pdopt) == [[-1, -2, 0, 0]] * 2


class Model(nnx.Module):
    def __init__(self, dtype):
        self.fc = filled(lambda: nn.Linear(8, 4, dtype=dtype, rngs=nnx.Rngs(0)))


def test_master_weights_go_both_ways(samples):
    pdopt = io.load(samples / "momentum_master.pdopt")
    pdopt["master_weights"]["linear_0.b_0"] += 1e-3
    names = io.load(samples / "model_bf16.pdparams", keep_name_table=True)[TABLE]
    tx = optimizer.momentum(0.1, multi_precision=True)
    opt = nnx.Optimizer(Model(jnp.bfloat16), tx, wrt=nnx.Param)
    io.set_optimizer_state(opt, pdopt, names)
    master = opt.opt_state.master["fc"]["bias"][...]
    np.testing.assert_array_equal(master, pdopt["master_weights"]["linear_0.b_0"], strict=True)
    chex.assert_trees_all_equal(io.optimizer_state_dict(opt, names), pdopt)


def test_every_problem_is_reported_and_nothing_changes():
    opt = nnx.Optimizer(Model(jnp.float32), optimizer.momentum(0.1), wrt=nnx.Param)
    names = {"fc.weight": "w", "fc.bias": "b"}
    pdopt = {
        "b_velocity_0": np.ones(4),
        "other_velocity_0": np.ones(1),
        "w_moment1_0": np.ones((8, 4)),
        "w.asp_mask": np.zeros((8, 4)),
        "master_weights": {"b": np.ones(4)},
    }
    with pytest.raises(ValueError, match="unchanged") as error:
        io.set_optimizer_state(opt, pdopt, names, step=5)
    for part in ("velocity of fc.weight", "of other", "w_moment1_0", "mask of w", "weight of b"):
        assert part in str(error.value)
    assert not any(map(np.any, jax.tree.leaves(opt)))
    with pytest.raises(ValueError, match=r"fc.weight: shape \(2,\)"):
        io.set_optimizer_state(opt, pdopt | {"w_velocity_0": np.ones(2)}, names)

    io.set_optimizer_state(opt, pdopt, names, step=5, strict=False)
    assert (opt.step[...], opt.opt_state.velocity["fc"]["bias"][...].tolist()) == (5, [1] * 4)


def test_a_missing_table_or_another_optimizer_says_what_to_do():
    with pytest.raises(TypeError, match="keep_name_table=True"):
        io.set_optimizer_state(optax.sgd(1, 0.9).init(PARAMS), VELOCITIES, {"a.kernel": WEIGHT})
    with pytest.raises(ValueError, match="no momentum"):
        io.set_optimizer_state(optax.adam(1).init(PARAMS), VELOCITIES, NAMES)


def test_a_fractional_last_epoch_is_named():
    pdopt = VELOCITIES | {"LR_Scheduler": {"last_epoch": 2.5, "last_lr": 0.1}}
    with pytest.raises(ValueError, match=r"last_epoch in pdopt is 2\.5.*step="):
        stepped(optimizer.momentum(0.1), pdopt)


def test_a_saved_pair_opens_together_or_says_how_to_keep_the_table(tmp_path):
    model = filled(lambda: nn.Linear(4, 2, rngs=nnx.Rngs(0)))
    loaded = {TABLE: {"weight": "linear_0.w_0", "bias": "linear_0.b_0"}}
    trainer = nnx.Optimizer(model, optimizer.momentum(0.1), wrt=nnx.Param)
    pdopt = jax.tree.map(np.ones_like, io.optimizer_state_dict(trainer, loaded))

    def carry_on_from(weights):
        io.save(weights, tmp_path / "m.pdparams")
        table = io.load(tmp_path / "m.pdparams", keep_name_table=True)
        return io.set_optimizer_state(trainer, pdopt, table)

    with pytest.raises(ValueError, match=r"loaded \| io\.state_dict"):
        carry_on_from(io.state_dict(model))
    assert carry_on_from(loaded | io.state_dict(model)).velocity["bias"][...].tolist() == [1, 1]


def after(tx, steps, params=PARAMS):
    def step(_, state):
        return tx.update(params, state, params, value=1.0)[1]

    return jax.lax.fori_loop(0, steps, step, tx.init(params))


def test_a_scheduler_turns_epochs_into_steps_and_back():
    schedule = optimizer.lr.StepDecay(1.0, 1, 0.5, last_epoch=1, steps_per_epoch=10)
    fresh = optimizer.momentum(schedule).init(PARAMS)
    pdopt = VELOCITIES | {"LR_Scheduler": {"last_epoch": 5, "last_lr": 2**-5}}
    state = io.set_optimizer_state(fresh, pdopt, NAMES, scheduler=schedule)
    assert state.count == 30
    chex.assert_trees_all_close(io.optimizer_state_dict(state, NAMES, scheduler=schedule), pdopt)
    plain = io.optimizer_state_dict(state, NAMES, scheduler=halving)["LR_Scheduler"]
    assert plain == {"last_epoch": 30, "last_lr": 2**-30}
    with pytest.raises(ValueError, match="missing: LR_Scheduler"):
        io.set_optimizer_state(fresh, VELOCITIES, NAMES, scheduler=schedule)
    with pytest.raises(ValueError, match="from epoch 2"):
        io.set_optimizer_state(
            fresh, {"LR_Scheduler": {"last_epoch": 1}}, NAMES, scheduler=schedule
        )


def test_adam_with_masters_masks_and_a_new_plateau_goes_through_a_file(tmp_path):
    params = jax.tree.map(lambda x: x.astype(jnp.bfloat16), PARAMS)
    adam = optimizer.adam(optimizer.lr.ReduceOnPlateau(0.1, steps_per_epoch=9))
    tx = optimizer.master_weights(asp.decorate(adam))
    pdopt = io.optimizer_state_dict(after(tx, 2, params), NAMES)
    assert {"linear_0.w_0_fp32_master_0_beta1_pow_acc_0", "linear_1.w_0.asp_mask"} < pdopt.keys()
    assert pdopt["LR_Scheduler"]["best"] is None
    io.save(pdopt, tmp_path / "m.pdopt")
    state = io.set_optimizer_state(tx.init(params), io.load(tmp_path / "m.pdopt"), NAMES)
    np.testing.assert_equal(io.optimizer_state_dict(state, NAMES), pdopt)


def test_sgd_carries_its_masters_and_nothing_else():
    tx = optimizer.sgd(multi_precision=True)
    pdopt = io.optimizer_state_dict(tx.init({"a": {"kernel": WEIGHT.astype("f2")}}), NAMES)
    chex.assert_trees_all_equal(pdopt, {"master_weights": {"linear_0.w_0": WEIGHT}})
    with pytest.raises(ValueError, match=r"unexpected: linear_0\.w_0_velocity_0"):
        io.set_optimizer_state(tx.init(PARAMS), VELOCITIES, NAMES)


def test_adam_s_problems_say_what_to_do():
    pdopt = io.optimizer_state_dict(optimizer.adam(amsgrad=True).init(PARAMS), NAMES)
    pdopt["linear_1.w_0_beta2_pow_acc_0"] /= 2
    pdopt["linear_1.w_0_beta1_pow_acc_0"] *= np.nan
    fresh = optimizer.adam(optimizer.lr.ReduceOnPlateau(0.1)).init(PARAMS)
    with pytest.raises(ValueError, match="unchanged") as error:
        io.set_optimizer_state(fresh, pdopt, NAMES)
    for part in ("amsgrad=True", "optax.partition", "not finite", "ReduceOnPlateau's cooldown"):
        assert part in str(error.value)


def test_late_in_a_run_nadam_needs_the_step_and_radam_does_not():
    tx = optimizer.nadam()
    pdopt = io.optimizer_state_dict(after(tx, 3000), NAMES)
    with pytest.raises(ValueError, match="underflowed: pass step="):
        io.set_optimizer_state(tx.init(PARAMS), pdopt, NAMES)
    assert io.set_optimizer_state(tx.init(PARAMS), pdopt, NAMES, step=3000).steps == 3000

    tx = optimizer.radam(beta2=0.9)
    for state in (tx.init(PARAMS), after(tx, 3000)):
        back = io.set_optimizer_state(tx.init(PARAMS), io.optimizer_state_dict(state, NAMES), NAMES)
        chex.assert_trees_all_equal(*(jax.jit(tx.update)(PARAMS, s)[0] for s in (back, state)))
