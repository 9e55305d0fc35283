"""Files that released versions wrote. They must always open, so never write them again."""

import json
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import safetensors.numpy
from flax import nnx, serialization

from paddlejax import asp, io, nn, optimizer
from paddlejax.training.predict import predict
from paddlejax.training.runtime.errors import UserError

HERE = Path(__file__).parent


def test_model_version_1_scores_what_its_metrics_say():
    metrics = json.loads((HERE / "metrics-v1.json").read_text())
    predictions = predict(HERE / "model-v1.safetensors", None, layout=None)
    assert predictions.accuracy == metrics["accuracy"]["averaged"] > 0.9


@pytest.mark.parametrize(
    ("metadata", "message"),
    [({"paddlejax": '{"format_version": 2}'}, "Upgrade paddlejax"), (None, "not written by")],
)
def test_a_later_or_foreign_model_file_says_so(tmp_path, metadata, message):
    safetensors.numpy.save_file({"w": np.ones(1)}, tmp_path / "model.safetensors", metadata)
    with pytest.raises(UserError, match=message):
        predict(tmp_path, None, layout=None)


def test_packed_version_1_holds_the_matrix_that_it_was_made_of():
    """Column `n` has each run's `n`th pair of places, and a nonzero is its row's number, from 1."""
    pairs = np.array([pair for pair in np.ndindex(2, 2, 2, 2) if sum(pair) == 2]).T
    weight = np.tile(pairs, (4, 1))[:13] * np.arange(1, 14)[:, None]
    state = safetensors.numpy.load_file(HERE / "packed-v1.safetensors")
    model = nn.pack_sparse(nn.Linear(13, 6, rngs=nnx.Rngs(0)), like=state)
    io.set_state_dict(model, state)
    np.testing.assert_array_equal(model.weight, weight)
    np.testing.assert_array_equal(model(np.eye(13, dtype="f4")), weight + 0.5)


TX = optimizer.master_weights(
    optax.chain(
        optimizer.momentum(2.0**-6, 0.5),
        asp.sparsify(start_step=3),
        optimizer.model_average(0.0, min_average_window=50, max_average_window=50),
    )
)


PARAMS = {"fc": {"kernel": np.arange(8).astype(jnp.bfloat16).reshape(4, 2)}}


@jax.jit
def trained(steps, carry, grads):
    def step(_, carry):
        updates, state = TX.update(grads, carry[1], carry[0])
        return optax.apply_updates(carry[0], updates), state

    return jax.lax.fori_loop(0, steps, step, carry)


def test_optimizer_state_version_1_carries_on():
    """The sample holds 90 steps, so each of the average's three sums is in use."""
    start, grads = (PARAMS, jax.jit(TX.init)(PARAMS)), jax.tree.map(jnp.sin, PARAMS)
    stored = serialization.from_bytes(start, (HERE / "optimizer-v1.msgpack").read_bytes())
    resumed, straight = trained(5, stored, grads), trained(95, start, grads)
    chex.assert_trees_all_close(resumed, straight, rtol=1e-6)
    chex.assert_trees_all_equal(*(optimizer.averaged_params(s, p) for p, s in (resumed, straight)))
