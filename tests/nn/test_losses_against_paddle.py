"""Losses, distances, and convolution and pooling at other ranks, against Paddle's answers."""

import functools
import inspect

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import asp, io, nn
from paddlejax.nn import functional as F
from tests.support import loss_layers, store
from tests.support.compiling import quick_jit

PADDLE = store.load("paddle_losses")
CASES = {}
for case in PADDLE["functions"]:
    CASES.setdefault(case["function"], []).append(case)
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}
DIFFERENTIABLE = sorted(CASES.keys() - {"one_hot"})


def as_function(case):
    """Of the inputs that are not None, which leaves the others as they were recorded."""

    def call(inputs):
        given = [
            old if new is None else new for new, old in zip(inputs, case["inputs"], strict=True)
        ]
        return jax.tree.leaves(getattr(F, case["function"])(*given, **case["options"]))

    return call


def learned(case):
    return [None if g is None else x for x, g in zip(case["inputs"], case["grads"], strict=True)]


def outputs_and_gradients(case, inputs):
    def first_and_all(inputs):
        outputs = as_function(case)(inputs)
        return outputs[0], outputs

    first, pull_back, outputs = jax.vjp(first_and_all, inputs, has_aux=True)
    return outputs, *pull_back(case["cotangent"].astype(first.dtype))


@pytest.mark.parametrize("function", DIFFERENTIABLE)
def test_outputs_and_gradients(function):
    cases = CASES[function]
    run = quick_jit(lambda inputs: list(map(outputs_and_gradients, cases, inputs)))
    for case, found in zip(cases, jax.device_get(run(list(map(learned, cases)))), strict=True):
        expected, message = (case["outputs"], case["grads"]), str(case["options"])
        chex.assert_trees_all_equal_shapes(found, expected, custom_message=message)
        chex.assert_trees_all_close(found, expected, custom_message=message, **TOLERANCE)


def test_one_hot():
    for case in CASES["one_hot"]:
        found = F.one_hot(*case["inputs"], **case["options"])
        np.testing.assert_array_equal(found, case["outputs"][0], strict=True)


@pytest.mark.parametrize("function", DIFFERENTIABLE)
def test_forward_mode_under_vmap_in_16_bits(function):
    """Against the same numbers in float32, to within one rounding of the result."""
    case = CASES[function][-1 if function in loss_layers.WINDOWED else 0]
    narrow = jax.tree.map(lambda x: np.stack([x, x]).astype(jnp.bfloat16), learned(case))
    wide = jax.tree.map(lambda x: x[0].astype(np.float32), narrow)

    def along_itself(inputs):
        return jax.jvp(lambda inputs: as_function(case)(inputs)[0], (inputs,), (inputs,))

    run = quick_jit(lambda narrow, wide: (jax.vmap(along_itself)(narrow), along_itself(wide)))
    found, expected = jax.device_get(run(narrow, wide))
    is_loss = function.endswith(("loss", "entropy", "logits", "cost", "div"))
    assert found[0].dtype == (np.float32 if is_loss else jnp.bfloat16)
    for mapped, single in zip(found, expected, strict=True):
        bound = 1e-5 if is_loss else 2**-7
        np.testing.assert_allclose(np.float32(mapped[1]), single, atol=bound * np.abs(single).max())


def test_arguments_come_in_paddles_order_with_its_defaults():
    ours = loss_layers.signatures(nn)
    # This one was released with its own `data_format` in the place of Paddle's `name`.
    for name in ("adaptive_max_pool2d", "AdaptiveMaxPool2D"):
        ours[name].remove(["data_format", "NCHW", True])
    for name, theirs in PADDLE["signatures"].items():
        by_position = [parameter for parameter in theirs if parameter[2]]
        assert ours[name][: len(by_position)] == by_position, name
        assert {tuple(p[:2]) for p in theirs} <= {tuple(p[:2]) for p in ours[name]}, name


@pytest.mark.parametrize(
    "function", [name for name in CASES if loss_layers.LAYERS[name] and "conv" not in name]
)
def test_a_layer_is_the_program_that_was_checked(function):
    kind, plain = getattr(nn, loss_layers.LAYERS[function]), getattr(F, function)
    for case in CASES[function]:
        held = inspect.signature(kind.__init__).parameters.keys() & case["options"]
        layer = kind(**{name: case["options"][name] for name in held})
        rest = {name: value for name, value in case["options"].items() if name not in held}
        jax.eval_shape(lambda layer, *x, rest=rest: layer(*x, **rest), layer, *case["inputs"])
        found, expected = (
            jax.jit(lambda *inputs, call=call: call(*inputs)).lower(*case["inputs"]).as_text()
            for call in (
                functools.partial(layer, **rest),
                functools.partial(plain, **case["options"]),
            )
        )
        assert found == expected
        assert isinstance(layer, nn.Layer)
        assert layer.parameters() == []


def layer_id(case):
    return "-".join([case["layer"], *(f"{k}={v}" for k, v in case["options"].items())])


@pytest.mark.parametrize("case", PADDLE["layers"], ids=layer_id)
def test_layers_with_weights(case):
    kind = getattr(nn, case["layer"])
    layer = nnx.eval_shape(lambda: kind(4, 2, 3, **case["options"], rngs=nnx.Rngs(0)))
    io.set_state_dict(layer, case["state"])
    assert list(io.state_dict(layer).keys() ^ case["state"].keys()) == []
    np.testing.assert_allclose(quick_jit(kind.forward)(layer, case["x"]), case["y"], **TOLERANCE)


@pytest.mark.parametrize("case", PADDLE["layers"][-3:], ids=layer_id)
def test_default_weights_are_spread_like_paddles(case):
    layer = getattr(nn, case["layer"])(256, 128, 3, **case["options"], rngs=nnx.Rngs(0))
    weight = np.asarray(layer.weight[...])
    np.testing.assert_allclose([weight.std(), np.abs(weight).mean()], case["spread"], rtol=0.015)


def test_conv3d_is_pruned_along_its_inputs_and_transposed_ones_stay_dense():
    def make():
        kinds = nn.Conv3D, nn.Conv1DTranspose, nn.Conv3DTranspose
        return nnx.Dict({kind.__name__: kind(4, 4, 2, rngs=nnx.Rngs(0)) for kind in kinds})

    shapes = nnx.state(nnx.eval_shape(make), nnx.Param)
    random = np.random.default_rng(0)
    params = jax.tree.map(lambda x: random.standard_normal(x.shape, np.float32), shapes)
    _, masks = quick_jit(asp.prune_model)(params)
    assert list(masks) == ["Conv3D.weight"]
    np.testing.assert_array_equal(np.sum(np.asarray(masks["Conv3D.weight"]), 1), 2)
