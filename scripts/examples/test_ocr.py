"""The OCR example reads with the published models, and its recipe teaches a small one."""

import re

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from paddlejax import asp, inference
from scripts.examples import ocr
from tests.support.program_files import PUBLISHED, legacy_op, legacy_program, write_weights


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="needs ../shared")
def test_a_picture_is_read_in_order(tmp_path, capsys):
    picture = Image.new("RGBA", (400, 150))  # Transparent black, as in many a screenshot.
    for place, text in [((250, 86), "$42.50"), ((20, 20), "Hello JAX 2026"), ((20, 90), "Total")]:
        ImageDraw.Draw(picture).text(place, text, "black", ImageFont.truetype(ocr.PLAIN, 28))
    picture.save(tmp_path / "bill.png")
    ocr.main(["read", str(PUBLISHED), str(tmp_path / "bill.png")])
    assert capsys.readouterr().out == "Hello JAX 2026\nTotal\n$42.50\n"


def test_tuning_lowers_the_loss_and_saves_a_sparse_recogniser(tmp_path, capsys):
    """The recogniser is one convolution, which takes a frame from every eight columns."""
    window = {"strides": [48, 8], "paddings": [0, 0], "dilations": [1, 1], "groups": 1}
    ops = [
        legacy_op("conv2d", {"Input": "x", "Filter": "filter"}, {"Output": "a"}, **window),
        legacy_op("flatten_contiguous_range", {"X": "a"}, {"Out": "b"}, start_axis=2, stop_axis=3),
        legacy_op("matmul_v2", {"X": "b", "Y": "head"}, {"Out": "c"}, trans_x=True),
        legacy_op("softmax", {"X": "c"}, {"Out": "y"}, axis=-1),
    ]
    shapes, rng = {"filter": [8, 3, 48, 8], "head": [8, 54]}, np.random.default_rng(0)
    (folder := tmp_path / "tiny_rec").mkdir()
    (folder / "net.pdmodel").write_bytes(legacy_program(ops, shapes, list(shapes)))
    write_weights(folder / "net.pdiparams", *(rng.normal(0, 0.02, s) for s in shapes.values()))
    (folder / "keys.txt").write_bytes("\r\n".join(ocr.string.ascii_letters).encode("utf-8-sig"))
    options = ["--steps=10", "--lines=8", "--calibration-batches=1", "--learning-rate=0.01"]
    ocr.main(["tune", str(tmp_path), *options, "--method=wanda", f"--out={tmp_path / 'out'}"])
    stages = re.findall(r"^(.+?) +\S+% +\S+%$", capsys.readouterr().out, re.MULTILINE)
    assert stages == ["published", "fine-tuned", "pruned to 2:4", "fine-tuned again"]

    images, _ = ocr.draw_lines(["abc"], [ocr.PLAIN] * ocr.BATCH, rng)
    labels = np.int32([[1, 2, 3, 53, 1, 2, 3, 0, 0, 0, 0]] * ocr.BATCH)
    before, after = (inference.load(f, outputs="logits") for f in (folder, tmp_path / "out"))
    losses = [ocr.loss_and_grads(model, images, labels)[0] for model in (before, after)]
    assert losses[1] < 0.7 * losses[0]
    assert asp.check_sparsity(after.head[...], input_axis=0)
    assert ocr.read_alphabet(tmp_path / "out") == ["", *ocr.string.ascii_letters, " "]


def test_a_folder_without_the_models_is_named(tmp_path, capsys):
    with pytest.raises(SystemExit):
        ocr.main(["read", str(tmp_path), "picture.png"])
    assert "needs exactly one *rec*/, and has 0" in capsys.readouterr().err
