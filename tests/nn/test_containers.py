import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

from paddlejax import io, nn
from tests.support.helpers import normal


class Shift(nnx.Module):
    def __init__(self, amount):
        self.bias = nnx.Param(np.float32(amount))

    def __call__(self, x):
        return 10 * x + self.bias[...]


def test_named_layers_keep_their_order_through_jit_and_loading():
    model = nn.Sequential(("z", Shift(1)), ["abs", jnp.abs], ("a", Shift(2))).append(Shift(3))
    assert io.state_dict(model) == {"z.bias": 1, "a.bias": 2, "3.bias": 3}
    io.set_state_dict(model, {"z.bias": 4.0, "a.bias": 5.0, "3.bias": 6.0})
    assert nnx.jit(lambda model: model(0))(model) == jax.jit(lambda m: m(0))(model) == 456
    assert model["a"] is model.a is model[-2]
    assert nn.Sequential(*model[1:3])(-1) == 15
    model["a"] = jnp.negative
    assert io.state_dict(model) == {"z.bias": 4, "3.bias": 6}
    assert io.state_dict(nn.Sequential({"b": Shift(1), "0": Shift(2)})) == {
        "b.bias": 1,
        "0.bias": 2,
    }


@given(st.lists(st.tuples(st.sampled_from(["insert", "pop", "set"]), st.integers(-3, 2))))
def test_a_layer_list_changes_like_a_list_and_its_keys_follow(edits):
    plain = [Shift(0), jnp.abs, Shift(1)]
    layers = nn.LayerList(plain)
    for count, (edit, index) in enumerate(edits, 2):
        layer = Shift(count) if count % 3 else jnp.tanh
        for sequence in (plain, layers):
            if edit == "insert" or len(sequence) < 3:
                sequence.insert(index, layer)
            elif edit == "pop":
                sequence.pop(index)
            else:
                sequence[index] = layer
    assert list(layers) == plain
    held = {f"{i}.bias": one.bias[...] for i, one in enumerate(plain) if isinstance(one, Shift)}
    assert io.state_dict(layers) == held


@pytest.mark.parametrize("name", ["twice", "append", "_length", ""])
def test_a_bad_name_is_refused(name):
    with pytest.raises(ValueError, match="cannot be named"):
        nn.Sequential(("twice", jnp.abs), (name, jnp.abs))


@pytest.fixture(scope="module")
def encoder():
    layer = nn.TransformerEncoderLayer(4, 2, 4, bias_attr=(False, None), rngs=nnx.Rngs(0))
    return nn.TransformerEncoder(layer, 2, nn.LayerNorm(4))


def test_an_encoders_layers_have_their_own_weights_and_keys(encoder):
    state = io.state_dict(encoder)
    weights = [array.tobytes() for array in state.values() if array.ndim == 2]
    assert len(set(weights)) == 2 * 6
    assert not any(key.endswith("proj.bias") for key in state)
    keys = jax.tree.leaves(nnx.state(encoder, nnx.RngKey))
    assert len({np.array(jax.random.key_data(key)).tobytes() for key in keys}) == 2 * 4


def test_an_encoder_decodes_with_caches_as_it_does_at_once(encoder):
    @jax.jit
    def both_ways(encoder, x):
        first, cache = encoder(x[:, :2], cache=encoder.gen_cache(x), is_causal=True)
        last, _ = encoder(x[:, 2:], cache=cache)
        return jnp.concatenate([first, last], 1), encoder(x, is_causal=True)

    encoder = nnx.view(encoder, deterministic=True)
    np.testing.assert_allclose(*both_ways(encoder, normal(2, 3, 4)), atol=1e-5)
    with pytest.raises(ValueError, match="list of 2"):
        encoder(normal(2, 3, 4), cache=[])


def test_appending_sets_no_earlier_layer_again(monkeypatch):
    layers, names = nn.LayerList([nn.ReLU() for _ in range(20)]), []
    set_attribute = nnx.Module.__setattr__

    def recording(self, name, value):
        names.append(name)
        set_attribute(self, name, value)

    monkeypatch.setattr(nnx.Module, "__setattr__", recording)
    layers.append(nn.ReLU())
    assert [name for name in names if name.isdigit()] == ["20"]
