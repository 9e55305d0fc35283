import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from hypothesis import example, given, settings
from hypothesis import strategies as st

from paddlejax import asp, io, nn
from paddlejax.optimizer import averaged_model, averaged_params, model_average, momentum
from tests.support import store
from tests.support.helpers import last, normal
from tests.support.models_and_runs import trajectory

PADDLE = store.load("paddle_transforms")["model_average"]


def scanned_averages(tx, values):
    def step(state, value):
        _, state = tx.update(None, state, value)
        return state, averaged_params(state, value)

    return jax.lax.scan(step, tx.init(last(values)), values)[1]


def running_averages(tx, values):
    return jax.device_get(jax.jit(scanned_averages, static_argnums=0)(tx, values))


@jax.jit
def injected_averages(rate, low, high, values):
    make = optax.inject_hyperparams(model_average)
    return scanned_averages(make(rate, min_average_window=low, max_average_window=high), values)


def windows(rate, low, high):
    return model_average(rate, min_average_window=low, max_average_window=high)


@pytest.mark.parametrize(
    "case", PADDLE["cases"], ids=lambda c: f"{c['rate']}-{c['min']}-{c['max']}"
)
def test_follows_paddle(case):
    means = running_averages(windows(case["rate"], case["min"], case["max"]), PADDLE["values"])
    np.testing.assert_allclose(means, case["means"], rtol=0, atol=1e-6)


@settings(max_examples=60)
@given(st.floats(0, 1.5), st.integers(0, 70), st.integers(1, 70), st.just(True))
@example(0.0, 0, 1, False)
@example(0.3, 5, 28, False)
@example(1.5, 32, 38, False)
def test_is_the_mean_of_the_last_two_windows(rate, low, extra, injected):
    values, expected, length, old = normal(200, 2), [], 0, 0
    for step in range(1, len(values) + 1):
        length += 1
        if length >= low and length >= min(low + extra, int(np.float32(step) * np.float32(rate))):
            old, length = length, 0
        expected.append(values[step - length - old : step].mean(0, np.float64))
    if injected:
        means = injected_averages(rate, low, low + extra, values)
    else:
        means = running_averages(windows(rate, low, low + extra), values)
    np.testing.assert_allclose(means, expected, rtol=0, atol=1e-6)


def test_stays_accurate_over_a_million_steps():
    steps = 10**6
    noise, drift = 1 + 0.1 * normal(steps), np.linspace(1, 3, steps)
    values = np.column_stack([noise, drift, *(np.full(steps, c) for c in (0.1, 1 / 3, 1234.567))])
    values = values.astype(np.float32)
    mean = running_averages(windows(1.0, 10**12, 10**12), values)[-1]
    np.testing.assert_allclose(mean, values.mean(0, np.float64), rtol=6e-7)


def test_averages_the_updated_parameters_and_passes_updates_on():
    tx = windows(1.0, 9, 9)
    updates = np.float32([[1], [1], [4]])
    path, state = trajectory(tx, np.zeros(1), updates)
    assert path.tolist() == [[1], [2], [6]]
    assert averaged_params(state, path[-1]) == 3


def test_before_the_first_step_the_average_is_the_parameters():
    params = {"kernel": normal(4, 4)}
    state = optax.chain(asp.sparsify(), model_average(0.1)).init(params)
    chex.assert_trees_all_equal(averaged_params(state, params), params)


def test_masked_and_integer_leaves_keep_their_latest_value():
    values = {"in": np.float32([1, 3]), "out": np.float32([1, 3]), "count": np.int32([1, 3])}
    means = running_averages(model_average(0.1, mask={"out": False}), values)
    assert last(means) == {"in": 2, "out": 3, "count": 3}


def test_bfloat16_is_summed_in_float32():
    values = np.tile(np.array([1, 2], jnp.bfloat16), 1000)
    mean = running_averages(model_average(0.1), values)[-1]
    assert (mean, mean.dtype) == (1.5, jnp.bfloat16)


def test_a_bad_value_leaves_with_its_window():
    means = running_averages(windows(0, 40, 40), np.float32([np.inf] + [2] * 79))
    assert (means[78], means[79]) == (np.inf, 2)


def test_a_window_that_began_before_pruning_is_sparse():
    tx = optax.chain(momentum(0.1), asp.sparsify(start_step=3), model_average(0.1))
    path, state = trajectory(tx, {"kernel": normal(8, 3)}, {"kernel": normal(5, 8, 3)})
    expected = path["kernel"].mean(0) * asp.get_masks(state)["kernel"]
    averaged = jax.jit(averaged_params)(state, last(path))["kernel"]
    np.testing.assert_allclose(averaged, expected, rtol=0, atol=1e-6)
    assert asp.calculate_density(averaged) == 0.5


def test_averaged_model_is_an_independent_copy_with_statistics_on_request():
    model = nn.Sequential(nn.BatchNorm2D(1, momentum=0.0))
    optimizer = nnx.Optimizer(
        model, optax.chain(momentum(1.0, 0.0), model_average(0.1)), wrt=nnx.Param
    )
    stats = model_average(0.1)
    stats_state = stats.init(nnx.state(model, nnx.BatchStat))

    @nnx.jit
    def step(model, optimizer, stats_state, x):
        optimizer.update(model, nnx.grad(lambda model: -model(x).mean())(model))
        return stats.update(None, stats_state, nnx.state(model, nnx.BatchStat))[1]

    for value in (1.0, 2.0, 6.0):
        stats_state = step(model, optimizer, stats_state, np.full((2, 1, 1, 1), value))

    copies = averaged_model(model, optimizer), averaged_model(model, optimizer, stats_state)
    assert io.state_dict(model)["0.bias"] == 3
    jax.tree.map(lambda array: array.delete(), nnx.state(model))
    found = [(state["0.bias"], state["0._mean"]) for state in map(io.state_dict, copies)]
    assert found == [(2, 6), (2, 3)]


def test_mistakes_are_named():
    params, tx = {"w": jnp.ones(2)}, model_average(0.1)
    with pytest.raises(ValueError, match=r"min_average_window \(10000\) exceeds"):
        model_average(0.1, max_average_window=5)
    with pytest.raises(ValueError, match="needs the parameters"):
        tx.update(params, tx.init(params))
    with pytest.raises(ValueError, match="holds no model_average"):
        averaged_params(momentum(0.1).init(params), params)
    with pytest.raises(ValueError, match=r"other parameters.* w \(2,\)"):
        averaged_params(tx.init(params), {"params": params})
    with pytest.raises(ValueError, match="More than one"):
        averaged_params(optax.chain(tx, tx).init(params), params)


@pytest.mark.parametrize("shape", [(), (2,), (3, 4)], ids=str)
def test_each_member_of_a_vmapped_state_gets_its_own_mean(shape):
    def run(window):
        tx = model_average(1.0, min_average_window=window, max_average_window=window)
        params = {"w": jnp.zeros(shape)}

        def step(state, value):
            return tx.update(None, state, {"w": jnp.full(shape, value)})[1], None

        return jax.lax.scan(step, tx.init(params), jnp.arange(7.0))[0], params

    found = jax.jit(lambda: averaged_params(*jax.vmap(run)(jnp.array([2, 5]))))()
    np.testing.assert_allclose(found["w"], [np.full(shape, 5), np.full(shape, 3)], rtol=1e-6)
