import functools

import chex
import jax
import numpy as np
import pytest
from flax import nnx

from paddlejax import io, nn
from paddlejax.nn import functional as F
from tests.support import store
from tests.support.compiling import quick_jit

PADDLE = store.load("paddle_layers")
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}


def case_id(case):
    return "-".join(
        [case["function"], *case["constants"], *(f"{k}={v}" for k, v in case["options"].items())]
    )


@pytest.mark.parametrize("case", PADDLE["functions"], ids=case_id)
def test_outputs_and_gradients(case):
    def first_and_all(inputs, learned):
        keywords = {**case["constants"], **learned, **case["options"]}
        outputs = jax.tree.leaves(getattr(F, case["function"])(*inputs, **keywords))
        return outputs[0], outputs

    @quick_jit
    def run(cotangent, *arguments):
        _, pull_back, outputs = jax.vjp(first_and_all, *arguments, has_aux=True)
        return outputs, *pull_back(cotangent)

    learned = {name: case["constants"][name] for name in case["keyword_grads"]}
    found = jax.device_get(run(case["cotangent"], case["inputs"], learned))
    expected = case["outputs"], case["grads"], case["keyword_grads"]
    chex.assert_trees_all_equal_shapes(found, expected)
    chex.assert_trees_all_close(found, expected, **TOLERANCE)


LAYERS = {name.lower(): getattr(nn, name) for name in nn.__all__}
WITHOUT_PARAMETERS = [
    case
    for case in PADDLE["functions"]
    if case["function"].replace("_", "")
    in LAYERS.keys() - {"linear", "conv2d", "batchnorm", "layernorm", "dropout", "prelu"}
    and "slope" not in case["options"]  # Paddle's Hardsigmoid layer has no options.
]


def program(function, *inputs):
    return jax.jit(lambda *inputs: function(*inputs)).lower(*inputs).as_text()


@pytest.mark.parametrize("case", WITHOUT_PARAMETERS, ids=case_id)
def test_a_layer_without_parameters_is_the_program_that_was_checked(case):
    layer = LAYERS[case["function"].replace("_", "")](**case["options"])
    function = functools.partial(getattr(F, case["function"]), **case["options"])
    found = program(lambda layer, x: layer(x), layer, *case["inputs"])
    assert found == program(function, *case["inputs"])


@pytest.mark.parametrize(
    "case", [c for c in PADDLE["functions"] if c["function"] == "cross_entropy"][::4], ids=case_id
)
def test_the_loss_layer_is_the_program_that_was_checked(case):
    def by_layer(x, label, weight):
        return nn.CrossEntropyLoss(weight, **case["options"])(x, label)

    inputs = *case["inputs"], case["constants"]["label"], case["constants"].get("weight")
    function = functools.partial(F.cross_entropy, **case["options"])
    assert program(by_layer, *inputs) == program(function, *inputs)


@pytest.mark.parametrize("case", PADDLE["padding_modes"], ids=lambda case: case["mode"])
def test_padding_modes(case):
    options = {"padding": 2, "padding_mode": case["mode"]}
    layer = nnx.eval_shape(lambda: nn.Conv2D(2, 3, 3, **options, rngs=nnx.Rngs(0)))
    io.set_state_dict(layer, case["state"])
    np.testing.assert_allclose(
        jax.jit(nn.Conv2D.__call__)(layer, case["x"]), case["y"], **TOLERANCE
    )
