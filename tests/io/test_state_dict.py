import chex
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import io, nn
from tests.support.models_and_runs import filled


def model(seed, dtype=jnp.float32):
    def build():
        return nn.Sequential(nn.Linear(3, 2, dtype=dtype, rngs=nnx.Rngs(0)), nn.BatchNorm2D(2))

    return filled(build, seed)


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


def test_values_that_the_model_s_dtype_cannot_hold_are_refused():
    target = nnx.Dict(count=nnx.Variable(0), half=nnx.Param(jnp.zeros(2, jnp.float16)))
    with pytest.raises(ValueError, match=r"count: .* range .*\n  half: .* range"):
        io.set_state_dict(target, {"count": 2**32 + 5, "half": [1e6, 0]})
    io.set_state_dict(target, {"count": 5, "half": [-np.inf, 0.1]})
    assert (target["count"][...], target["half"][0]) == (5, -np.inf)


class Tied(nnx.Module):
    def __init__(self):
        self.a = nn.Sequential(nn.Linear(2, 2, bias_attr=False, rngs=nnx.Rngs(0)))
        self.b = nn.Sequential(self.a[0], nn.GRU(2, 2, rngs=nnx.Rngs(0)))
        self.c, self.weight = self.b, self.a[0].weight


def test_every_place_of_a_shared_weight_has_a_key():
    state = io.state_dict(filled(Tied))
    places = ("a.0.weight", "b.0.weight", "c.0.weight", "weight")
    rnn = [f"{kind}_{to}" for kind in ("weight", "bias") for to in ("ih", "hh")]
    spellings = [*(f"{name}_l0" for name in rnn), *(f"0.cell.{name}" for name in rnn)]
    assert state.keys() == {*places, *(f"{at}.1.{key}" for at in "bc" for key in spellings)}
    assert len({id(array) for array in state.values()}) == 5


def test_one_key_of_a_shared_weight_is_enough_and_all_must_agree():
    state, target = io.state_dict(filled(Tied)), filled(Tied, 1)
    fewer = {
        key: value for key, value in state.items() if key.startswith("c.") and "_l0" not in key
    }
    assert io.set_state_dict(target, fewer) == ([], [])
    chex.assert_trees_all_equal(io.state_dict(target), state)
    with pytest.raises(ValueError, match=r"b\.1\.0\.cell\.bias_ih: differs from b\.1\.bias_ih_l0"):
        io.set_state_dict(target, {**state, "b.1.0.cell.bias_ih": np.zeros(6)})
