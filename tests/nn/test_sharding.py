"""Sharded inputs give the unsharded gradients. All checks on two devices share one process."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.sharding import AxisType

from paddlejax import io, nn
from paddlejax._core.paths import leaves_by_path
from paddlejax.nn import functional as F
from tests.support import store
from tests.support.helpers import normal, run_python
from tests.support.models_and_runs import filled

WEIGHT, BATCH = normal(4, 16, 3, 3) / 12, (normal(80, 16, 16, 16), np.arange(80) % 4)
LOGITS = {"rows": jax.P("d", None), "classes": jax.P(None, "d")}


def mesh(kind):
    return jax.make_mesh((jax.device_count(),), ("d",), (kind,))


def error(found, expected):
    pairs = zip(*map(jax.tree.leaves, jax.device_get((found, expected))), strict=True)
    return float(np.max([np.abs(a - b).max() for a, b in pairs]))


def features(weight, x):
    return F.max_pool2d(F.conv2d(x, weight, padding=1), 4)


def loss(weight, x, labels, logits_spec=None, features=features):
    y, _, _ = F.batch_norm(features(weight, x), jnp.zeros(4), jnp.ones(4), training=True)
    logits = F.adaptive_avg_pool2d(F.conv2d(y, weight[:, :4]), 1)[..., 0, 0]
    if logits_spec:
        logits = jax.sharding.reshard(logits, logits_spec)
        labels = jax.sharding.reshard(labels, jax.P(logits_spec[0]))
    return F.cross_entropy(logits, labels, jnp.arange(4.0), label_smoothing=0.1)


gradient = jax.jit(jax.grad(loss), static_argnums=(3, 4))


def sharded_gradient(kind, *options):
    with jax.set_mesh(mesh(kind)):
        inputs = jax.device_put(WEIGHT, jax.P()), *jax.device_put(BATCH, jax.P("d"))
        return gradient(*inputs, *options)


def print_results_on_two_devices():
    by_hand = jax.shard_map(features, in_specs=(jax.P(), jax.P("d")), out_specs=jax.P("d"))
    found = {name: sharded_gradient(AxisType.Explicit, spec) for name, spec in LOGITS.items()}
    found["auto"] = sharded_gradient(AxisType.Auto)
    found["manual"] = sharded_gradient(AxisType.Auto, None, by_hand)
    results = {name: np.asarray(value).tolist() for name, value in found.items()}

    def make():
        rngs = nnx.Rngs(0)
        return nnx.Dict(
            table=nn.Embedding(9, 4, 0, rngs=rngs), lstm=nn.LSTM(4, 3, 2, "bidirect", rngs=rngs)
        )

    model = nnx.eval_shape(make)
    shapes = {key: leaf.shape for key, leaf in leaves_by_path(nnx.state(model)).items()}
    io.set_state_dict(model, store.seeded_weights(shapes))
    step = jax.jit(jax.grad(lambda m, ids, n: m.lstm(m.table(ids), None, n)[0].sum()))
    batch = np.arange(20).reshape(4, 5) % 9, np.array([5, 1, 0, 3])
    alone = step(model, *batch)
    for kind in (AxisType.Auto, AxisType.Explicit):
        with jax.set_mesh(mesh(kind)):
            inputs = model, *jax.device_put(batch, jax.P("d"))
            compiled = step.lower(*inputs).compile()
            results[kind.name] = error(compiled(*inputs), alone), "all-gather" in compiled.as_text()
    attention = filled(lambda: nn.MultiHeadAttention(4, 2, rngs=nnx.Rngs(0)))
    decode, x = jax.jit(lambda layer, x: layer(x, cache=layer.gen_cache(x))), normal(4, 1, 4)
    alone = decode(attention, x)
    with jax.set_mesh(mesh(AxisType.Explicit)):
        inputs = jax.device_put(attention, jax.P()), jax.device_put(x, jax.P("d"))
        results["cache"] = error(decode(*inputs), alone)
    print(json.dumps(results))


@pytest.fixture(scope="module")
def on_two_devices():
    code = "from tests.nn import test_sharding; test_sharding.print_results_on_two_devices()"
    return json.loads(run_python(code, devices=2))


@pytest.mark.parametrize("logits", LOGITS)
def test_images_on_an_explicit_mesh_of_the_devices_at_hand(logits):
    found = sharded_gradient(AxisType.Explicit, LOGITS[logits])
    assert error(found, gradient(WEIGHT, *BATCH)) <= 1e-5


@pytest.mark.parametrize("how", [*LOGITS, "auto", "manual"])
def test_images_on_two_devices(on_two_devices, how):
    assert error(np.array(on_two_devices[how]), gradient(WEIGHT, *BATCH)) <= 1e-5


@pytest.mark.parametrize("axis_type", ["Auto", "Explicit"])
def test_a_batch_of_sequences_stays_sharded(on_two_devices, axis_type):
    difference, gathers = on_two_devices[axis_type]
    assert difference <= 1e-5
    assert not gathers


def test_attention_decodes_a_sharded_batch_with_its_cache(on_two_devices):
    assert on_two_devices["cache"] <= 1e-5
