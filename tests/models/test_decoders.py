"""GPT-2 and Llama against transformers, and their draws against the distribution that is meant."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx
from scipy import special, stats

from paddlejax import io, models
from paddlejax.models import _generation
from tests.support import seeded, store
from tests.support.compiling import quick_jit
from tests.support.published import from_the_hub, publish

TORCH = store.load("torch_decoders")
TINY = TORCH["tiny"]


def family(name):
    return models.Gpt2 if "gpt2" in name else models.Llama


def load(folder, name, edit=lambda state: state, **settings):
    return family(name).from_pretrained(publish(folder, TINY[name], edit, **settings))


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def tiny(request, tmp_path_factory):
    return load(tmp_path_factory.mktemp("tiny"), request.param), TINY[request.param]


def padded(rows, side):
    """Ids, with one that has no embedding as padding, and the mask."""
    longest = max(map(len, rows))
    gaps = [[-1] * (longest - len(row)) for row in rows]
    ids = np.array([g + r if side == "left" else r + g for g, r in zip(gaps, rows, strict=True)])
    return ids, ids >= 0


def assert_logits(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max(), rtol=0)


def check_against_transformers(model, case):
    ids, mask = padded(case["rows"], "left")
    logits = quick_jit(lambda model, *x: model(*x)[..., :: case["stride"]])(model, ids, mask)
    for found, is_real, expected in zip(np.asarray(logits), mask, case["logits"], strict=True):
        assert_logits(found[is_real], expected)
    generated = model.generate(ids, 16, attention_mask=mask, eos_token_id=())
    np.testing.assert_array_equal(generated, np.concatenate([ids, case["new"]], 1))


@pytest.mark.parametrize("name", TINY)
def test_tiny_decoders_match_transformers(name, tmp_path):
    check_against_transformers(load(tmp_path, name), TINY[name])


@pytest.mark.parametrize("name", TORCH["published"])
def test_published_decoders_match_transformers(name):
    check_against_transformers(from_the_hub(family(name), name), TORCH["published"][name])


def test_a_prompt_gives_the_same_alone_and_padded_on_the_right(tiny):
    model, case = tiny
    ids, mask = padded(case["rows"], "right")
    new = model.generate(ids, 16, attention_mask=mask, eos_token_id=())[:, -16:]
    np.testing.assert_array_equal(new, case["new"])
    assert_logits(jax.jit(type(model).__call__)(model, ids[:1])[0], case["logits"][0])
    np.testing.assert_array_equal(model.generate(ids[:1], 16, eos_token_id=())[:, 7:], new[:1])
    programs = _generation._loop._cache_size()
    np.testing.assert_array_equal(
        model.generate(ids[1:, :3], 5, eos_token_id=())[0, 3:], new[1, :5]
    )
    assert _generation._loop._cache_size() == programs


def test_a_row_stops_at_its_end_token(tiny):
    model, case = tiny
    (ids, mask), end = padded(case["rows"], "left"), int(case["new"][0, 2])
    expected = np.where(np.cumsum(case["new"] == end, 1) > (case["new"] == end), 39, case["new"])
    generate = jax.jit(
        lambda mask: model.generate(ids, 16, attention_mask=mask, eos_token_id=end, pad_token_id=39)
    )
    np.testing.assert_array_equal(generate(mask)[:, 7:], expected)


def test_packed_and_padded_rows_have_the_loss_and_gradient_of_their_documents(tiny):
    model, case = tiny
    lengths = [len(row) for row in case["rows"]]
    packed, segments = np.concatenate(case["rows"])[None], np.repeat([4, 1], lengths)[None]
    ids, mask = padded(case["rows"], "left")

    @quick_jit
    def both(model):
        return (
            jax.value_and_grad(lambda model: model.loss(packed, segment_ids=segments))(model),
            jax.value_and_grad(lambda model: model.loss(ids, mask))(model),
        )

    one, other = both(nnx.merge(*nnx.split(model)))
    assert one[0] == pytest.approx(np.average(case["losses"], weights=np.subtract(lengths, 1)))
    for found, expected in zip(*map(jax.tree.leaves, (one, other)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_steps_through_the_cache_fit_in_scan(tiny):
    model, case = tiny

    def step(cache, token):
        logits, cache = model(token[None, None], cache=cache)
        return cache, logits[0, 0]

    scan = quick_jit(lambda ids: jax.lax.scan(step, model.gen_cache(1, 6), ids)[1])
    logits = scan(np.array(case["rows"][0]))
    assert_logits(logits[:6], case["logits"][0][:6])
    assert np.isnan(logits[6]).all()  # The cache was full.


def test_a_decoder_exports_for_any_batch_and_length(tiny):
    model, case = tiny
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, length"), jnp.int32)
    exported = jax.export.export(jax.jit(lambda ids: model(ids)))(spec)
    assert_logits(exported.call(np.int32(case["rows"][1:]))[0], case["logits"][1])


def test_generation_leaves_out_dropout_and_repeats_with_its_key(tmp_path):
    case = TINY["gpt2"]
    model = models.Gpt2.from_pretrained(publish(tmp_path, case), rngs=nnx.Rngs(0))
    model.train()

    def draw(seed, temperature):
        options = {"temperature": temperature, "top_p": 0.9, "key": jax.random.key(seed)}
        return model.generate(case["rows"][:1], 16, **options, eos_token_id=())[0, 7:].tolist()

    assert draw(0, 1e-6) == case["new"][0].tolist()
    assert draw(0, 2.0) == draw(0, 2.0) != draw(1, 2.0)
    assert not model.embeddings.dropout.deterministic


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"),
    [(0.7, None, None), (1.0, 3, None), (1.3, None, 0.8), (1.0, 4, 0.8), (1.0, 99, 0.0)],
)
def test_draws_follow_the_cut_distribution(temperature, top_k, top_p):
    logits = np.array([0.3, 2.0, -np.inf, 1.5, -1.0, 1.0, 0.0], np.float32)
    order = np.argsort(-logits)[:top_k]
    p = special.softmax(logits[order] / np.float64(temperature))
    kept = 1 + (np.cumsum(p) < top_p).sum() if top_p is not None else np.count_nonzero(p)
    sampling = _generation.Sampling.of(temperature, top_k, top_p, jax.random.key(0))
    choose = jax.jit(_generation.Sampling.choose)
    counts = np.bincount(choose(sampling, np.tile(logits, (4000, 1)), 0), minlength=7)[order[:kept]]
    assert counts.sum() == 4000
    assert kept == 1 or stats.chisquare(counts, 4000 * p[:kept] / p[:kept].sum()).pvalue > 1e-3


def test_an_id_with_no_embedding_gives_minus_one(tiny):
    new = tiny[0].generate([[1, 2], [1, 40]], 3, eos_token_id=())[:, 2:]
    assert (np.asarray(new) == -1).tolist() == [[False] * 3, [True] * 3]


def test_shards_and_the_end_tokens_of_a_generation_config(tmp_path):
    whole = io.state_dict(load(tmp_path, "llama"))
    (tmp_path / "model.safetensors").unlink()
    state = seeded.torch_weights(TINY["llama"]["shapes"])
    files = {key: f"part-{int('mlp' in key)}.safetensors" for key in state}
    for name in set(files.values()):
        safetensors.numpy.save_file(
            {k: state[k] for k in state if files[k] == name}, tmp_path / name
        )
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [5, 6]}')
    model = models.Llama.from_pretrained(tmp_path)
    np.testing.assert_equal(io.state_dict(model), whole)
    assert model.eos_token_id == (5, 6)


@pytest.mark.parametrize("name", ["gpt2, untied", "llama"])
def test_weights_in_our_own_keys(name, tmp_path):
    state = {key: x.copy() for key, x in io.state_dict(load(tmp_path, name)).items()}
    np.testing.assert_equal(io.state_dict(load(tmp_path, name, lambda _: state)), state)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("llama", {"rope_scaling": {"type": "yarn", "factor": 4}}, "rope_type='yarn'"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic"}}, "rope_type='dynamic'"),
        ("llama", {"rope_parameters": {"rope_type": "llama3"}}, "needs factor"),
        ("llama", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ("llama", {"rope_interleaved": True}, "rope_interleaved"),
        ("llama", {"model_type": "mistral"}, "model_type='mistral'"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("llama", {"tie_word_embeddings": True}, "a head of its own"),
        ("llama", {"num_key_value_heads": 4}, "another shape"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("gpt2", {"scale_attn_weights": False}, "scale_attn_weights"),
        ("gpt2", {"activation_function": "quick_gelu"}, "activation_function"),
    ],
)
def test_what_would_be_computed_wrongly_is_refused_by_name(name, settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, name, **settings)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: model([1, 2]), r"input_ids must be integers \[batch, length\]"),
        (lambda model: model(np.ones((1, 25), int)), "at most 24 tokens"),
        (lambda model: model([[1, 2]], [[1]]), r"attention_mask must have shape \(1, 2\)"),
        (lambda model: model.generate([[1, 2]], 24), "at most 24 tokens, got 25"),
        (lambda model: model.generate([[1]], 2, attention_mask=[[0]]), "row 0 has none"),
        (lambda model: model.generate([[1]], 2, top_k=5), "needs key="),
        (lambda model: model.generate([[1]], 2, top_p=1.5), "top_p must be"),
        (lambda model: model.generate([[1]], -1), "max_new_tokens must be"),
    ],
)
def test_mistakes_are_named(mistake, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        mistake(load(tmp_path, "gpt2"))
