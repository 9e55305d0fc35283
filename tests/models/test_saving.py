"""Packed models, and `save_pretrained`. `scripts/round_trip.py` has torch open what it writes."""

import json

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

from paddlejax import asp, io, models, nn
from tests.support import seeded, store
from tests.support.published import publish

PRETRAINED, DECODERS = store.load("torch_pretrained"), store.load("torch_decoders")["tiny"]
CASES = {
    **{name: (models.Bert, case) for name, case in PRETRAINED["tiny_berts"].items()},
    **{name: (models.Gpt2 if "gpt" in name else models.Llama, x) for name, x in DECODERS.items()},
    "resnet": (models.ResNet, PRETRAINED["seeded_resnets"]["timm"]),
}
IDS = np.array([[3, 7, 19, 4]])


def loaded(folder, name):
    family, case = CASES[name]
    return family.from_pretrained(publish(folder, case))


@pytest.mark.parametrize("name", CASES)
def test_a_saved_folder_has_torchs_keys_arrays_and_settings(name, tmp_path):
    model, (family, case) = loaded(tmp_path, name), CASES[name]
    model.save_pretrained(tmp_path / "saved")
    arrays = safetensors.numpy.load_file(tmp_path / "saved" / "model.safetensors")
    floats = {key: array for key, array in arrays.items() if array.dtype == np.float32}
    np.testing.assert_equal(floats, seeded.torch_weights(case["shapes"]))
    config, original = (
        json.loads((tmp_path / "saved" / "config.json").read_text()),
        json.loads(case["config"]),
    )
    changed = {key for key, value in original.items() if config.get(key) != value}
    assert changed <= {"transformers_version", "rope_parameters", "label2id"}
    again = family.from_pretrained(tmp_path / "saved")
    assert getattr(again, "_frequencies", None) == getattr(model, "_frequencies", None)


def test_a_model_that_was_never_published_saves_its_arguments(tmp_path):
    sizes = {"vocab_size": np.int64(20), "hidden_size": 8, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "intermediate_size": 4}
    for model in (
        models.Bert(**sizes, head="sequence", num_labels=3, layer_norm_eps=0.5, rngs=nnx.Rngs(0)),
        models.Llama(**sizes, rope_theta=7.0, rngs=nnx.Rngs(0)),
    ):
        model.eval()
        model.save_pretrained(tmp_path)
        run = jax.jit(lambda model: model(IDS))
        np.testing.assert_array_equal(run(type(model).from_pretrained(tmp_path)), run(model))


@pytest.mark.parametrize("name", ["gpt2", "llama", "sequence"])
def test_a_packed_model_computes_saves_and_loads_as_the_pruned_one(name, tmp_path):
    pruned = asp.prune_model(loaded(tmp_path, name))[0]
    packed, run = nn.pack_sparse(pruned), jax.jit(lambda model: model(IDS))
    kinds = [{type(module) for _, module in nnx.iter_modules(x)} for x in (pruned, packed)]
    assert kinds[0] - kinds[1] == {nn.Linear}
    np.testing.assert_allclose(run(packed), run(pruned), atol=1e-5)
    for as_packed, expected in ((True, packed), (False, pruned)):
        packed.save_pretrained(tmp_path, packed=as_packed)
        assert len(list(tmp_path.glob("*.safetensors"))) == 1
        again = type(pruned).from_pretrained(tmp_path)
        np.testing.assert_equal(io.state_dict(again), io.state_dict(expected))


def test_a_packed_decoder_generates_exports_and_trains(tmp_path):
    pruned = asp.prune_model(loaded(tmp_path, "llama"))[0]
    packed = nn.pack_sparse(pruned)
    np.testing.assert_array_equal(packed.generate(IDS, 8), pruned.generate(IDS, 8))
    io.export_model(packed, tmp_path / "export", IDS)
    exported = io.load_exported(tmp_path / "export")
    np.testing.assert_allclose(exported(IDS), nnx.jit(lambda model: model(IDS))(pruned), atol=1e-5)
    sparse, dense = map(nnx.jit(nnx.grad(lambda model: model.loss(IDS))), (packed, pruned))
    kept = dense["lm_head"]["weight"][...] * (pruned.lm_head.weight[...] != 0)
    assert sparse["lm_head"]["packed_v1"]["values"][...].sum() == pytest.approx(
        float(kept.sum()), abs=1e-5
    )


def test_only_what_is_2_4_and_not_tied_is_packed():
    layers = [nn.Linear(4, 4, rngs=nnx.Rngs(0)) for _ in range(4)]
    for layer in layers[1:]:
        layer.weight[...] *= np.eye(4)
    layers[3].weight = layers[2].weight
    model = nn.Sequential(*layers, layers[1])
    packed = nn.pack_sparse(model)
    assert [isinstance(x, nn.SparseLinear) for x in packed] == [False, True, False, False, True]
    assert packed[1] is packed[4]
    assert packed[2].weight is packed[3].weight
    assert type(model[1]) is nn.Linear


def test_timm_has_no_resnet_20(tmp_path):
    with pytest.raises(ValueError, match="no ResNet-20"):
        models.resnet20(rngs=nnx.Rngs(0)).save_pretrained(tmp_path / "saved")
    assert not list(tmp_path.iterdir())
