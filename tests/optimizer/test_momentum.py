import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlejax.optimizer import momentum
from tests.support import helpers, store
from tests.support.helpers import normal
from tests.support.models_and_runs import trajectory

PADDLE, TORCH = store.load("paddle_transforms")["momentum"], store.load("torch_sgd")
OURS = {
    "plain": momentum(0.1),
    "nesterov": momentum(0.1, use_nesterov=True),
    "l2": momentum(0.1, weight_decay=0.05),
    "l1": momentum(0.1, l1_decay=0.05),
    "nesterov_l2": momentum(0.1, use_nesterov=True, weight_decay=0.05),
    "bias_without_decay": momentum(0.1, weight_decay=0.05, decay_mask={"b": False}),
    "bias_rate": momentum(0.1, weight_decay=0.05, lr_scale=lambda _, p: 1 if p.ndim > 1 else 0.25),
    "schedule": momentum(optax.exponential_decay(0.1, 3, 0.5, staircase=True)),
    "clip": optax.chain(optax.clip_by_global_norm(1.0), momentum(0.1, weight_decay=0.05)),
}


@pytest.mark.parametrize("name", PADDLE["paths"])
def test_follows_paddle(name):
    path, _ = trajectory(OURS[name], PADDLE["start"], PADDLE["grads"])
    chex.assert_trees_all_close(path, PADDLE["paths"][name], rtol=0, atol=1e-6)


@pytest.mark.parametrize("case", TORCH["cases"], ids=lambda case: str(case["options"]))
def test_dampening_follows_torch(case):
    path, _ = trajectory(momentum(0.1, **case["options"]), TORCH["start"], TORCH["grads"])
    np.testing.assert_allclose(path, case["path"], rtol=0, atol=1e-6)


share = st.sampled_from([0.0, 0.03, 0.5, 0.9])


@given(share, share, share, share, st.sampled_from([1.0, 0.25]), st.booleans(), st.booleans())
def test_follows_the_float64_recurrence(mu, l1, l2, dampening, rescale, nesterov, injected):
    dampening = 0.0 if nesterov else dampening
    start, grads = normal(5).astype(np.float64), normal(6, 5, seed=1).astype(np.float64)
    p, v, expected = start, 0, []
    for step, g in enumerate(grads):
        g = (g + l1 * np.sign(p)) * rescale + l2 * p
        v = mu * v + (1 - dampening if step and mu else 1) * g
        p = p - 0.1 * (g + mu * v if nesterov else v)
        expected.append(p)
    with jax.enable_x64():
        make = optax.inject_hyperparams(momentum) if injected else momentum
        tx = make(
            0.1,
            mu,
            use_nesterov=nesterov,
            weight_decay=l2,
            l1_decay=l1,
            rescale_grad=rescale,
            dampening=dampening,
        )
        np.testing.assert_allclose(trajectory(tx, start, grads)[0], expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("grad_dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("wrap", [lambda tx: tx, lambda tx: optax.apply_if_finite(tx, 1)])
def test_bfloat16_parameters_keep_a_float32_velocity(grad_dtype, wrap):
    params = np.array([1, 2], jnp.bfloat16)
    path, state = trajectory(wrap(momentum(0.125, 0.5)), params, np.ones((4, 2), grad_dtype))
    assert path[-1].tolist() == [0.234375, 1.234375]
    assert optax.tree.get(state, "velocity").dtype == jnp.float32


def test_narrow_gradients_do_not_round_a_wide_parameter_s_update():
    tx, param = momentum(1e-3, rescale_grad=2**-15), jnp.zeros(())
    assert tx.update(jnp.float16(0.5), tx.init(param), param)[0] == np.float32(-1e-3 * 2**-16)


def test_a_traced_option_out_of_range_gives_nan():
    assert jnp.isnan(
        jax.jit(lambda rate: helpers.trajectory(momentum(rate), jnp.zeros(()), jnp.ones(1))[0])(
            -1.0
        )
    )


def test_a_leaf_without_a_gradient_rests_and_an_integer_one_stays():
    params = {"a": jnp.ones(2), "b": jnp.ones(2), "count": jnp.int32(3)}
    grads = jax.grad(lambda p: p["a"].sum() + p["b"].sum(), allow_int=True)(params)
    tx = momentum(1.0, weight_decay=0.5)
    updates, state = tx.update({**grads, "b": None}, tx.init(params), params)
    assert updates["b"] is None
    assert (updates["count"].dtype, updates["count"]) == (jnp.int32, 0)
    assert [state.velocity[name].tolist() for name in "ab"] == [[1.5, 1.5], [0, 0]]


def test_parameters_are_needed_only_for_decay():
    def update(tx):
        return jax.jit(tx.update)(1.0, tx.init(jnp.ones(())))[0]

    injected = optax.inject_hyperparams(momentum, hyperparam_dtype=jnp.float32)
    assert update(momentum(0.5)) == update(injected(0.5)) == -0.5
    assert jnp.isnan(update(injected(0.5, weight_decay=0.1)))
    with pytest.raises(ValueError, match="needs the parameters"):
        update(momentum(0.5, weight_decay=0.1))


def test_a_mask_that_inject_hyperparams_called_is_refused():
    params, options = {"w": jnp.ones(())}, {"weight_decay": 1.0, "decay_mask": lambda *_: False}
    with pytest.raises(TypeError, match=r"static_args=\('decay_mask',\)"):
        optax.inject_hyperparams(momentum)(0.5, **options).init(params)
    tx = optax.inject_hyperparams(momentum, static_args="decay_mask")(0.5, **options)
    assert tx.update(params, tx.init(params), params)[0]["w"] == -0.5


def test_a_momentum_that_inject_hyperparams_rounded_is_reported():
    params = jnp.ones((), jnp.bfloat16)
    with pytest.raises(ValueError, match="hyperparam_dtype"):
        optax.inject_hyperparams(momentum)(0.1, 0.999).init(params)
    with pytest.warns(UserWarning, match="hyperparam_dtype"):
        optax.inject_hyperparams(momentum)(0.1, 0.9).init(params)
    tx = optax.inject_hyperparams(momentum, hyperparam_dtype=jnp.float32)(0.1, 0.999)
    _, state = trajectory(tx, params, np.ones(2, jnp.bfloat16))
    assert state.inner_state.velocity == pytest.approx(1.999, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": -1}, "learning_rate"),
        ({"learning_rate": "0.1"}, "learning_rate"),
        ({"momentum": float("nan")}, "momentum"),
        ({"weight_decay": [1, 2]}, "weight_decay"),
        ({"dampening": 0.5, "use_nesterov": True}, "dampening=0"),
        ({"decay_mask": {"a": {"w": False}}}, "flat dict"),
        ({"lr_scale": {"typo": 2}}, "'typo' matches no leaf"),
        ({"lr_scale": lambda path, leaf: None}, "lr_scale for w"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        momentum(**{"learning_rate": 0.1, **options}).init({"w": jnp.ones(2)})


def test_gradients_of_another_shape_are_refused():
    tx = momentum(0.1)
    with pytest.raises(ValueError, match=r"w of shape \(1,\)"):
        tx.update({"w": jnp.ones(1)}, tx.init({"w": jnp.ones(2)}))
