"""Sound files of both formats become programs that give Paddle's answers."""

import numpy as np
import pytest

from paddlejax import inference
from paddlejax.inference import _files
from tests.support.program_files import (
    legacy_op,
    legacy_program,
    pir_op,
    pir_program,
    unpack_recorded,
)

NAMES = [
    f"{name}_{form}"
    for name in ("classifier", "branches", "loop", "lists")
    for form in ("legacy", "pir")
]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    return folder, unpack_recorded(folder)


def load(folder, name, data):
    (folder / name).write_bytes(data)
    return inference.load(folder / name)


@pytest.mark.parametrize("name", [*NAMES, "old_ops_legacy"])
def test_a_program_gives_the_answers_of_paddle_s_predictor(recorded, name):
    folder, record = recorded
    model = inference.load(folder / name)
    for x, answers in zip(record["inputs"], record["answers"][name], strict=True):
        outputs = model(x)
        for ours, theirs in zip(outputs if len(answers) > 1 else [outputs], answers, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-6, rtol=1e-5, strict=True)


def test_a_legacy_batch_norm_moves_its_statistics_in_training(recorded):
    folder, record = recorded
    model = inference.load(folder / "classifier_legacy", outputs="conv2d_0.tmp_1")
    batch_mean = np.asarray(model(record["inputs"][0])).mean((0, 2, 3))
    model = inference.load(folder / "classifier_legacy")
    model.train()
    model(record["inputs"][0])
    moved = getattr(model, "batch_norm2d_0.w_1")[...]
    np.testing.assert_allclose(moved, 0.1 * batch_mean, atol=1e-6)


def test_an_assertion_in_a_branch_is_skipped(tmp_path):
    checked = [pir_op("1.assert", [2, 0], []), pir_op("2.yield", [1], [])]
    branch = pir_op("1.if", [2], [3], ([], checked), ([], checked[1:]))
    model = load(tmp_path, "model.json", pir_program([pir_op("1.any", [1], [2]), branch], 3))
    assert model(np.float32([1, 2])).tolist() == [1, 2]


def test_a_tensor_changed_in_place_is_read_as_changed(tmp_path):
    """Also from inside a block, and through the result of an earlier change."""
    ops = [
        pir_op("1.abs", [1], [2]),
        pir_op("1.add_", [2, 1], [3]),
        pir_op("1.any", [1], [4]),
        pir_op("1.if", [4], [], ([], [pir_op("1.square_", [3], [5])]), ([], [])),
    ]
    model = load(tmp_path, "model.json", pir_program(ops, 2))
    np.testing.assert_array_equal(model(np.float32([-1, 3])), [0, 36])


def test_a_loop_carries_the_outer_tensor_that_it_changes_in_place(tmp_path):
    body = [
        pir_op("1.add_", [2, 2], [5]),
        pir_op("1.less_than", [2, 1], [6]),
        pir_op("2.yield", [6], []),
    ]
    ops = [
        pir_op("1.sign", [1], [2]),
        pir_op("1.less_than", [2, 1], [3]),
        pir_op("1.while", [3], [], ([], body)),
    ]
    assert load(tmp_path, "model.json", pir_program(ops, 2))(np.float32([11])) == 16


def test_a_legacy_branch_with_no_else_leaves_the_old_value(tmp_path):
    ops = [
        legacy_op("assign", {"X": "x"}, {"Out": "y"}),
        legacy_op("isnan_v2", {"X": "x"}, {"Out": "bad"}),
        legacy_op("conditional_block", {"Cond": "bad"}, {}, sub_block=1, is_scalar_condition=True),
    ]
    block = [legacy_op("fill_zeros_like", {"X": "x"}, {"Out": "y"})]
    model = load(tmp_path, "model.pdmodel", legacy_program(ops, blocks=[block]))
    assert [model(np.float32([x])).item() for x in (np.nan, 3)] == [0, 3]


def test_pad2d_counts_from_the_top(tmp_path):
    op = legacy_op("pad2d", {"X": "x"}, {"Out": "y"}, paddings=[1, 0, 2, 1], mode="edge")
    x = np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)
    padded = load(tmp_path, "model.pdmodel", legacy_program([op]))(x)
    np.testing.assert_array_equal(padded, np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 1)], "edge"))


@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_scalar_has_the_rank_that_its_paddle_gave_it(tmp_path, shape):
    op = legacy_op("reduce_sum", {"X": "x"}, {"Out": "y"}, dim=[0], reduce_all=True)
    total = load(tmp_path, "model.pdmodel", legacy_program([op], {"y": shape}))(np.ones((2, 3)))
    assert (total.shape, total.item()) == (shape, 6)


def test_legacy_inputs_go_by_their_column(tmp_path):
    ops = [
        legacy_op("feed", {}, {"Out": "third"}, col=2),
        legacy_op("feed", {}, {"Out": "second"}, col=1),
        legacy_op("sum", {"X": "x second third"}, {"Out": "y"}),
    ]
    model = load(tmp_path, "model.pdmodel", legacy_program(ops))
    assert model.input_names == ("x", "second", "third")


def test_all_that_a_legacy_program_needs_in_vain_is_in_one_message(tmp_path):
    ops = [
        legacy_op("yolo_loss", {"X": "x"}, {"Loss": "a"}),
        legacy_op("relu", {"X": "a"}, {"Out": "b"}, fuse_activation="gelu", use_mkldnn=True),
        legacy_op("hard_swish", {"X": "b"}, {"Out": "c"}, offset=2.0),
        legacy_op("scale", {"X": "c", "BiasTensor": "x"}, {"Out": "d"}, scale=2.0),
        legacy_op("elementwise_add", {"X": "d", "Y": "x"}, {"Out": "e"}, Scale_out=0.5),
        legacy_op("dropout", {"X": "e"}, {"Out": "f", "Mask": "g"}, dropout_prob=0.5),
        legacy_op("elementwise_mul", {"X": "f", "Y": "g"}, {"Out": "h y"}),
    ]
    with pytest.raises(ValueError, match="cannot run") as refusal:
        load(tmp_path, "model.pdmodel", legacy_program(ops))
    for cause in (
        "yolo_loss",
        "'gelu'",
        "offset=2.0",
        "BiasTensor",
        "Scale_out=0.5",
        "Mask",
        "several",
    ):
        assert cause in str(refusal.value)
    assert "mkldnn" not in str(refusal.value)


def test_a_custom_op_is_not_taken_for_paddle_s_of_that_name(tmp_path):
    with pytest.raises(ValueError, match=r"'relu' \(custom dialect\)"):
        load(tmp_path, "model.json", pir_program([pir_op("3.relu", [1], [2])], 2))


@pytest.mark.parametrize("form", ["pir", "legacy"])
def test_a_model_is_found_by_any_of_its_paths(recorded, tmp_path, form):
    folder = tmp_path / "ocr v2.0"
    folder.mkdir()
    for file in recorded[0].glob(f"classifier_{form}.*"):
        (folder / f"net_v1.1{file.suffix}").write_bytes(file.read_bytes())
    (folder / "net_v1.1.pdiparams.info").write_bytes(b"\x80\x02}.")
    (folder / "config.json").write_text('{"Global": {}}')
    (folder / "._net_v1.1.pdmodel").write_bytes(b"\0\5\26\7")
    paths = [folder, f"{folder}/", folder / "net_v1.1", *folder.glob("net*")]
    assert [len(_files.read(path)[1]) for path in paths] == [9] * 6
    assert all(map(_files.is_model, paths[::2]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_json_program_may_have_been_through_an_editor(recorded, tmp_path, encoding):
    text = "\n " + (recorded[0] / "branches_pir.json").read_text().replace(",", ",\r\n")
    (tmp_path / "model.json").write_bytes(text.encode(encoding))
    assert len(_files.read_program(tmp_path).outputs) == 2
    assert (
        _files.read_program((tmp_path / "model.json").rename(tmp_path / "b.JSON")).source.name
        == "b"
    )
