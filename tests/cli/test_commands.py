import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from paddlejax import asp
from tests.cli.commands import refusal, run
from tests.support import processes
from tests.support.helpers import COMPILATION_CACHE, ROOT, run_python
from tests.training.one_block import one_block
from tests.training.runs import PLAIN, contents


def metrics_in(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """A short run of the main job, as a real process outside the checkout."""
    home = tmp_path_factory.mktemp("digits")
    command = [sys.executable, "-m", "paddlejax", "train", "--out", "run", "--epochs", "8"]
    variables = processes.environment(cache=COMPILATION_CACHE)
    return home / "run", subprocess.run(
        command, cwd=home, env=variables, capture_output=True, text=True, check=True
    )


def test_the_main_job_learns_and_reports(digits):
    folder, process = digits
    assert sorted(f.name for f in folder.iterdir()) == [
        "checkpoints",
        "curves.png",
        "metrics.json",
        "model.pdparams",
        "model.safetensors",
        "run.json",
    ]
    metrics = metrics_in(folder)
    assert min(metrics["accuracy"].values()) > 0.95
    assert (metrics["density"], len(metrics["history"]), metrics["format_version"]) == (0.5, 8, 1)
    assert f"{metrics['accuracy']['averaged']:.2%}" in process.stdout
    assert "100%|" in process.stderr
    assert "10 classes: 0, 1, 2, 3, 4, 5, 6, 7, 8, 9\n" in process.stderr.partition("%|")[0]
    assert "%|" not in process.stdout
    assert Image.open(folder / "curves.png").size == (1200, 480)


def test_metrics_keep_every_key_of_version_1(digits):
    sample = json.loads((ROOT / "tests/formats/metrics-v1.json").read_text())
    metrics = metrics_in(digits[0])
    assert metrics.keys() >= sample.keys()
    for group in ("accuracy", "images", "settings"):
        assert metrics[group].keys() >= sample[group].keys()


def test_every_layer_with_four_inputs_is_2_to_4(digits):
    weights = safetensors.numpy.load_file(digits[0] / "model.safetensors")
    layers = {key: weight for key, weight in weights.items() if weight.ndim > 1}
    assert asp.calculate_density(layers.pop("conv1.weight")) == 1
    assert len(layers) == 21
    for key, weight in layers.items():
        assert asp.check_sparsity(weight, input_axis=0 if key == "fc.weight" else 1), key


def test_predict_repeats_the_averaged_accuracy(digits):
    status, out, err = run("predict", digits[0])
    assert (status, len(out.splitlines())) == (0, 359)
    assert f"{metrics_in(digits[0])['accuracy']['averaged']:.2%} of 359" in err


def test_a_finished_run_says_so_and_is_kept(digits):
    before = contents(digits[0])
    status, out, _ = run("train", "--out", digits[0], "--epochs", 8, "--batch-size", 64)
    assert (status, out.startswith("Resumed at step 184 of 184. The run is finished")) == (0, True)
    message = refusal("train", "--out", digits[0], "--sparsity", "none", "--batch-size", 32)
    assert (
        ": --epochs was 8 and is now 60; --sparsity was 2:4 and is now none;"
        " --batch-size was 64 and is now 32. "
    ) in message
    assert "--overwrite" in message
    assert contents(digits[0]) == before


def test_an_earlier_release_s_results_are_kept(tmp_path):
    (tmp_path / "metrics.json").write_text("earlier")
    before = contents(tmp_path)
    assert "--overwrite" in refusal("train", "--out", tmp_path)
    assert contents(tmp_path) == before


@pytest.fixture
def colours(tmp_path):
    """Two classes that a model of one block tells apart, and that model."""
    random = np.random.default_rng(0)
    for name, colour in {"=red\t$x$": (200, 30, 30), "blå": (30, 30, 200)}.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        for i in range(10):
            pixels = np.uint8(colour + random.integers(0, 40, (8 + i % 2, 8, 3)))
            Image.fromarray(pixels).save(
                tmp_path / "data" / name / f"{i}.{'JPG' if i % 3 else 'png'}"
            )
    with one_block():
        yield tmp_path / "data"


def test_a_folder_in_bfloat16_over_an_earlier_run(colours, tmp_path):
    (tmp_path / "metrics.json").write_text("earlier")
    options = ["--epochs", 8, "--dtype", "bfloat16", "--sparsity", "1:4", "--augment", "flip"]
    assert run("train", colours, "--out", tmp_path, "--overwrite", *options)[0] == 0
    metrics = metrics_in(tmp_path)
    assert (metrics["accuracy"]["averaged"], metrics["density"]) == (1, 0.25)
    rows = [line.split("\t") for line in run("predict", tmp_path, colours)[1].splitlines()]
    assert [name for _, name, _ in rows] == ["=red\\t$x$"] * 10 + ["blå"] * 10
    assert run("predict", tmp_path, colours / "blå" / "0.png")[1].split("\t")[1] == "blå"
    (colours / "blå").rename(colours / "Blue")
    notes = run("predict", tmp_path, colours)[2]
    assert "count as wrong: Blue" in notes
    assert "50.00%" in notes


def test_another_model_without_pruning(colours, tmp_path):
    options = ["--model", "resnet18", *PLAIN, "--epochs", 1]
    assert run("train", colours, "--out", tmp_path, *options)[0] == 0
    metrics = metrics_in(tmp_path)
    assert (metrics["accuracy"]["sparse"], metrics["pruned"]) == (None, [])
    assert metrics["density"] > 0.999
    weights = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    assert (weights["conv1.weight"].shape, weights["fc.weight"].shape) == ((64, 3, 7, 7), (64, 2))


def test_divergence_is_named_and_leaves_nothing(colours, tmp_path):
    message = refusal("train", colours, "--out", tmp_path / "run", *PLAIN, "--learning-rate", 1e9)
    assert "diverged" in message
    assert "--learning-rate" in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "--out"),
        (["train", "--out", "run", "--epochs", "0"], "positive integer"),
        (["train", "--out", "run", "--epochs", "2147483647"], "the limit is 2,147,483,647"),
        (["train", "--out", "run", "--sparsity", "4:2"], "such as 2:4"),
        (["train", "--out", "run", "--model", "vgg"], "resnet152"),
        (["train", "--out", "run", "--learning-rate", "nan"], "positive number"),
        (["train", "--out", "run", "--image-size", "8"], "folders of images only"),
        (["train", "--out", "run", "--augment", "crop"], "folders of images only"),
        (["train", "--out", "run", "missing.npz"], "missing.npz does not exist"),
        (["train", "--out", "run", "model.safetensors"], "neither an .npz"),
        (["train", "--out", "model.safetensors/run"], "not a folder"),
        (["predict", "missing"], "holds no model.safetensors"),
        (["predict", "."], "damaged"),
    ],
)
def test_mistakes_exit_2_with_one_message(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.safetensors").write_text("no weights")
    assert message in refusal(*arguments)
    assert not (tmp_path / "run").exists()


def test_help_and_mistakes_in_the_arguments_load_no_jax():
    output = run_python("""
        import sys
        from tests.cli.commands import run
        print(run("train", "--help")[0], run("train", "--epochs", 0)[0], "jax" in sys.modules)
    """)
    assert output == "0 2 False"


def test_a_missing_extra_is_named(tmp_path):
    output = run_python(f"""
        import sys
        sys.modules["PIL"] = None
        sys.stderr = sys.stdout
        from paddlejax.cli import main
        print(main(["train", "--out", {str(tmp_path)!r}]))
    """)
    assert "train extra" in output
    assert output.endswith("2")
