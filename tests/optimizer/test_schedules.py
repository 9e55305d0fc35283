import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlejax import optimizer
from paddlejax.optimizer import lr
from tests.support import optimizer_cases as cases
from tests.support.optimizer_runs import PADDLE

SCHEDULES, EPOCHS = cases.schedules(lr), np.arange(cases.EPOCHS, dtype=np.int32)


@pytest.fixture(scope="module")
def rates():
    return jax.device_get(jax.jit(lambda t: {k: s(t) for k, s in SCHEDULES.items()})(EPOCHS))


@pytest.mark.parametrize("name", SCHEDULES)
def test_follows_paddle(name, rates):
    assert rates[name].dtype == np.float32
    np.testing.assert_allclose(rates[name], PADDLE["schedules"][name]["rates"], 2e-6, 1e-15)


def test_every_class_is_among_the_cases():
    covered = {type(s).__name__ for s in (*SCHEDULES.values(), *cases.plateaus(lr).values())}
    assert set(lr.__all__) - covered == {"LRScheduler", "PlateauState"}


@pytest.mark.parametrize("name", ["warm cosine", "warm steps", "warm resumed", "piecewise"])
def test_the_saved_state_is_paddle_s_to_float64(name):
    ours, theirs = SCHEDULES[name].state_dict(17), PADDLE["schedules"][name]["state"]
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    assert jax.tree.leaves(ours) == pytest.approx(jax.tree.leaves(theirs), rel=1e-14)


def over_steps(*schedules, steps=EPOCHS):
    return jax.device_get(jax.jit(lambda t: [schedule(t) for schedule in schedules])(steps))


def test_a_warm_up_and_its_schedule_may_each_count_in_steps_or_in_epochs():
    def warm(outer, inner):
        decay = lr.ExponentialDecay(1.0, 0.5, steps_per_epoch=inner)
        return lr.LinearWarmup(decay, 2, 0.0, 0.5, steps_per_epoch=outer)

    of_optax = lr.LinearWarmup(optax.linear_schedule(1.0, 0.0, 4), 2, 0.0, 0.5)
    found = over_steps(warm(2, 1), warm(2, 2), warm(1, 3), of_optax, steps=EPOCHS[:8])
    by_epoch = [0, 0, 0.25, 0.25, 1, 1, 0.5, 0.5]
    by_step = [[0, 0.25, 1, 1, 1, 0.5, 0.5, 0.5], [0, 0.25, 1, 0.75, 0.5, 0.25, 0, 0]]
    np.testing.assert_allclose(found, [by_epoch, by_epoch, *by_step], 1e-6)


def test_where_paddle_goes_wrong(rates):
    resumed, restarts, cycle = over_steps(
        lr.CosineAnnealingDecay(0.5, 17, last_epoch=9),
        lr.LinearWarmup(lr.CosineAnnealingWarmRestarts(0.5, 1, 3), 1, 0, 1, 121),
        lr.OneCycleLR(0.5, 10, anneal_strategy="linear"),
    )
    np.testing.assert_allclose(resumed[:-10], rates["cosine"][10:], 1e-6)
    assert restarts[0] == 0.5  # 1 + 3 + 9 + 27 + 81 epochs have passed.
    assert set(cycle[9:]) == {np.float32(1e-4)}


def test_late_rates_keep_their_digits():
    end = 1_000_000
    boundaries = list(range(1, end, 10))
    found = over_steps(
        lr.ExponentialDecay(1.0, 0.99999),
        lr.CosineAnnealingDecay(1.0, end),
        lr.PolynomialDecay(1.0, end, 0.0),
        lr.PiecewiseDecay(boundaries, [0, *boundaries]),
        lr.CosineAnnealingWarmRestarts(1.0, end // 10, 9),
        steps=np.uint32(end - 1),
    )
    cosines = [math.sin(math.pi / 2 / length) ** 2 for length in (end, 0.9 * end)]
    expected = [0.99999 ** (end - 1), cosines[0], 1 / end, end - 9, cosines[1]]
    np.testing.assert_allclose(found, expected, 2e-6)


def test_rates_can_be_mapped_and_differentiated():
    def rate(first, gamma):
        return lr.LinearWarmup(lr.StepDecay(first, 2, gamma), 3, 0.0, first)(7)

    slopes = jax.jit(jax.vmap(jax.grad(rate, (0, 1))))(np.float32([1, 3]), np.float32([0.5, 0.25]))
    np.testing.assert_allclose(slopes, [[0.25, 0.0625], [1, 1.5]], 1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lr.StepDecay(-1.0, 3), "learning_rate"),
        (lambda: lr.StepDecay(1.0, 2.5), "step_size"),
        (lambda: lr.StepDecay(1.0, 3, 1.5), "gamma"),
        (lambda: lr.StepDecay(1.0, 3, verbose=True), "verbose"),
        (lambda: lr.StepDecay(1.0, 3, steps_per_epoch=0), "steps_per_epoch"),
        (lambda: lr.MultiStepDecay(1.0, [5, 5]), "must rise"),
        (lambda: lr.MultiStepDecay(1.0, 5), "list of numbers"),
        (lambda: lr.PiecewiseDecay([1, 2], [1.0, 0.5]), "need 3 values"),
        (lambda: lr.PolynomialDecay(1.0, 5, power=0), "power"),
        (lambda: lr.OneCycleLR(1.0, 9, phase_pct=0.6, three_phase=True), "phase_pct"),
        (lambda: lr.CyclicLR(0.1, 1.0, 3, mode="square"), "mode"),
        (lambda: lr.LambdaDecay(1.0, 0.5), "lr_lambda"),
        (lambda: jax.jit(lr.LambdaDecay(1.0, lambda e: 1 if e < 3 else 0))(0), r"jnp\.where"),
        (lambda: lr.LinearWarmup(lr.ReduceOnPlateau(1.0), 3, 0, 1), "ReduceOnPlateau"),
        (lambda: lr.ReduceOnPlateau(1.0, "best"), "mode"),
        (lambda: judged(optimizer.sgd(lr.ReduceOnPlateau(1.0)), np.ones((1, 2))), "one number"),
        (
            lambda: (tx := optimizer.sgd(lr.ReduceOnPlateau(1.0))).update(1.0, tx.init(1.0)),
            "value=",
        ),
    ],
)
def test_bad_options_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def judged(tx, values):
    """The rate of each step."""

    def step(state, value):
        update, state = tx.update(-1.0, state, value=value)
        return state, update

    return jax.lax.scan(step, tx.init(0.0), jnp.asarray(values, float))[1]


def test_on_a_plateau_the_rate_follows_paddle_s_as_a_rate_and_in_a_chain():
    plateaus = cases.plateaus(lr)
    txs = {name: optimizer.sgd(plateau) for name, plateau in plateaus.items()}
    txs["max"] = optax.chain(optax.sgd(1.0), plateaus["max"])
    found = jax.jit(lambda values: {k: judged(tx, values) for k, tx in txs.items()})(cases.METRICS)
    for name, recorded in PADDLE["plateaus"].items():
        assert len(set(recorded["rates"])) > 1
        np.testing.assert_allclose(found[name], recorded["rates"], 1e-6, err_msg=name)


@jax.jit
def halvings(values):
    def rates(values, **options):
        plateau = lr.ReduceOnPlateau(1.0, factor=0.5, patience=0, threshold=0.1, **options)
        return judged(optimizer.sgd(plateau), values)

    spread = jnp.stack([-values, values * 9, values], 1).ravel()
    return rates(values), rates(-values, mode="max"), rates(spread, steps_per_epoch=3)


@given(st.lists(st.sampled_from([-4, -2.1, -2, 0, 2, 2.1, 4, math.nan]), min_size=6, max_size=6))
def test_a_plateau_of_either_sign_is_one_and_nan_is_never_the_best(values):
    best, expected = None, [1.0]
    for value in values[:-1]:
        is_better = not math.isnan(value) and (best is None or value < best - 0.1 * abs(best))
        best = value if is_better else best
        expected.append(expected[-1] / (1 if is_better else 2))
    lowering, raising, by_epoch = halvings(np.float32(values))
    assert lowering.tolist() == raising.tolist() == expected
    np.testing.assert_array_equal(by_epoch, np.repeat(expected, 3))


def test_with_no_new_value_a_plateau_waits():
    plateau = lr.ReduceOnPlateau(0.5, patience=0)
    state = plateau.init(None)
    assert plateau.update(2.0, state, value=None) == (1.0, state)
