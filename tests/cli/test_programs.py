import numpy as np
import pytest

from paddlejax import inference, io
from tests.cli.commands import refusal, run
from tests.cli.test_files import SPARSE, table
from tests.support.program_files import (
    legacy_op,
    legacy_program,
    unpack_recorded,
    write_weights,
)


@pytest.fixture
def model(tmp_path):
    """Its weight is 2:4 along the inputs, which here are on the last axis."""
    ops = [
        legacy_op("matmul_v2", {"X": "x", "Y": "w"}, {"Out": "a\x1b"}, trans_y=True),
        legacy_op("yolo_loss", {"X": "a\x1b"}, {"Loss": "y"}),
    ]
    shapes = {"x": [-1, 4], "w": [4, 4], "y": [-1]}
    (tmp_path / "net.pdmodel").write_bytes(legacy_program(ops, shapes, ["w"]))
    write_weights(tmp_path / "net.pdiparams", SPARSE)
    return tmp_path / "net"


def test_inspect_shows_a_program_even_with_unknown_ops(model):
    assert table(model, "--ops", "--weights") == [
        r"a\x1b = matmul(x, w)",
        r"y = yolo_loss (legacy)(a\x1b) [?]",
        "",
        "name shape dtype density n:m",
        "w [4, 4] float32 0.500 2:4",
        "",
        "end name shape dtype",
        "input x [?, 4] float32",
        "output y [?] float32",
        "",
        "op count",
        "matmul 1",
        "yolo_loss (legacy) 1",
        "",
        "Format: legacy protobuf, by Paddle 2.6.0. Ops: 2.",
        "Weights: 1. Values: 16. Bytes: 64.",
        "paddlejax cannot run: yolo_loss (legacy).",
    ]
    assert table(model.parent) == table(f"{model}.pdiparams") == table(model, "--ops")[3:]


def test_inspect_needs_no_weights_but_checks_those_that_are_there(model):
    write_weights(weights := model.with_suffix(".pdiparams"), np.ones(3))
    assert "does not belong to the program net.pdmodel" in refusal("inspect", model)
    weights.unlink()
    status, out, err = run("inspect", model)
    assert (status, "Ops: 2." in out, "no such file" in err) == (0, True, True)
    assert "no such file" in refusal("inspect", model, "--weights")


def test_a_checkpoint_is_still_one_under_a_program_s_name(tmp_path):
    io.save({"w": SPARSE}, tmp_path / "best.pdmodel")
    assert table(tmp_path / "best.pdmodel")[1].startswith("w [4, 4]")
    assert "is none" in refusal("inspect", tmp_path / "best.pdmodel", "--ops")


def test_converted_weights_have_the_model_s_keys(tmp_path):
    unpack_recorded(tmp_path)
    assert run("convert", tmp_path / "classifier_pir.json", tmp_path / "w.pdparams")[0] == 0
    converted = io.load(tmp_path / "w.pdparams")
    state = io.state_dict(inference.load(tmp_path / "classifier_pir"))
    assert converted.keys() == state.keys()
    for key, array in state.items():
        np.testing.assert_array_equal(converted[key].astype(array.dtype), array)
