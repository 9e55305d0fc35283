"""Attention layers and fused ops, against recorded Paddle and against NumPy."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.special import softmax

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


def test_a_layer_runs_on_a_kernel():
    case, options = PADDLE["layers"][4], {"implementation": "mosaic_tpu", "interpret": True}
    layer = loaded(case, **options)
    lowered = jax.jit(lambda *inputs: layer(*inputs)).lower(*case["inputs"])
    assert "callback" in lowered.as_text()  # The interpreter, which runs on the host.
    check_against_paddle(case, **options)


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
        (lambda: encoder(activation="linear"), "activation must be one of 'elu'"),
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
