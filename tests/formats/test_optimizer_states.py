"""The states of the update rules, as their first release wrote them. Never write them again."""

import pickle
from pathlib import Path

import chex
import jax
import numpy as np
import optax
from flax import nnx, serialization

from paddlejax import optimizer

SAMPLE = Path(__file__).parent / "optimizer-rules-v1.msgpack"
RULES = {
    "sgd": optimizer.sgd(optimizer.lr.ReduceOnPlateau(0.1, patience=1, cooldown=2)),
    "adam": optimizer.adam(0.1, amsgrad=True),
    "adamax": optimizer.adamax(0.1),
    "adagrad": optimizer.adagrad(0.1),
    "adadelta": optimizer.adadelta(10.0),
    "rmsprop": optimizer.rmsprop(0.1, momentum=0.5, centered=True),
    "nadam": optimizer.nadam(0.1),
    "radam": optimizer.radam(0.1),
    "wrappers": optax.chain(
        optimizer.ClipGradByNorm(1.0),
        optimizer.lookahead(optimizer.adamw(0.1), k=3),
        optimizer.ema(0.5, debias=True),
    ),
}
ATTRIBUTES = {
    "learning_rate": 0.5,
    "regularizer": optimizer.L1Decay(0.25),
    "need_clip": False,
    "do_model_average": False,
    "paddle_name": "fc_offset",
}


def start():
    value = np.float32([1, -2])
    runs = {name: {"w": value} for name in RULES}
    runs["wrappers"] |= {
        "b": nnx.Param(value, **ATTRIBUTES),
        "c": nnx.Param(value, trainable=False),
    }
    return nnx.as_pure({name: (params, RULES[name].init(params)) for name, params in runs.items()})


@jax.jit
def trained(steps, runs):
    def step(name, params, state):
        updates, state = RULES[name].update(params, state, params, value=1.0)
        return optax.apply_updates(params, updates), state

    return jax.lax.fori_loop(0, steps, lambda _, runs: {k: step(k, *runs[k]) for k in runs}, runs)


def test_each_state_of_version_1_carries_on():
    """The sample holds 7 steps."""
    stored = serialization.from_bytes(start(), SAMPLE.read_bytes())
    chex.assert_trees_all_close(trained(3, stored), trained(10, start()), rtol=1e-4)


def test_a_pickled_momentum_state_still_finds_its_class():
    stored = b"cpaddlejax.optimizer._momentum\nMomentumState\n(I3\nF0.5\ntR."
    assert repr(pickle.loads(stored)) == "MomentumState(count=3, velocity=0.5)"
