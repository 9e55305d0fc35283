import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

from paddlejax import asp, io, models
from paddlejax._core.paths import leaves_by_path
from paddlejax.models._resnet_weights import resnet_state_from_torch
from tests.support import seeded, store
from tests.support.published import from_the_hub, publish

TORCH = store.load("torch_pretrained")
TOKENS, BERTS = TORCH["tokens"], TORCH["tiny_berts"]
load_bert = models.Bert.from_pretrained


@jax.jit
def run(model, *inputs, **keywords):
    return model(*inputs, **keywords)


def without(part):
    return lambda state: {key: array for key, array in state.items() if part not in key}


def assert_same_state(model, other):
    np.testing.assert_equal(io.state_dict(model), io.state_dict(other))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return load_bert(publish(tmp_path_factory.mktemp("plain"), BERTS["plain"]))


@pytest.mark.parametrize("kind", ["plain", "token", "sequence"])
def test_tiny_berts_match_transformers(tmp_path, kind):
    model = load_bert(publish(tmp_path, BERTS[kind]))
    outputs = jax.tree.leaves(run(model, **TOKENS))
    for found, expected in zip(outputs, BERTS[kind]["outputs"], strict=True):
        np.testing.assert_allclose(found, expected, atol=5e-6)
    assert model.labels == (("O", "B-PER", "I-PER") if kind == "token" else None)


def test_the_default_mask_hides_padding_and_any_batch_size_exports(plain):
    shape = jax.export.symbolic_shape("batch, length")
    spec = jax.ShapeDtypeStruct(shape, jnp.int32)
    exported = jax.export.export(jax.jit(lambda ids, types: tuple(plain(ids, types))))(spec, spec)
    states, _ = exported.call(TOKENS["input_ids"], TOKENS["token_type_ids"])
    np.testing.assert_allclose(states, BERTS["plain"]["outputs"][0], atol=5e-6)


def test_old_names_a_prefix_buffers_and_a_language_head(tmp_path, plain):
    def aged(state):
        names = {"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}
        for new, old in names.items():
            state = {key.replace(new, old): array for key, array in state.items()}
        state["embeddings.position_ids"] = np.arange(6)[None]
        return {f"bert.{key}": a for key, a in state.items()} | {"cls.predictions.bias": np.ones(3)}

    folder = publish(tmp_path, BERTS["plain"], aged, architectures=["BertForMaskedLM"])
    assert_same_state(load_bert(str(folder)), plain)


def test_shards_in_half_precision(tmp_path, plain):
    publish(tmp_path, BERTS["plain"])
    (tmp_path / "model.safetensors").unlink()
    state = seeded.torch_weights(BERTS["plain"]["shapes"])
    files = {key: f"part-{int('embeddings' in key)}.safetensors" for key in state}
    for name, dtype in [("part-0.safetensors", np.float16), ("part-1.safetensors", jnp.bfloat16)]:
        part = {key: array.astype(dtype) for key, array in state.items() if files[key] == name}
        safetensors.numpy.save_file(part, tmp_path / name)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    found = io.state_dict(load_bert(tmp_path))
    for key, array in io.state_dict(plain).items():
        rounded = array.astype(jnp.bfloat16 if "embeddings" in key else np.float16)
        np.testing.assert_array_equal(found[key], rounded.astype(np.float32), strict=True)
    (tmp_path / "part-1.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match="lacks part-1"):
        load_bert(tmp_path)


def test_weights_in_paddles_keys(tmp_path, plain):
    state = {key: array.copy() for key, array in io.state_dict(plain).items()}
    assert_same_state(load_bert(publish(tmp_path, BERTS["plain"], lambda _: state)), plain)


def test_a_new_head_on_an_encoder_with_no_pooler(tmp_path, plain):
    publish(tmp_path, BERTS["plain"], without("pooler"))
    assert load_bert(tmp_path).pooler is None
    with pytest.raises(ValueError, match="needs rngs="):
        load_bert(tmp_path, head="token", num_labels=4)
    state = io.state_dict(load_bert(tmp_path, head="sequence", num_labels=4, rngs=nnx.Rngs(0)))
    assert state.pop("classifier.weight").shape == (8, 4)
    assert 0.01 < state.pop("bert.pooler.dense.weight").std() < 0.03
    for key, array in without("pooler")(io.state_dict(plain)).items():
        np.testing.assert_array_equal(state[f"bert.{key}"], array)


@pytest.mark.parametrize(
    ("options", "kept"),
    [({"num_labels": 3}, True), ({"num_labels": 4}, False), ({"head": "sequence"}, False)],
)
def test_a_published_head_is_kept_only_for_the_same_task(tmp_path, options, kept):
    options = {"num_labels": 3, **options}
    model = load_bert(publish(tmp_path, BERTS["token"]), **options, rngs=nnx.Rngs(0))
    bias = io.state_dict(model)["classifier.bias"]
    assert (bias.shape, bias.any(), bool(model.labels)) == ((options["num_labels"],), kept, kept)


def test_a_loaded_bert_trains_with_dropout_and_prunes_only_its_linear_layers(tmp_path):
    model = load_bert(publish(tmp_path, BERTS["token"]), rngs=nnx.Rngs(0))
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(model))
    masks = asp.get_masks(jax.eval_shape(asp.sparsify().init, nnx.state(model, nnx.Param)))
    assert len(masks) == 2 * 6 + 1
    model.train()
    drawn = jax.make_jaxpr(lambda model: model(**TOKENS))(model)
    assert str(drawn).count("name=_bernoulli") == 1 + 2 * 2 + 1
    assert str(drawn).count("u32[2,2,5,1] = random_bits") == 2  # The seeds of each attention.
    model = load_bert(tmp_path)
    model.train()
    with pytest.raises(ValueError, match="needs rngs="):
        run(model, **TOKENS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "roberta"}, "model_type='roberta'"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"is_decoder": True}, "is_decoder"),
        ({"hidden_act": "quick_gelu"}, "quick_gelu"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ({"architectures": ["BertForQuestionAnswering"]}, "head=None"),
        ({"architectures": ["BertForTokenClassification"]}, "no token head"),
        ({"num_hidden_layers": 1}, "Unexpected: encoder.layers.1"),
        ({"num_hidden_layers": 3}, "Missing: encoder.layers.2"),
        ({"vocab_size": 21}, "another shape or type: embeddings.word_embeddings.weight"),
    ],
)
def test_other_berts_are_refused(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        load_bert(publish(tmp_path, BERTS["plain"], **settings))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", b"{", "not valid JSON"),
        ("config.json", None, "no config.json"),
        ("model.safetensors", None, "no model.safetensors"),
        ("model.safetensors", b"\x08\0\0\0\0\0\0\0{", "truncated"),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_broken_folders_are_explained(tmp_path, file, content, message):
    path = publish(tmp_path, BERTS["plain"]) / file
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_bert(tmp_path)


def test_a_folder_may_hold_paddles_own_file(tmp_path, plain):
    (publish(tmp_path, BERTS["plain"]) / "model.safetensors").unlink()
    io.save(io.state_dict(plain), tmp_path / "model_state.pdparams")
    assert_same_state(load_bert(tmp_path), plain)
    io.save({"model": io.state_dict(plain), "epoch": 3}, tmp_path / "model_state.pdparams")
    with pytest.raises(ValueError, match="more than a state dict"):
        load_bert(tmp_path)


def test_only_a_name_needs_the_hub_package(tmp_path, monkeypatch, plain):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    config = publish(tmp_path, BERTS["plain"]) / "config.json"
    config.write_text(config.read_text(), "utf-8-sig")
    assert_same_state(load_bert(tmp_path), plain)
    with pytest.raises(ImportError, match="hub extra"):
        load_bert("owner/model")
    with pytest.raises(FileNotFoundError, match="no folder"):
        load_bert(str(tmp_path / "absent"))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"input_ids": np.ones(3, int)}, r"\[batch, length\]"),
        ({"input_ids": np.ones((1, 7), int)}, "at most 6 tokens"),
        ({**TOKENS, "attention_mask": np.ones((2, 4))}, "attention_mask"),
        ({**TOKENS, "token_type_ids": np.ones((2, 1), int)}, "token_type_ids"),
    ],
)
def test_bad_inputs_are_named(plain, inputs, message):
    with pytest.raises(ValueError, match=message):
        run(plain, **inputs)


@pytest.mark.parametrize("library", TORCH["seeded_resnets"])
def test_torchs_resnet_keys_become_paddles(library):
    shapes = TORCH["seeded_resnets"][library]["shapes"]
    state = resnet_state_from_torch({key: np.empty(shape, bool) for key, shape in shapes.items()})
    model = nnx.eval_shape(lambda: models.resnet18(num_classes=5, rngs=nnx.Rngs(0)))
    assert jax.tree.map(np.shape, state) == jax.tree.map(np.shape, leaves_by_path(nnx.state(model)))


@pytest.mark.parametrize("library", TORCH["seeded_resnets"])
def test_seeded_resnets_match_torch(tmp_path, library):
    case = TORCH["seeded_resnets"][library]
    counter = {"bn1.num_batches_tracked": np.array(7)}
    model = models.ResNet.from_pretrained(publish(tmp_path, case, lambda state: state | counter))
    np.testing.assert_allclose(run(model, seeded.images(32)), case["logits"], 1e-5, 1e-4)


def test_a_resnet_with_new_classes_from_a_lone_file(tmp_path):
    template = nnx.eval_shape(lambda: models.resnet20(in_channels=1, rngs=nnx.Rngs(0)))
    shapes = leaves_by_path(nnx.state(template)).items()
    state = store.seeded_weights({key: array.shape for key, array in shapes})
    np.testing.assert_equal(resnet_state_from_torch(state), state)
    safetensors.numpy.save_file(state, path := tmp_path / "small.safetensors")
    found = io.state_dict(models.ResNet.from_pretrained(path, num_classes=3, rngs=nnx.Rngs(0)))
    assert found["fc.weight"].shape == (64, 3)
    np.testing.assert_equal(without("fc")(found), without("fc")(state))
    assert models.ResNet.from_pretrained(tmp_path, num_classes=0).fc is None


@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "resnetblur50"},
        {"global_pool": "max"},
        {"model_args": {"output_stride": 8}},
        {"model_type": "resnet", "downsample_in_bottleneck": True},
        {"model_type": "bert"},
    ],
)
def test_other_resnets_are_refused(tmp_path, settings):
    with pytest.raises(ValueError, match="outputs would be wrong"):
        models.ResNet.from_pretrained(publish(tmp_path, {"config": "{}", "shapes": {}}, **settings))


def test_weights_of_another_model_are_no_resnet(tmp_path):
    with pytest.raises(ValueError, match="not a plain ResNet"):
        models.ResNet.from_pretrained(publish(tmp_path, {**BERTS["plain"], "config": "{}"}))


@pytest.mark.parametrize("name", TORCH["published_berts"])
def test_published_berts_match_torch(name):
    case = TORCH["published_berts"][name]
    output = jax.tree.leaves(run(from_the_hub(models.Bert, name), **case["inputs"]))[-1]
    np.testing.assert_allclose(output, case["output"], rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", TORCH["published_resnets"])
def test_published_resnets_match_torch(name):
    logits = run(from_the_hub(models.ResNet, name), seeded.images(224))
    np.testing.assert_allclose(logits, TORCH["published_resnets"][name], rtol=0, atol=1e-4)


def test_a_trained_head_beside_the_base_model_s_config_is_kept(tmp_path):
    trained = load_bert(publish(tmp_path / "own", BERTS["token"]))
    folder = publish(tmp_path / "base", BERTS["token"], architectures=["BertForMaskedLM"])
    assert_same_state(load_bert(folder, head="token"), trained)
    assert_same_state(load_bert(folder, head="token", num_labels=3, rngs=nnx.Rngs(0)), trained)
    with pytest.warns(UserWarning, match="holds a classifier"):
        load_bert(folder)


def test_every_file_comes_from_the_commit_of_the_first(tmp_path, monkeypatch, plain):
    commit, asked = publish(tmp_path / ("a" * 40), BERTS["plain"]), []

    def download(name, file, revision):
        asked.append(revision)
        return str(commit / file)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert_same_state(load_bert("owner/model"), plain)
    assert asked == [None, commit.name]


@pytest.mark.parametrize("known_absent", [False, True])
def test_an_outage_of_the_hub_is_told_from_an_absent_file(monkeypatch, recwarn, known_absent):
    import huggingface_hub

    def download(name, file, revision):
        raise huggingface_hub.errors.LocalEntryNotFoundError("uncached") from OSError("503")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    cached = object() if known_absent else None
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, revision: cached)
    with pytest.raises(FileNotFoundError) as raised:
        models.ResNet.from_pretrained("owner/model")
    warned = any("config.json" in str(warning.message) for warning in recwarn)
    assert ("503" in str(raised.value), warned) == (not known_absent, not known_absent)
