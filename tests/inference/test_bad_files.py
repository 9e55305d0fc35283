"""Strangers' files: each fault is named, and no file makes us do more than its size warrants."""

import builtins
import collections
import gzip
import pickle
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from paddlejax import inference
from paddlejax.inference._files import builder, protobuf
from tests.support.program_files import (
    legacy_op,
    legacy_program,
    message,
    pir_op,
    pir_parameter,
    pir_program,
    tensor_header,
    unpack_recorded,
    write_weights,
)
from tests.support.program_fuzzing import fuzz

RELU = legacy_op("relu", {"X": "x"}, {"Out": "y"})


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    unpack_recorded(folder)
    return folder


@pytest.fixture(params=["classifier_pir.json", "classifier_legacy.pdmodel"])
def pair(recorded, tmp_path, request):
    """A copy of a program and its weights."""
    names = request.param, Path(request.param).with_suffix(".pdiparams")
    for name in names:
        (tmp_path / name).write_bytes((recorded / name).read_bytes())
    return [tmp_path / name for name in names]


def refusal(path, data=None, kind=ValueError):
    if data is not None:
        path.write_bytes(data)
    with pytest.raises(kind) as error:
        inference.load(path)
    return str(error.value)


def with_weight(folder, shape, name="w"):
    ops = [pir_parameter(name, 2, shape), pir_op("1.add", [1, 2], [3])]
    (folder / "model.json").write_bytes(pir_program(ops, 3))
    return folder / "model.pdiparams"


def test_weights_cut_at_any_byte_are_truncated(pair):
    data = pair[1].read_bytes()
    for size in [*range(1, 130), *range(130, len(data), 37), len(data) - 1]:
        assert refusal(pair[1], data[:size]).startswith(f"{pair[1]} is truncated")


def test_a_cut_program_is_truncated(pair):
    data = pair[0].read_bytes()
    for size in [*range(1, 20), *range(20, len(data) // 2, 301)]:
        assert refusal(pair[0], data[:size]).startswith(f"{pair[0]} is truncated")


def test_swapped_files_are_named(pair):
    program, weights = (file.read_bytes() for file in pair)
    assert "holds a program, where the weights should be" in refusal(pair[1], program)
    assert "holds weights, where the program should be" in refusal(pair[0], weights)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>404</title>", "HTML"),
        (gzip.compress(b"x"), "gzip"),
        (pickle.dumps({"w": 1}, 4), "paddlejax.io.load"),
        (b"Not Found", "is not "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named(pair, data, cause):
    for file in reversed(pair):
        text = refusal(file, data)
        assert text.startswith(str(file))
        assert cause in text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (
            tensor_header([3, 2]) + bytes(24),
            "'w', is float32[3, 2], where the program declares float32[2, 3]",
        ),
        (tensor_header([2, 3], dtype=4) + bytes(12), "is float16[2, 3]"),
        ((tensor_header([2, 3]) + bytes(24)) * 2, "50 bytes follow the program's 1 tensors"),
        (tensor_header([2, 3], dtype=99), "unknown dtype 99"),
        (tensor_header([2, -3]), "has the shape [2, -3]"),
        (struct.pack("<IQIi", 1, 0, 0, 2), "later version"),
        (struct.pack("<IQIi", 0, 2**60, 0, 2), "LoD"),
        (struct.pack("<IQIi", 0, 0, 0, 2**31 - 1), "claims 2,147,483,647 bytes"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_weights_that_do_not_fit_the_program_are_named(tmp_path, data, cause):
    assert cause in refusal(with_weight(tmp_path, [2, 3]), data)


def test_nothing_is_allocated_that_the_file_does_not_hold(tmp_path):
    weights = with_weight(tmp_path, [2**14, 2**14])
    tracemalloc.start()
    try:
        text = refusal(weights, tensor_header([2**14, 2**14]) + bytes(8))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "needs 1,073,741,824 bytes, and 8 are left" in text
    assert peak < 2**24
    huge = [0, 2**62, 2**62]
    assert "has the shape" in refusal(with_weight(tmp_path, huge), tensor_header(huge))


def test_a_missing_part_is_named(pair, tmp_path):
    weights = pair[1].read_bytes()
    pair[1].unlink()
    assert f"needs its 9 weights in {pair[1]}" in refusal(tmp_path, kind=FileNotFoundError)
    pair[0].unlink()
    assert "needs its program" in refusal(pair[1], weights, FileNotFoundError)
    assert "holds no Paddle program" in refusal(tmp_path, kind=FileNotFoundError)
    assert "No such folder, file or prefix" in refusal(tmp_path / "x", kind=FileNotFoundError)


def test_a_folder_of_several_models_lists_them(recorded):
    assert "holds several models: branches_legacy.pdmodel, branches_pir.json" in refusal(recorded)


def test_later_versions_are_refused(tmp_path):
    assert "version 5 of" in refusal(tmp_path / "a.json", pir_program([], 1, version=5))
    assert "Paddle 4.1.0" in refusal(
        tmp_path / "b.pdmodel", legacy_program([RELU], version=4001000)
    )


def test_no_code_is_run_and_no_path_is_opened(tmp_path, monkeypatch):
    write_weights(with_weight(tmp_path, [1], str(tmp_path / "secret")), np.ones(1))
    write_weights(tmp_path / "secret", np.zeros(1))
    (tmp_path / "model.pdiparams.info").write_bytes(b"cos\nabort\n(tR.")
    opened, real = [], Path.open
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda path, *a: opened.append(path.name) or real(path, *a))
        patch.setattr(builtins, "open", None)
        weights = inference._files.read(tmp_path)[1]
    assert set(opened) == {"model.json", "model.pdiparams"}
    assert [array.item() for array in weights.values()] == [1]
    for kind in ("load", "load_combine", "py_func", "read_file"):
        op = legacy_op(kind, {}, {"Out": "y"}, file_path=str(tmp_path / "secret"))
        assert f"{kind} (legacy)" in refusal(tmp_path / "a.pdmodel", legacy_program([op]))


def loop(block):
    return legacy_op("while", {"Condition": "x"}, {}, sub_block=block)


def nested_ifs(depth):
    return [pir_op("1.if", [1], [], ([], nested_ifs(depth - 1)), ([], []))] if depth else []


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("json", b'{"a":' + b"[" * 200_000, "levels of nesting"),
        ("json", pir_program(nested_ifs(17), 1), "over 16 levels of nesting"),
        ("json", pir_program([pir_op("1.relu", [7], [2])], 2), "7, which nothing has made"),
        ("json", pir_program([pir_parameter("w", 2, [1] * 17)], 2), "16 dimensions"),
        ("json", pir_program([pir_parameter("w", 2, [-1])], 2), "no known dtype and shape"),
        ("json", pir_program([pir_parameter("w" * 1001, 2, [1])], 2), "1,000 characters"),
        ("json", b'{"Global": {}}', "not a Paddle program"),
        ("pdmodel", legacy_program([RELU, loop(1)], blocks=[[loop(1)]]), "share a block"),
        ("pdmodel", legacy_program([RELU, loop(1), loop(1)], blocks=[[]]), "share a block"),
        ("pdmodel", legacy_program([RELU, loop(2)], blocks=[[]]), "block that is not there"),
        (
            "pdmodel",
            legacy_program([RELU, loop(1)], blocks=[*([loop(i)] for i in range(2, 18)), []]),
            "over 16 levels of nesting",
        ),
        ("pdmodel", legacy_program([]), "'y', which nothing has made"),
        ("pdmodel", message((1, message((1, 0), (2, -1)))), "has no outputs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_program_is_named(tmp_path, name, data, cause):
    assert cause in refusal(tmp_path / f"model.{name}", data)


def test_sixteen_levels_are_read(tmp_path):
    (tmp_path / "model.json").write_bytes(pir_program(nested_ifs(16), 1))
    assert inference.load(tmp_path).input_names == ("x",)


def test_sizes_have_limits(tmp_path, monkeypatch):
    with (tmp_path / "big.json").open("wb") as file:
        file.write(b'{"')
        file.truncate(builder.MAX_PROGRAM_BYTES + 1)
    assert "over 64 MiB" in refusal(tmp_path / "big.json")
    assert "4,000,000 JSON items" in refusal(tmp_path / "a.json", b'{"a":[' + b"[]," * 2_000_000)
    uses = [pir_op("1.add_n", [2], [3])] * 2000  # Of one list, so the file is small.
    program = pir_program([pir_op("0.combine", [1] * 2001, [2]), *uses], 3)
    assert "4,000,000 operands" in refusal(tmp_path / "a.json", program)
    monkeypatch.setattr(builder, "MAX_OPS", 9)
    assert "over 9 ops" in refusal(tmp_path / "b.pdmodel", legacy_program([RELU] * 10))
    monkeypatch.setattr(protobuf, "MAX_ITEMS", 50)
    assert "over 50 fields" in refusal(tmp_path / "b.pdmodel")


@pytest.mark.parametrize("suffix", ["json", "pdmodel"])
def test_damage_at_random_gets_a_model_or_a_clear_refusal(recorded, tmp_path, suffix):
    programs = sorted(recorded.glob(f"*.{suffix}"))
    outcomes = collections.Counter(
        fuzz(programs[seed % len(programs)], tmp_path, seed) for seed in range(400)
    )
    assert min(outcomes["loaded"], outcomes["refused"]) > 40
