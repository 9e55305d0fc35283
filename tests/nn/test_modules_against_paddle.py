import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import asp, io, nn
from paddlejax._core.paths import leaves_by_path, with_leaves
from tests.support import layers, store
from tests.support.compiling import quick_jit

CASES = store.load("paddle_modules")["cases"]
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}


def case_id(case):
    options = {**case["options"], **case["call"], "training": case["training"]}
    return "-".join([case["layer"], *(f"{name}={value}" for name, value in options.items())])


def build(case):
    """The layer, with the weights that Paddle's had."""

    call = case["layer"], case["arguments"], case["options"]
    layer = nnx.eval_shape(lambda: layers.build(nn, *call, rngs=nnx.Rngs(0)))
    state = nnx.state(layer)
    weights = jax.device_put(store.seeded_weights(case["shapes"]))
    nnx.update(layer, with_leaves(state, weights))
    layer.train() if case["training"] else layer.eval()
    return layer


def is_real(leaf):
    return jnp.issubdtype(leaf.dtype, jnp.floating)


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_outputs_gradients_and_statistics(case):
    graph, params, rest = nnx.split(build(case), nnx.Param, ...)

    def score(params, inputs):
        layer = nnx.merge(graph, params, rest, copy=True)
        outputs = jax.tree.leaves(layer(*inputs, **case["call"]))
        pairs = zip(outputs, case["cotangents"], strict=True)
        return sum(jnp.vdot(*pair) for pair in pairs), (outputs, nnx.state(layer, nnx.BatchStat))

    differentiate = quick_jit(jax.grad(score, (0, 1), has_aux=True, allow_int=True))
    results = jax.device_get(differentiate(params, case["inputs"]))
    (grads, input_grads), (outputs, statistics) = results
    found = {
        "outputs": outputs,
        "grads": leaves_by_path(grads),
        "input_grads": list(filter(is_real, jax.tree.leaves(input_grads))),
        "statistics": leaves_by_path(statistics),
    }
    expected = {name: case[name] for name in found}
    chex.assert_trees_all_equal_shapes(found, expected)
    chex.assert_trees_all_close(found, expected, **TOLERANCE)


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_keys_and_shapes(case):
    state = io.state_dict(build(case))
    assert {key: list(array.shape) for key, array in state.items()} == case["shapes"]


ONE_OF_EACH = {case["layer"]: case for case in CASES}


@pytest.mark.parametrize("case", ONE_OF_EACH.values(), ids=case_id)
def test_only_dense_layers_are_pruned(case):
    head = nnx.eval_shape(lambda: nn.Linear(4, 4, rngs=nnx.Rngs(0)))
    model = nnx.Dict(layer=build(case), head=head)
    state = jax.eval_shape(asp.sparsify().init, nnx.state(model, nnx.Param))
    expected = {
        f"layer.{key}"
        for key, shape in case["shapes"].items()
        if case["layer"].startswith("Transformer") and len(shape) == 2
    }
    assert set(asp.get_masks(state)) == expected | {"head.weight"}


@pytest.mark.parametrize("case", ONE_OF_EACH.values(), ids=case_id)
def test_a_symbolic_batch_size(case):
    graph, state = nnx.split(build(case))
    (batch,) = jax.export.symbolic_shape("batch")

    def symbolic(array):
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        return jax.ShapeDtypeStruct((batch, *array.shape[1:]), dtype)

    inputs = jax.tree.map(symbolic, case["inputs"])
    call = jax.jit(lambda *inputs: nnx.merge(graph, state, copy=True)(*inputs, **case["call"]))
    exported = jax.export.export(call, platforms=("cpu", "cuda", "tpu"))(*inputs)
    outputs = jax.tree.leaves(exported.call(*case["inputs"]))
    for found, expected in zip(outputs, case["outputs"], strict=True):
        np.testing.assert_allclose(found, expected, **TOLERANCE)
