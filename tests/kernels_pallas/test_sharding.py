"""On four CPU devices, each in a process of its own: the right values, and nothing gathered."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding

from kernels_pallas import (
    attention,
    causal_softmax,
    linear_cross_entropy,
    masked_softmax,
    softmax_cross_entropy,
)
from kernels_pallas._attention import xla
from kernels_pallas._cross_entropy import api as cross_entropy
from kernels_pallas._rows import serving, shards
from kernels_pallas._runtime import dispatch
from kernels_pallas._softmax import api as softmax
from tests.kernels_pallas.conftest import CHIPS, TARGETS, stand_in_for_cudnn
from tests.support.helpers import normal, run_python

P = jax.P


def in_four_devices(check, *arguments):
    code = f"from tests.kernels_pallas import test_sharding as t; t.{check.__name__}(*{arguments})"
    assert run_python(code, devices=4) == "checked"


def test_kernels_run_shard_by_shard(kernel):
    in_four_devices(check_kernel, kernel)


def test_xla_gathers_no_sharded_rows():
    in_four_devices(check_xla)


def test_the_default_takes_a_kernel_only_where_rows_are_known_to_be_whole(kernel):
    in_four_devices(check_default, kernel)


def test_twins_run_shard_by_shard():
    in_four_devices(check_twins)


def test_attention_runs_on_each_devices_examples_and_heads():
    in_four_devices(check_attention)


def mesh_of(kind, shape=(2, 2)):
    return jax.make_mesh(shape, ("a", "b"), axis_types=(kind, kind))


def compare(function, options, mesh, arrays, specs, wrap=lambda f: f, gathers=False):
    """Values and gradients of float arguments, against XLA's on one device."""
    floats = [i for i, array in enumerate(arrays) if jnp.issubdtype(array.dtype, jnp.floating)]

    def program(function):
        def loss(*arrays):
            y = function(*arrays)
            return jnp.sin(9 * y).sum(), y

        return jax.jit(jax.grad(loss, floats, has_aux=True))

    expected = program(lambda *arrays: function(*arrays, implementation="xla"))(*arrays)
    placed = jax.device_put(arrays, [NamedSharding(mesh, spec) for spec in specs])
    with jax.set_mesh(mesh):
        compiled = program(wrap(lambda *a: function(*a, **options))).lower(*placed).compile()
    assert gathers or "all-gather" not in compiled.as_text()
    assert "all-to-all" not in compiled.as_text()
    for ours, theirs in zip(*map(jax.tree.leaves, (compiled(*placed), expected)), strict=True):
        np.testing.assert_allclose(np.float32(ours), np.float32(theirs), rtol=1e-4, atol=1e-4)


def projected(x, weight, labels, **options):
    return linear_cross_entropy(x, weight, labels, bias=weight[0], chunk_size=20, **options)


def mapped(x, mask, **options):
    return jax.vmap(lambda x: masked_softmax(x, mask, **options))(x)


def mapped_loss(logits, labels, **options):
    return jax.vmap(lambda *row: softmax_cross_entropy(*row, **options))(logits, labels)


def check_all(options):
    auto, explicit = mesh_of(AxisType.Auto), mesh_of(AxisType.Explicit)
    x, mask, labels = (
        normal(2, 2, 4, 40),
        normal(2, 1, 4, 40, seed=1),
        np.arange(16).reshape(2, 2, 4),
    )
    both, weight = P("a", "b"), normal(40, 40) / 6
    compare(masked_softmax, options, explicit, [x, mask], [both, P("a")])
    # The gradient of x is made in shards, and is replicated as x is.
    compare(masked_softmax, options, explicit, [x, mask], [P(), P("a")], gathers=True)
    compare(causal_softmax, options, explicit, [x], [P("a", None, "b")])
    compare(mapped, options, auto, [x, mask[0, 0] > 0], [both, P()])
    compare(mapped, options, explicit, [x[:, 0, 0], mask[0, 0, 0]], [P("a"), P()])
    compare(softmax_cross_entropy, options, auto, [x, labels], [both, both])
    compare(projected, options, explicit, [x, weight, labels], [both, P(), both])

    def by_hand(function):
        return jax.shard_map(function, in_specs=(both, P()), out_specs=both)

    compare(masked_softmax, options, auto, [x, mask[0, 0]], [both, P()], by_hand)
    return x, weight, labels


def check_kernel(kernel):
    x, _, labels = check_all({"implementation": kernel, "interpret": True})
    platform, call = ("cuda", "@mosaic_gpu") if kernel == "mosaic_gpu" else ("tpu", "@tpu_custom")

    def loss(x, labels):
        y = causal_softmax(x, implementation=kernel)
        return softmax_cross_entropy(y, labels, implementation=kernel).sum()

    both = P("a", "b")
    for mesh in map(mesh_of, (AxisType.Auto, AxisType.Explicit)):
        manual = jax.shard_map(jax.grad(loss), mesh=mesh, in_specs=both, out_specs=both)
        for function in (jax.grad(loss), manual):
            with jax.set_mesh(mesh):
                traced = jax.jit(function).trace(*jax.device_put((x, labels), both))
                lines = traced.lower(lowering_platforms=(platform,)).as_text().splitlines()
            assert sum(call in line and "tensor<1x1x4x40xf32>" in line for line in lines) == 4
    print("checked")


def check_default(kernel):
    chip, platform = ("h100", "cuda") if kernel == "mosaic_gpu" else ("v5e", "tpu")
    dispatch.default_device = lambda: CHIPS[chip]
    auto, explicit = mesh_of(AxisType.Auto), mesh_of(AxisType.Explicit)

    def kernels(of_x, of_mask=None):
        x = jax.ShapeDtypeStruct((4096, 32768), "bfloat16", sharding=of_x)
        mask = jax.ShapeDtypeStruct((32768,), "bfloat16", sharding=of_mask)
        traced = jax.jit(lambda x, mask: masked_softmax(x, mask)).trace(x, mask)
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        return "@mosaic_gpu" in text or "@tpu_custom_call" in text

    assert kernels(None)  # One of the four devices.
    assert kernels(NamedSharding(explicit, P("a")))
    assert not kernels(NamedSharding(explicit, P("a", "b")))
    assert not kernels(NamedSharding(explicit, P("a")), NamedSharding(explicit, P("b")))
    assert not kernels(NamedSharding(auto, P("a")))

    # Traced for one device, and only then spread over four.
    x = jax.ShapeDtypeStruct((4096, 32768), "bfloat16")
    spread = jax.jit(lambda x: masked_softmax(x, None), out_shardings=NamedSharding(auto, P("a")))
    text = spread.trace(x).lower(lowering_platforms=(platform,)).as_text()
    assert "@mosaic_gpu" not in text
    assert "@tpu_custom_call" not in text
    print("checked")


def check_twins():
    """Traced for a TPU's kernels whatever the shape, and then lowered for CPUs."""
    dispatch.default_device = lambda: CHIPS["v5e"]
    serving.suits = lambda back_end, x, mask=None, **_: not shards.may_split_rows(x, mask)
    softmax._moves_fewer_bytes = lambda *_: True
    cross_entropy._MIN_KERNEL_CLASSES = 0
    x, labels, both = normal(2, 2, 4, 40), np.arange(16).reshape(2, 2, 4), P("a", "b")
    explicit = mesh_of(AxisType.Explicit)

    def by_hand(function):
        return jax.shard_map(function, in_specs=(both, P()), out_specs=both)

    def all_by_hand(function):
        return jax.shard_map(function, in_specs=both, out_specs=both)

    compare(mapped, {}, explicit, [x, x[0, 0, 0]], [both, P()])
    compare(masked_softmax, {}, explicit, [x, x[0, 0]], [both, P()], by_hand)
    compare(softmax_cross_entropy, {}, explicit, [x, labels], [both, both])
    compare(mapped_loss, {}, explicit, [x, labels], [both, both])
    compare(softmax_cross_entropy, {}, explicit, [x, labels], [both, both], all_by_hand)
    print("checked")


def check_xla():
    x, weight, labels = check_all({})
    both, rows = P("a", "b"), P(("a", "b"))
    for mesh in map(mesh_of, (AxisType.Auto, AxisType.Explicit)):
        # Large enough for the forms that are tuned for a CPU.
        compare(causal_softmax, {}, mesh, [normal(16, 128, 128)], [both])
        logits = jnp.asarray(normal(64, 5000), jnp.bfloat16)
        compare(softmax_cross_entropy, {}, mesh, [logits, np.arange(64)], [rows, rows])

    def by_hand(function):
        return jax.shard_map(function, in_specs=(both, P(), both), out_specs=both)

    auto = mesh_of(AxisType.Auto)
    compare(projected, {}, auto, [x, weight, labels], [both, P(), both])
    compare(projected, {}, auto, [x, weight, labels], [both, P(), both], by_hand)
    print("checked")


def attend(query, key, lengths, **options):
    seed = np.zeros(2, np.uint32)
    masks = {"is_causal": True, "key_lengths": lengths, "dropout": 0.5, "dropout_key": seed}
    return attention(query, key, key, **masks, **options)


def check_attention():
    auto, explicit = mesh_of(AxisType.Auto), mesh_of(AxisType.Explicit)
    arrays = [normal(2, 8, 4, 4) / 3, normal(2, 8, 2, 4, seed=1) / 3, np.array([3, 8])]
    specs = [P("a", None, "b"), P("a", None, "b"), P("a")]
    compare(attend, {}, explicit, arrays, specs)
    compare(attend, {}, auto, arrays, specs)
    compare(attend, {"implementation": "xla"}, explicit, arrays, specs)
    compare(attend, {"implementation": "cpu"}, auto, arrays, [P("a")] * 3)
    compare(attend, {}, explicit, arrays, [P("a", "b"), P("a", "b"), P("a")], gathers=True)

    def causal(query, key, **options):
        return attention(query, key, key, is_causal=True, **options)

    def by_hand(function):
        return jax.shard_map(function, in_specs=specs[0], out_specs=specs[0])

    xla._SIDES = (4,)
    longer = [np.tile(x, (1, 2, 1, 1)) for x in arrays[:2]]
    for options in ({}, {"implementation": "xla"}):
        compare(causal, options, auto, longer, specs[:2], by_hand)
    splash = {"implementation": "mosaic_tpu", "interpret": True}
    compare(causal, splash, explicit, longer, specs[:2])
    with pytest.raises(NotImplementedError, match="check_vma=False"):
        compare(causal, splash, auto, longer, specs[:2], by_hand)
    stand_in_for_cudnn(pytest.MonkeyPatch())
    for name in ("mosaic_tpu", "cudnn", "mosaic_gpu")[: 2 + (jax.__version_info__ >= (0, 11, 2))]:
        platform, call = TARGETS[name]
        with jax.set_mesh(explicit):
            x = jax.device_put(np.zeros((2, 8, 4, 8), jnp.bfloat16), specs[0])
            gradient = jax.grad(lambda x, name=name: causal(x, x, implementation=name).sum())
            text = jax.jit(gradient).trace(x).lower(lowering_platforms=(platform,)).as_text()
        assert text.count(call) >= 2
    print("checked")
