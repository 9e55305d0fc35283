"""Files that `load` must not open."""

import contextlib
import gzip
import os
import pickle
import random
import struct
import zipfile
from io import BytesIO

import numpy as np
import pytest
import safetensors.numpy

from paddlejax import io
from tests.io.test_load import PROTOCOLS, loads, split
from tests.support.helpers import normal

RECONSTRUCT = np.zeros(1).__reduce__()[:2]


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def zipped(name):
    file = BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, "x")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (b"/annex/objects/SHA256E-s9--0.pdparams\n", "git-annex"),
        (b"\n<!DOCTYPE html><title>404</title>", "HTML"),
        ("naïve text\r\n".encode(), "is text"),
        (gzip.compress(b"x"), "gzip"),
        (zipped("archive/data.pkl"), "PyTorch"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch"),
        (zipped("w.npy"), r"\.npz"),
        (zipped("model.pdparams"), "zip archive"),
        (safetensors.numpy.save({"w": np.ones(1)}), "safetensors"),
        (bytes(range(7, 200)), "not a Paddle checkpoint"),
        (b"\x80\x06N.", "protocol 6"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named(tmp_path, content, message):
    (path := tmp_path / "model.pdparams").write_bytes(content)
    with pytest.raises(ValueError, match=rf"model\.pdparams .*{message}"):
        io.load(path)


@pytest.mark.parametrize(
    "name", ["", "old", "old.pdmodel", "old.pdiparams", "old.pdiparams.info", "new.json"]
)
def test_an_inference_model_is_named(recorded, name):
    with pytest.raises(ValueError, match=r"inference model.*paddlejax\.inference\.load"):
        io.load(recorded / name)


def test_a_checkpoint_may_have_a_program_s_extension(tmp_path):
    io.save({"epoch": 1}, tmp_path / "best.pdmodel")
    assert io.load(tmp_path / "best.pdmodel") == {"epoch": 1}


def test_content_alone_gives_a_program_or_a_binary_tensor_away(recorded):
    for name, message in (("old.pdmodel", "inference"), ("binary.pdtensor", "use_binary_format")):
        with pytest.raises(ValueError, match=message):
            loads((recorded / name).read_bytes())


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_code_is_run(tmp_path, protocol):
    mark = str(tmp_path / "mark")
    code = f"open({mark!r}, 'w')"
    for call in (
        Call(os.mkdir, (mark,)),
        Call(eval, (code,)),
        Call(eval, (code, {"data": np.ones(1)})),
        Call(exec, (code,)),
        Call(np.save, (mark, 1)),
        Call(np.ndarray, ((2**40,),)),
        eval,
        np.array([None]),
    ):
        with pytest.raises(ValueError, match="not allowed"):
            loads(pickle.dumps({"w": [call]}, protocol))
    assert not list(tmp_path.iterdir())


def doubled(levels):
    value = ()
    for _ in range(levels):
        value = (value, value)
    return value


def layered(count, depth):
    """Each entry is shallow on its own, and wraps the one before."""
    entries = [[]]
    for _ in range(count):
        value = entries[-1]
        for _ in range(depth):
            value = [value]
        entries.append(value)
    return entries


CYCLE = []
CYCLE.append(CYCLE)
PAYLOAD = bytes(4000)


def declaring(shape, payload):
    return Call(*RECONSTRUCT, (1, shape, np.dtype("f4"), False, payload))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x80\x04N" + b"\x85" * 10**6 + b".", "100 levels"),
        (b"\x80\x04" + b"(" * 10**6, "100 levels"),
        (b"\x80\x04" + b"]" * 10**4 + b"a" * (10**4 - 1) + b".", "100 levels"),
        (b"\x80\x04" + b"]" * 10**7, "500,000 containers"),
        (pickle.dumps(CYCLE), "100 levels"),
        (pickle.dumps(layered(3, 60)), "100 levels"),
        (pickle.dumps(doubled(60)), "5,000,000 values"),
        (b"\x80\x04}" + pickle.dumps(doubled(60), 3)[2:-1] + b"Ns.", "5,000,000 values"),
        (b"\x80\x04\x8e" + struct.pack("<Q", 2**62), "truncated"),
        (b"\x80\x04\x95" + struct.pack("<Q", 2**62), "truncated"),
        (pickle.dumps(declaring((2**20, 2**20), b"")), "more data than the file"),
        (pickle.dumps([declaring((1000,), PAYLOAD) for _ in range(9)]), "more data than the file"),
        (pickle.dumps(declaring((999,), PAYLOAD)), "does not match"),
        (pickle.dumps(declaring((2,), b"1234")), "does not match"),
        (pickle.dumps(declaring((-1,), b"")), "shape is malformed"),
        (pickle.dumps({**split(normal(4), 2), "w@@.1": normal(3)}), "do not fill"),
        (pickle.dumps({**split(normal(4), 2), "w@@.1": np.ones(2, "i4")}), "belong together"),
        (pickle.dumps(dict(list(split(normal(4), 2).items())[1:])), "lacks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits_and_false_declarations(data, message):
    with pytest.raises(ValueError, match=message):
        loads(data)


def test_a_huge_memo_index_costs_nothing():
    assert loads(b"\x80\x04K\x07r\xff\xff\xff\xff.") == 7


def sample(protocol):
    tensors = {"f": np.asfortranarray(normal(2, 3)), "long": normal(260), "s": np.int8(1)}
    others = [("name", normal(1)), Call(eval, ("data", {"data": normal(1)})), {1, "a"}, 2**70, 0.5]
    content = {**split(normal(2, 2), 2), **tensors, "others": others}
    return pickle.dumps({**content, "StructuredToParameterName@@": {"f": "w_0"}}, protocol)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_file_cut_anywhere_is_called_truncated(protocol):
    data = sample(protocol)
    for end in range(1, len(data), 3):
        with pytest.raises(ValueError, match="is truncated"):
            loads(data[:end])


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at, source, size = (
            chance.randrange(len(data)),
            chance.randrange(len(data)),
            chance.randrange(9),
        )
        data[at : at + chance.choice([0, 1, 1, size])] = chance.choice(
            [chance.randbytes(1), data[source : source + 1], data[source : source + size]]
        )
    return bytes(data)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_mutated_file_opens_or_is_refused(protocol):
    chance, data, opened = random.Random(protocol), sample(protocol), 0
    for _ in range(600):
        with contextlib.suppress(ValueError):
            loads(mutated(data, chance), keep_name_table=True)
            opened += 1
    assert 0 < opened < 600
