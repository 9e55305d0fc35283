"""Attention layers and fused ops, against recorded Paddle and against NumPy."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.special import logsumexp, softmax

from paddlejax import asp, io, nn
from paddlejax._core.paths import leaves_by_path
from paddlejax.nn import functional as F
from tests.support import store
from tests.support.compiling import quick_jit
from tests.support.helpers import normal

PADDLE = store.load("paddle_attention")
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}


def loaded(case, **options):
    arguments, options = case["arguments"], case["options"] | options
    layer = nnx.eval_shape(
        lambda: getattr(nn, case["layer"])(*arguments, **options, rngs=nnx.Rngs(0))
    )
    io.set_state_dict(layer, store.seeded_weights(case["shapes"]))
    layer.eval()
    return layer


def check_against_paddle(case, **options):
    graph, params, rest = nnx.split(loaded(case, **options), nnx.Param, ...)

    def first_and_all(params, inputs):
        outputs = jax.tree.leaves(nnx.merge(graph, params, rest)(*inputs, **case["masks"]))
        return outputs[0], outputs

    @quick_jit
    def run(*arguments):
        _, pull_back, outputs = jax.vjp(first_and_all, *arguments, has_aux=True)
        return outputs, *pull_back(jnp.asarray(case["cotangent"]))

    outputs, of_params, of_inputs = jax.device_get(run(params, case["inputs"]))
    found = outputs, leaves_by_path(of_params), of_inputs
    expected = case["outputs"], case["parameter_grads"], case["grads"]
    chex.assert_trees_all_equal_shapes(found, expected)
    chex.assert_trees_all_close(found, expected, **TOLERANCE)


@pytest.mark.parametrize("case", PADDLE["layers"], ids=lambda c: f"{c['layer']}-{c['options']}")
def test_outputs_and_gradients_match_paddle(case):
    check_against_paddle(case)


def test_a_kernel_that_lacks_a_calls_attention_makes_its_softmax():
    case, options = PADDLE["layers"][6], {"implementation": "mosaic_tpu", "interpret": True}
    layer = loaded(case, **options)
    lowered = jax.jit(lambda *inputs: layer(*inputs, **case["masks"])).lower(*case["inputs"])
    assert "callback" in lowered.as_text()  # The interpreter, which runs on the host.
    check_against_paddle(case, **options)


def test_a_layer_runs_on_a_kernel():
    check_against_paddle(PADDLE["layers"][4], implementation="mosaic_tpu", interpret=True)


def test_decoding_with_a_cache_matches_paddle_and_one_causal_pass():
    case = PADDLE["decoding"]
    layer = loaded(case)

    @jax.jit
    def both_ways(x):
        first, cache = layer(x[:, :1], cache=layer.gen_cache(x), is_causal=True)
        rest, cache = layer(x[:, 1:], cache=cache, is_causal=True)
        return jnp.concatenate([first, rest], 1), layer(x, is_causal=True), cache

    *outputs, cache = both_ways(case["x"])
    np.testing.assert_allclose(outputs, [case["y"]] * 2, **TOLERANCE)
    np.testing.assert_allclose(cache, case["cache"], **TOLERANCE)


def test_a_static_cache_stands_in_for_key_and_value():
    case = PADDLE["layers"][3]
    layer = loaded(case)

    @jax.jit
    def run(query, *memory):
        cache = layer.gen_cache(*memory, type=layer.StaticCache)
        output, same = layer(query, cache=cache, **case["masks"])
        assert same is cache
        return output

    np.testing.assert_allclose(run(*case["inputs"]), case["outputs"][0], **TOLERANCE)


@pytest.mark.parametrize("mask", [[False, True, True], [0, 1, 1], [-np.inf, 0, 0]], ids=str)
def test_a_causal_query_with_every_key_masked_gives_zeros(mask):
    def attend(query, values, mask):
        layer = attention(1, 1, need_weights=True, weight_attr=jax.nn.initializers.ones)
        output, weights = layer(query, jnp.ones((3, 1)), values, mask, is_causal=True)
        return output.sum(), (output, weights)

    inputs = np.zeros((3, 1)), np.array([[1.0], [2.0], [6.0]]), np.array(mask)
    gradient, (output, weights) = jax.jit(jax.grad(attend, has_aux=True))(*inputs)
    np.testing.assert_array_equal(weights, [[[0, 0, 0], [0, 1, 0], [0, 0.5, 0.5]]])
    np.testing.assert_array_equal(output, [[0], [2], [4]])
    np.testing.assert_array_equal(gradient, np.zeros((3, 1)))


@pytest.mark.parametrize("where", ["dropout", "attn_dropout", "act_dropout"])
def test_each_dropout_acts_in_training_only(where):
    """Without `jit`, and at shapes that let all three cases share each operation."""
    rates = {"dropout": 0.0, "attn_dropout": 0.0, "act_dropout": 0.0, where: 0.5}
    layer, x = nn.TransformerEncoderLayer(4, 2, 4, **rates, rngs=nnx.Rngs(0)), normal(2, 5, 4)
    assert not np.allclose(layer(x), layer(x))
    layer.eval()
    np.testing.assert_array_equal(layer(x), layer(x))


def test_a_bfloat16_layer_stays_narrow_and_can_be_pruned():
    def run():
        layer = nn.TransformerEncoderLayer(8, 2, 16, dtype=jnp.bfloat16, rngs=nnx.Rngs(0))
        output = layer(jnp.ones((2, 5, 8), jnp.bfloat16), normal(5, 5))
        return output, asp.prune_model(nnx.state(layer, nnx.Param))[1]

    output, masks = jax.eval_shape(run)
    assert (output.dtype, len(masks)) == (jnp.bfloat16, 6)


def test_a_layer_exports_for_any_batch_and_length():
    layer, x = loaded(PADDLE["layers"][6]), normal(3, 4, 8)
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, length, 8"), x.dtype)
    exported = jax.export.export(jax.jit(lambda x: layer(x, is_causal=True)))(shape)
    expected = jax.jit(lambda x: layer(x, np.tri(4, dtype=bool)))(x)
    np.testing.assert_allclose(exported.call(x), expected, **TOLERANCE)


def test_softmax_mask_fuse_matches_paddle():
    @jax.jit
    def run(cotangent, *inputs):
        y, pull_back = jax.vjp(F.softmax_mask_fuse, *inputs)
        return y, pull_back(cotangent)[0]

    case = PADDLE["masked_softmax"]
    np.testing.assert_allclose(run(case["cotangent"], *case["inputs"]), case["results"], atol=1e-6)


def test_upper_triangle_is_a_softmax_up_to_the_diagonal():
    x = normal(2, 3, 5, 5)
    expected = softmax(np.where(np.tri(5), np.float64(x), -np.inf), -1)
    np.testing.assert_allclose(jax.jit(F.softmax_mask_fuse_upper_triangle)(x), expected, rtol=1e-6)


def test_fused_matmul_bias_transposes_as_paddle_does():
    case, bias = PADDLE["matmuls"], normal(3)
    for flags, product in zip(case["flags"], case["products"], strict=True):
        found = [F.fused_matmul_bias(*case["inputs"], b, *flags) for b in (None, bias)]
        np.testing.assert_allclose(found, [product, product + bias], **TOLERANCE)


def test_fused_matmul_bias_broadcasts_batches_and_takes_vectors():
    x, y, bias = normal(2, 1, 4, 3), normal(6, 5, 4), normal(5)
    found = F.fused_matmul_bias(x, y, bias, transpose_x=True, transpose_y=True)
    np.testing.assert_allclose(found, np.einsum("akm,bnk->abmn", x[:, 0], y) + bias, **TOLERANCE)
    found = F.fused_matmul_bias(y[0, 0], y[1], bias, True, True)
    np.testing.assert_allclose(found, y[1] @ y[0, 0] + bias, **TOLERANCE)


def attention(*arguments, **options):
    return nn.MultiHeadAttention(*arguments, **options, rngs=nnx.Rngs(0))


def encoder(**options):
    return nn.TransformerEncoderLayer(4, 2, 8, **options, rngs=nnx.Rngs(0))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: attention(6, 4), "divisible by num_heads"),
        (lambda: attention(4, 0), "num_heads must be an integer"),
        (lambda: attention(4, 2, 1.5), "dropout must be"),
        (lambda: attention(4, 2)(normal(2, 3, 5)), r"query must have shape \[batch, length, 4\]"),
        (lambda: attention(4, 2)(normal(2, 3, 4), normal(2, 5, 4)), "equally long"),
        (lambda: attention(4, 2)(normal(2, 5, 4), attn_mask=normal(2, 5)), "mask must broadcast"),
        (lambda: attention(4, 2)(normal(2, 5, 4), cache=[]), "gen_cache"),
        (lambda: encoder(activation="linear"), "activation must be one of .*'gelu'"),
        (lambda: encoder(bias_attr=[False]), "one value or a pair"),
        (lambda: F.fused_matmul_bias(normal(2, 3), normal(2, 3)), "after any transposes"),
        (lambda: F.fused_matmul_bias(normal(2, 3), normal(3, 4), normal(2)), r"shape \(4,\)"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jax.eval_shape(mistake)


def test_a_3_d_mask_that_could_be_meant_for_each_example_warns(recwarn):
    layer = nnx.eval_shape(lambda: nn.MultiHeadAttention(8, 2, rngs=nnx.Rngs(0)))

    def warns(batch, *mask_shape):
        mask = np.ones((*mask_shape, 3, 3), bool)
        nnx.eval_shape(lambda layer: layer(normal(batch, 3, 8), attn_mask=mask), layer)
        found = any("mask[:, None]" in str(warning.message) for warning in recwarn)
        recwarn.clear()
        return found

    assert [warns(2, 2), warns(2, 2, 1), warns(2, 1), warns(3, 2)] == [True, False, False, False]


@pytest.mark.parametrize("case", PADDLE["functions"], ids=lambda case: f"{case[0]}-{case[2]}")
def test_the_attention_functions_match_paddle(case):
    name, arrays, options, expected = case

    def loss(*inputs):
        outputs = jax.tree.leaves(getattr(F, name)(*inputs, *arrays[3:], **options))
        return jnp.sin(outputs[0]).sum(), outputs

    gradients, outputs = quick_jit(jax.grad(loss, (0, 1, 2), has_aux=True))(*arrays[:3])
    chex.assert_trees_all_close([*outputs, *gradients], expected, **TOLERANCE)


def test_flashmask_with_a_window_blocks_and_the_log_of_the_sums():
    """Paddle's CPU build cannot run it."""
    query, key = normal(1, 200, 2, 4), normal(1, 200, 1, 4, seed=1)
    ends = np.where(np.arange(200) < 70, 70, 200).reshape(1, 1, 200, 1)
    options = {"causal": True, "window_size": 90, "return_softmax_lse": True}
    blocks = np.array([[[[1, 1], [0, 1]]]])
    call = quick_jit(lambda *x: F.flashmask_attention(*x, **options, block_mask=blocks))
    out, log_sums = call(query, key, key, ends)
    row, column = np.indices((200, 200))
    seen = (row - column >= 0) & (row - column <= 90) & (row < ends[0, 0, :, 0])
    seen &= (row < 128) | (column >= 128)
    scores = np.where(seen, np.einsum("qhd,kd->hqk", query[0], key[0, :, 0]) / 2, -np.inf)
    np.testing.assert_allclose(log_sums[0], logsumexp(scores, -1), **TOLERANCE)
    np.testing.assert_allclose(out[0].swapaxes(0, 1), softmax(scores, -1) @ key[0, :, 0], atol=1e-5)


def test_the_weights_are_those_that_the_output_was_made_of():
    x, options = normal(2, 9, 2, 4), {"dropout": 0.5, "return_softmax": True}
    out, weights = quick_jit(
        lambda x: F.flash_attention(x, x, x, **options, fixed_seed_offset=[1, 2])
    )(x)
    assert 0.3 < (weights == 0).mean() < 0.7
    np.testing.assert_allclose(out, np.einsum("bhqk,bkhd->bqhd", weights, x), **TOLERANCE)

    run = nnx.jit(lambda layer, x: layer(x, is_causal=True))
    fused, held = (run(attention(4, 2, 0.5, need_weights=b), x[:, :, 0]) for b in (False, True))
    np.testing.assert_allclose(fused, held[0], **TOLERANCE)


def test_a_cache_of_fixed_size_decodes_under_scan_as_paddles_growing_one():
    case = PADDLE["decoding"]
    layer = loaded(case)

    def decode(x):
        cache = layer.gen_cache(x, capacity=5)
        first, cache = layer(x[:, :2], cache=cache, is_causal=True)
        step = lambda cache, token: layer(token[:, None], cache=cache)[::-1]  # noqa: E731
        cache, rest = jax.lax.scan(step, cache, x[:, 2:].swapaxes(0, 1))
        return jnp.concatenate([first, rest[0]], 1), cache

    y, cache = quick_jit(decode)(case["x"])
    np.testing.assert_allclose(y, case["y"], **TOLERANCE)
    np.testing.assert_allclose(cache.key[:, :3].swapaxes(1, 2), case["cache"][0], **TOLERANCE)


def test_each_example_may_have_its_own_length_in_a_cache():
    value = np.arange(8.0, dtype="f4").reshape(2, 4, 1, 1)
    cache = nn.KeyValueCache(0 * value, value, np.array([1, 3]))
    new = np.full((2, 1, 1, 1), 9, "f4")
    out = jax.jit(lambda cache: cache.append(0 * new, new).attend(new))(cache)
    np.testing.assert_allclose(out.ravel(), [(0 + 9) / 2, (4 + 5 + 6 + 9) / 4], 1e-6)
    with pytest.raises(ValueError, match="room for 4 tokens, not 5"):
        cache.append(value[:, :2], value[:, :2])


@pytest.mark.parametrize("kernels", ["", "xla"])
def test_the_gradients_temporaries_grow_linearly(kernels, monkeypatch):
    monkeypatch.setenv("PADDLEJAX_KERNELS", kernels)
    layer = nnx.eval_shape(lambda: attention(768, 12))

    def temporaries(length):
        gradient = jax.grad(lambda layer, x: layer(x, is_causal=True).sum(), (0, 1))
        lowered = quick_jit(gradient).lower(layer, jax.ShapeDtypeStruct((1, length, 768), "f4"))
        return lowered.compile().memory_analysis().temp_size_in_bytes

    assert temporaries(32768) < 4.1 * (at_8192 := temporaries(8192))
    assert at_8192 < 500e6


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_embeddings_are_complex_rotations(interleaved):
    x, positions = normal(2, 3, 2, 8), np.array([[0, 1, 2], [7, 7, 900]])
    options = {"base": 500.0, "interleaved": interleaved}
    found = np.asarray(jax.jit(lambda *x: F.rotary_embedding(*x, **options))(x, positions))

    def as_complex(x):
        return x[..., ::2] + 1j * x[..., 1::2] if interleaved else x[..., :4] + 1j * x[..., 4:]

    turns = np.exp(1j * positions[..., None, None] * 500.0 ** (-np.arange(4) / 4))
    np.testing.assert_allclose(as_complex(found), as_complex(x) * turns, atol=1e-4)
    partly = F.rotary_embedding(x, frequencies=[1.0], interleaved=interleaved)
    np.testing.assert_array_equal(partly[..., 2:], x[..., 2:])


def test_rms_norm_sums_16_bits_in_float32():
    x = (300 * normal(3, 2, 4)).astype(np.float16)
    layer = nn.RMSNorm((2, 4), weight_attr=jax.nn.initializers.constant(2), rngs=nnx.Rngs(0))
    found, wide = layer(x), np.float64(x)
    assert found.dtype == np.float16
    np.testing.assert_allclose(
        found, 2 * wide / np.sqrt((wide**2).mean((1, 2), keepdims=True)), 1e-3
    )
