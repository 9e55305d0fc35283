import chex
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import io, nn


def model(seed, dtype=jnp.float32):
    return nn.Sequential(nn.Linear(3, 2, dtype=dtype, rngs=nnx.Rngs(seed)), nn.BatchNorm2D(2))


def test_round_trip_shares_no_memory():
    source, target = model(0), model(1)
    state = io.state_dict(source)
    assert io.set_state_dict(target, state) == ([], [])
    state["0.weight"][...] = 7
    chex.assert_trees_all_equal(
        io.state_dict(target), io.state_dict(source), io.state_dict(model(0))
    )


def test_values_take_the_model_s_dtype():
    target = model(0, jnp.bfloat16)
    io.set_state_dict(target, {**io.state_dict(target), "0.bias": [1.5, -2.0]})
    assert (target[0].bias.dtype, target[0].bias[...].tolist()) == (jnp.bfloat16, [1.5, -2])


@pytest.fixture
def flawed():
    state = io.state_dict(model(1))
    del state["0.bias"]
    return {**state, "extra": 0, "1.bias": np.ones(3), "1.weight": np.ones(2, np.uint16)}


def test_every_problem_is_reported_and_nothing_changes(flawed):
    target = model(0)
    with pytest.raises(ValueError, match="unchanged") as error:
        io.set_state_dict(target, flawed)
    for problem in (
        "missing: 0.bias",
        "unexpected: extra",
        "1.bias: shape (3,)",
        "1.weight: dtype uint16",
    ):
        assert problem in str(error.value)
    chex.assert_trees_all_equal(io.state_dict(target), io.state_dict(model(0)))


def test_without_strict_what_fits_is_loaded(flawed):
    target = model(0)
    assert io.set_state_dict(target, flawed, strict=False) == (
        ["0.bias", "1.bias", "1.weight"],
        ["extra", "1.bias", "1.weight"],
    )
    np.testing.assert_array_equal(target[0].weight[...], flawed["0.weight"])
