"""Each optimizer over a whole trajectory, and through a `.pdopt` in each direction."""

import numpy as np
import pytest

from paddlejax import io, optimizer
from tests.support.optimizer_cases import NAMES, SAVED_AT, START, assert_follows
from tests.support.optimizer_runs import (
    CASES,
    PADDLE,
    first_state,
    made,
    scheduler,
    train,
)


@pytest.mark.parametrize("case", CASES)
def test_follows_paddle_from_the_start_and_from_its_pdopt_and_writes_the_same(case):
    tx, recorded, schedule = made(case), PADDLE["optimizers"][case], scheduler(case)
    fresh = first_state(tx, case)
    assert_follows(train(tx, START, fresh)[0], recorded["path"])

    loaded = io.set_optimizer_state(fresh, recorded["pdopt"], NAMES, scheduler=schedule)
    params = {key: path[SAVED_AT - 1] for key, path in recorded["path"].items()}
    assert_follows(train(tx, params, loaded, SAVED_AT)[0], recorded["path"])

    _, state = train(tx, START, fresh, 0, SAVED_AT)
    written = io.optimizer_state_dict(state, NAMES, scheduler=schedule)
    assert written.keys() == recorded["pdopt"].keys()
    for key, theirs in recorded["pdopt"].items():
        if key == "LR_Scheduler":
            assert flat(written[key]) == pytest.approx(flat(theirs), rel=1e-7)
        elif key.endswith("_momentum_0") and "momentum" not in CASES[case][1]:
            assert written[key].shape == theirs.shape  # Paddle multiplies it by 0.
        else:
            assert (written[key].shape, written[key].dtype) == (theirs.shape, np.float32)
            np.testing.assert_allclose(written[key], theirs, 1e-5, 1e-6 * abs(theirs).max())


def flat(state):
    inner = state.get("LinearWarmup_LR", {})
    outer = {key: value for key, value in state.items() if value is not inner}
    return outer | {f"inner {key}": value for key, value in inner.items()}


@pytest.mark.parametrize("recorded", PADDLE["lookahead"], ids=lambda run: f"k={run['k']}")
def test_lookahead_follows_paddle_and_carries_on_from_its_own_pdopt(recorded):
    case = "momentum attributes"
    tx = optimizer.lookahead(made(case), recorded["alpha"], recorded["k"])
    fresh = first_state(tx, case)
    assert_follows(train(tx, START, fresh)[0], recorded["path"])

    path, state = train(tx, START, fresh, 0, SAVED_AT)
    pdopt = io.optimizer_state_dict(state, NAMES, scheduler=scheduler(case))
    assert "norm_scale_slow_0" in pdopt
    params, loaded = (
        {k: v[-1] for k, v in path.items()},
        io.set_optimizer_state(fresh, pdopt, NAMES),
    )
    assert_follows(train(tx, params, loaded, SAVED_AT)[0], recorded["path"])
