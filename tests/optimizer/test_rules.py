"""What every update rule guarantees, and the arithmetic that Paddle cannot vouch for."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlejax import asp, optimizer
from tests.optimizer.small_run import GRADS, START, every_rule, steps
from tests.support import helpers
from tests.support.helpers import last, normal, run_python
from tests.support.models_and_runs import trajectory


def composed(rule):
    average = optimizer.model_average(0.0, min_average_window=3, max_average_window=3)
    return optimizer.master_weights(optax.chain(rule, asp.sparsify(), average))


def test_each_composes_keeps_its_types_and_can_be_donated():
    rules = every_rule()
    tx = composed(optax.partition(rules, {name: name for name in rules}))
    params = {name: jax.tree.map(lambda x: jnp.array(x, jnp.bfloat16), START) for name in rules}
    given, carry = params["adam"]["kernel"], (params, tx.init(params))
    types = jax.tree.map(jax.typeof, carry)

    @jax.jit(donate_argnums=0)
    def step(carry, grads):
        updates, state = tx.update(dict.fromkeys(rules, grads), carry[1], carry[0], value=1.0)
        return optax.apply_updates(carry[0], updates), state

    for grads in steps():
        carry = step(carry, grads)
    assert given.is_deleted()
    assert jax.tree.map(jax.typeof, carry) == types
    assert {x.dtype.name for x in jax.tree.leaves(carry[1])} == {"float32", "int32", "bool"}
    for tree in jax.device_get([carry[0], jax.jit(optimizer.averaged_params)(carry[1], carry[0])]):
        for name, layer in tree.items():
            assert np.mean(layer["kernel"] != 0) == 0.5, name
            assert 0 < abs(layer["bias"] - START["bias"].astype(jnp.bfloat16)).max() < 9, name


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float32, jnp.float64, jnp.complex64])
def test_updates_are_as_wide_as_their_parameters_and_states_at_least_float32(dtype, x64):
    with jax.enable_x64(x64):
        params = {"w": jax.ShapeDtypeStruct((3,), jax.dtypes.canonicalize_dtype(dtype))}
        params["v"] = jax.ShapeDtypeStruct((3,), jnp.float32)
        for name, tx in (every_rule() | {"ema": optimizer.ema(0.9)}).items():
            state = jax.eval_shape(tx.init, params)
            after = jax.eval_shape(tx.update, params, state, params, value=1.0)
            assert after == (params, state), name
            assert all(x.dtype.itemsize >= 4 for x in jax.tree.leaves(state)), name


def test_slots_are_sharded_like_their_parameter():
    output = run_python(
        """
        import chex, jax, optax
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
        from paddlejax import optimizer
        from tests.optimizer.small_run import START, every_rule

        jax.config.update("jax_disable_most_optimizations", True)
        tx = optax.chain(*every_rule().values(), optimizer.ema(0.5))

        def stepped(param):
            first = jax.jit(tx.init)(param)
            update, state = jax.jit(tx.update)(param, first, param, value=1.0)
            slots = [x for x in jax.tree.leaves((update, first, state)) if x.ndim]
            assert all(x.sharding.is_equivalent_to(param.sharding, 2) for x in slots)
            return jax.device_get(slots)

        alone = stepped(jax.device_put(START["kernel"]))
        for kind in (AxisType.Auto, AxisType.Explicit):
            layout = NamedSharding(jax.make_mesh((4,), ("x",), axis_types=(kind,)), P("x"))
            sharded = stepped(jax.device_put(START["kernel"], layout))
            chex.assert_trees_all_close(sharded, alone, rtol=1e-5)
            print("same")
        """,
        devices=4,
    )
    assert output.split() == ["same"] * 2


def test_every_number_can_be_injected_and_gives_the_same():
    def outcomes(wrap):
        rules = {
            "adamw": wrap(optimizer.adamw)(optimizer.lr.StepDecay(0.1, 2), 0.5, weight_decay=0.5),
            "adagrad": wrap(optimizer.adagrad)(0.1, initial_accumulator_value=0.5),
            "rmsprop": wrap(optimizer.rmsprop)(0.1, grad_clip=optimizer.ClipGradByNorm(1.0)),
            "lamb": wrap(optimizer.lamb)(0.1, 0.0),
            "adadelta": wrap(optimizer.adadelta)(0.1, weight_decay=optimizer.L1Decay(0.5)),
            "nadam": wrap(optimizer.nadam)(0.1),
            "radam": wrap(optimizer.radam)(0.1),
            "lookahead": wrap(optimizer.lookahead)(optimizer.sgd(0.1), 0.25, 2),
        }
        start, grads = (dict.fromkeys(rules, tree["bias"]) for tree in (START, GRADS))
        return trajectory(optax.partition(rules, {name: name for name in rules}), start, grads)[0]

    plain = outcomes(lambda make: make)
    chex.assert_trees_all_close(outcomes(optax.inject_hyperparams), plain, rtol=0, atol=1e-6)


def test_hyperparameters_can_be_mapped_and_differentiated():
    def loss(numbers):
        rate, beta, decay, limit = numbers
        clip = optimizer.ClipGradByGlobalNorm(limit)
        tx = optax.chain(
            optimizer.lamb(rate, decay, beta, grad_clip=clip), optimizer.radam(rate, beta2=beta)
        )
        start, grads = (tree["bias"].astype(np.float64) for tree in (START, GRADS))
        return jnp.sum(last(helpers.trajectory(tx, start, grads)[0]) ** 2)

    with jax.enable_x64():
        point, nudges = np.array([0.5, 0.9, 0.2, 1.5]), 1e-6 * np.eye(4)
        above, below = jax.jit(jax.vmap(loss))(point + np.vstack([nudges, -nudges])).reshape(2, 4)
        np.testing.assert_allclose(jax.jit(jax.grad(loss))(point), (above - below) / 2e-6, 1e-5)


def test_rates_and_decays_by_glob_by_name_and_by_shape_agree():
    def final(make, **options):
        return last(helpers.trajectory(make(0.1, **options), START, GRADS)[0])

    @jax.jit
    def finals():
        by_glob = final(optimizer.adamw, decay_mask={"bias": False}, lr_scale={"kernel": 0.5})
        by_call = final(
            optimizer.adamw,
            apply_decay_param_fun=lambda name: name != "bias",
            lr_ratio=lambda parameter: 1 / parameter.ndim,
        )
        return by_glob, by_call

    bias, kernel = optax.adam(0.1), optax.adamw(0.05, weight_decay=0.01)
    tx = optax.partition({"bias": bias, "kernel": kernel}, {name: name for name in START})
    for found in finals():
        chex.assert_trees_all_close(found, last(trajectory(tx, START, GRADS)[0]), rtol=0, atol=1e-5)


@jax.jit
def late_updates(beta2, grads):
    def updates(tx):
        return jax.lax.scan(lambda state, g: tx.update(g, state)[::-1], tx.init(0.0), grads)[1]

    return updates(optimizer.radam(1.0, beta2=beta2)), updates(optimizer.nadam(1.0, beta2=beta2))


@given(st.sampled_from([0.0, 0.5, 0.7, 0.9, 0.99, 0.999, 0.9999]), st.integers(0, 2))
def test_radam_and_nadam_follow_their_papers_over_a_long_run(beta2, seed):
    """Paddle's NAdam does not, once 0.96**t underflows."""
    grads, beta1, beta2 = 2 + normal(3000, seed=seed) / 4, 0.9, float(np.float32(beta2))
    m = v = 0.0
    product, top, expected = 1.0, 2 / (1 - beta2) - 1, []
    for t, g in enumerate(grads.tolist(), 1):
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
        root, rho = (v / (1 - beta2**t)) ** 0.5, top - 2 * t * beta2**t / (1 - beta2**t)
        r = (
            ((rho - 4) * (rho - 2) * top / ((top - 4) * (top - 2) * rho)) ** 0.5
            if rho > 5
            else root
        )
        mu, ahead = (beta1 * (1 - 0.96 ** (0.004 * i) / 2) for i in (t, t + 1))
        product *= mu
        nesterov = ahead * m / (1 - product * ahead) + (1 - mu) * g / (1 - product)
        expected.append((-r * m / (1 - beta1**t) / root, -nesterov / root))
    # The running power of beta2 is rounded at each step, and 1 less that power divides.
    rounding = 1e-5 + 3e-8 / (1 - beta2)
    np.testing.assert_allclose(np.transpose(late_updates(beta2, grads)), expected, rounding)


def test_centered_rmsprop_stays_finite_on_a_steady_gradient():
    grads = np.tile(100 + normal(64), (200, 1))
    path, _ = trajectory(optimizer.rmsprop(0.1, 0.9, centered=True), grads[0], grads)
    assert np.isfinite(path).all()


def test_sgd_needs_parameters_only_for_decay_and_adamw_always():
    grads = {"w": 2.0, "count": np.zeros((), jax.dtypes.float0), "none": None}
    tx = optimizer.sgd(0.5)
    assert tx.update(grads, tx.init({"w": 0.0}))[0] == {"w": -1, "count": 0, "none": None}
    for tx in (optimizer.sgd(weight_decay=optimizer.L1Decay(0.1)), optimizer.adamw()):
        with pytest.raises(ValueError, match="needs the parameters"):
            tx.update(1.0, tx.init(1.0))


def test_tree_map_params_reaches_the_moments_alone():
    tx = optimizer.adam()
    mapped = optax.tree_map_params(tx, lambda _: "slot", tx.init(START))
    assert [x for x in jax.tree.leaves(mapped) if isinstance(x, str)] == ["slot"] * 4


def injected(**options):
    return optax.inject_hyperparams(optimizer.adamw)(**options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optimizer.adam(beta1=1.0), "beta1 must be below 1"),
        (lambda: optimizer.adam(epsilon=-1.0), "epsilon"),
        (lambda: optimizer.adam(lazy_mode=True), "dense"),
        (lambda: optimizer.adam(parameters=[]), "parameters"),
        (lambda: optimizer.adam(grad_clip=optax.clip(1.0)), "Chain optax's clips"),
        (lambda: optimizer.adamw(weight_decay=optimizer.L2Decay(0.1)), "decoupled"),
        (lambda: optimizer.adamw(lr_ratio=lambda parameter: -1), "lr_ratio for w"),
        (lambda: optimizer.lamb(exclude_from_weight_decay_fn=["w"]), "must be a function"),
        (lambda: optimizer.rmsprop(0.1, rho=2), "rho"),
        (lambda: optimizer.sgd(lr_scale={"typo": 2}), "'typo' matches no leaf"),
        (lambda: optimizer.lookahead(optimizer.sgd(), k=2.5), "whole number"),
        (lambda: optimizer.lookahead(optimizer.sgd(), 2), "alpha"),
        (lambda: optimizer.ema(1.0), "decay must be below 1"),
        (lambda: optimizer.ClipGradByValue(1, 2), "exceeds"),
        (lambda: optimizer.ClipGradByGlobalNorm(0), "erase"),
        (lambda: injected(lr_ratio=lambda _: 1.0), r"static_args=\('lr_ratio',\)"),
        (lambda: injected(), "beta2 arrived rounded"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*arrived rounded")
def test_bad_options_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make().init({"w": jnp.ones((), jnp.bfloat16)})


def test_the_state_of_other_options_or_another_rule_is_refused():
    state = optimizer.adam().init(1.0)
    with pytest.raises(ValueError, match="moment2_max"):
        optimizer.adam(amsgrad=True).update(1.0, state)
    with pytest.raises(TypeError, match="Expected a RAdamState"):
        optimizer.radam().update(1.0, state)
