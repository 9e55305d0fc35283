import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import io, nn
from paddlejax.nn import functional as F
from tests.support import store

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

    @jax.jit
    def run(*arguments):
        _, pull_back, outputs = jax.vjp(first_and_all, *arguments, has_aux=True)
        return outputs, *pull_back(jnp.asarray(case["cotangent"]))

    found = run(case["inputs"], {name: case["constants"][name] for name in case["keyword_grads"]})
    expected = case["outputs"], case["grads"], case["keyword_grads"]
    chex.assert_trees_all_equal_shapes(found, expected)
    chex.assert_trees_all_close(found, expected, **TOLERANCE)


LAYERS = {name.lower(): getattr(nn, name) for name in nn.__all__}
WITHOUT_PARAMETERS = [
    case
    for case in PADDLE["functions"]
    if case["function"].replace("_", "")
    in LAYERS.keys() - {"linear", "conv2d", "layernorm", "dropout"}
    and "slope" not in case["options"]  # Paddle's Hardsigmoid layer has no options.
]


@pytest.mark.parametrize("case", WITHOUT_PARAMETERS, ids=case_id)
def test_layers_without_parameters(case):
    layer = LAYERS[case["function"].replace("_", "")](**case["options"])
    outputs = jax.tree.leaves(nnx.jit(lambda layer, x: layer(x))(layer, *case["inputs"]))
    for found, expected in zip(outputs, case["outputs"], strict=True):
        np.testing.assert_allclose(found, expected, **TOLERANCE)


@pytest.mark.parametrize(
    "case", [c for c in PADDLE["functions"] if c["function"] == "cross_entropy"][::4], ids=case_id
)
def test_the_loss_layer(case):
    layer = nn.CrossEntropyLoss(case["constants"].get("weight"), **case["options"])
    np.testing.assert_allclose(
        layer(*case["inputs"], case["constants"]["label"]), case["outputs"][0], **TOLERANCE
    )


@pytest.mark.parametrize("case", PADDLE["padding_modes"], ids=lambda case: case["mode"])
def test_padding_modes(case):
    layer = nn.Conv2D(2, 3, 3, padding=2, padding_mode=case["mode"], rngs=nnx.Rngs(0))
    io.set_state_dict(layer, case["state"])
    np.testing.assert_allclose(layer(case["x"]), case["y"], **TOLERANCE)
