"""Our side of `optimizer_cases.py`."""

import functools

import jax
import numpy as np
import optax
from flax import nnx

from paddlejax import optimizer
from paddlejax._core.paths import leaves_by_path
from tests.support import optimizer_cases as cases
from tests.support import store

PADDLE = store.load("paddle_optimizers")
CASES = cases.optimizers(optimizer)


def variables(case, values=cases.START):
    attributes = cases.attributes(optimizer) if case.endswith("attributes") else {}
    if case.endswith("spared"):
        attributes = {key: {"paddle_name": name} for key, name in cases.NAMES.items()}
    return {key: nnx.Param(value, **attributes.get(key, {})) for key, value in values.items()}


@functools.cache
def made(case):
    kind, options = CASES[case]
    return getattr(optimizer, kind.lower())(**options)


def scheduler(case):
    rate = CASES[case][1].get("learning_rate")
    return None if isinstance(rate, float) else rate


def first_state(tx, case):
    """As `nnx.Optimizer` has it: `init` sees the Variables, and `update` bare arrays."""
    return nnx.as_pure(tx.init(variables(case)))


@functools.partial(jax.jit, static_argnums=0)
def step(tx, params, state, grads, value):
    updates, state = tx.update(grads, state, params, value=value)
    return optax.apply_updates(params, updates), state


def train(tx, params, state, first=0, last=cases.STEPS):
    """The parameters after each step, and the last state."""
    path = []
    for i in range(first, last):
        grads = {key: grad[i] for key, grad in cases.GRADS.items()}
        params, state = step(tx, params, state, grads, np.float32(cases.METRICS[i]))
        path.append(leaves_by_path(params))
    return {key: np.stack([values[key] for values in path]) for key in params}, state
