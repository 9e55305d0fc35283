"""`train --init`."""

import functools
import json

import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

from paddlejax import io, models
from paddlejax.training.data import datasets
from paddlejax.training.initial import Start
from paddlejax.training.runtime.errors import UserError
from tests.cli.commands import refusal
from tests.support import processes
from tests.support.helpers import COMPILATION_CACHE, ROOT

TRAINED = ROOT / "tests/formats/model-v1.safetensors"
WEIGHTS = safetensors.numpy.load_file(TRAINED)


@functools.cache
def blank(classes, channels):
    return nnx.eval_shape(
        lambda: models.resnet20(num_classes=classes, in_channels=channels, rngs=nnx.Rngs(0))
    )


def loaded(path, classes=10, channels=1):
    model = nnx.clone(blank(classes, channels))
    io.set_state_dict(model.fc, {"weight": np.ones((64, classes)), "bias": np.ones(classes)})
    Start.read(path, None).load_into(model)
    return io.state_dict(model)


def in_torch(weights):
    renamed = {
        key.replace("._mean", ".running_mean").replace("._variance", ".running_var"): value
        for key, value in weights.items()
    }
    return {**renamed, "fc.weight": weights["fc.weight"].T, "bn1.num_batches_tracked": np.array(9)}


@pytest.mark.parametrize("content", [WEIGHTS, {"epoch": 3, 0: {"net": WEIGHTS}}, in_torch(WEIGHTS)])
def test_the_weights_are_found(tmp_path, content):
    io.save(content, tmp_path / "start")
    np.testing.assert_equal(loaded(tmp_path / "start"), WEIGHTS)


def test_other_classes_keep_all_but_the_last_layer():
    head = {"fc.weight": np.ones((64, 3)), "fc.bias": np.ones(3)}
    np.testing.assert_equal(loaded(TRAINED, classes=3), WEIGHTS | head)


def test_weights_that_do_not_fit_are_named(tmp_path):
    path = tmp_path / "start"
    with pytest.raises(UserError, match="1 channels, but these have 3"):
        loaded(TRAINED, channels=3)
    for content, message in (
        ({"w": np.ones(1)}, "no ResNet"),
        ({"conv1.weight": WEIGHTS["conv1.weight"]}, "none of resnet18"),
        (WEIGHTS | {"bn1.bias": np.ones(3)}, "another shape: bn1.bias"),
        (WEIGHTS | {"bn1.bias": np.full(16, np.nan)}, "NaN"),
    ):
        io.save(content, path)
        with pytest.raises(UserError, match=message):
            loaded(path)
    train = "train", "--out", tmp_path / "run", "--init"
    assert "holds a resnet20" in refusal(*train, TRAINED, "--model", "resnet18")
    assert "is text" in refusal(*train, ROOT / "README.md")


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "resnet", "hidden_act": "gelu"},
        {"model_type": "resnet", "downsample_in_bottleneck": True},
        {"architecture": "resnetblur18"},
        {"architecture": "resnet18", "model_args": {"output_stride": 8}},
        {"model_args": ["output_stride"]},
    ],
)
def test_the_variants_that_from_pretrained_refuses_are_refused(tmp_path, config):
    (file := tmp_path / "model.safetensors").write_bytes(TRAINED.read_bytes())
    (tmp_path / "config.json").write_text(json.dumps(config))
    for path in (tmp_path, file):
        with pytest.raises(UserError, match=r"outputs would be wrong.*config\.json"):
            Start.read(path, None)
    (tmp_path / "config.json").write_text('{"model_type": "resnet", "hidden_act": "relu"}')
    assert Start.read(tmp_path, None).model == "resnet20"


def test_a_trained_model_learns_new_classes_at_once_and_is_written_for_paddle(tmp_path):
    digits = datasets.digits()
    np.savez(tmp_path / "data.npz", images=digits.pixels, labels=digits.labels.astype(int) % 3)
    out = tmp_path / "run"
    train = ["train", tmp_path / "data.npz", "--out", out, "--epochs=1", "--init", TRAINED]
    [result] = processes.run_job(
        ["-m", "paddlejax", *train], cache=COMPILATION_CACHE, **processes.UNOPTIMIZED
    )
    assert "fc starts afresh" in result.stderr
    assert json.loads((out / "metrics.json").read_text())["accuracy"]["averaged"] > 0.9
    written = safetensors.numpy.load_file(out / "model.safetensors")
    np.testing.assert_equal(io.load(out / "model.pdparams"), written)
    np.testing.assert_allclose(written["conv1.weight"], WEIGHTS["conv1.weight"], atol=0.1)
