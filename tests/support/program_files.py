"""Files of inference models: those that Paddle wrote, and small ones made field by field."""

import json
import struct

import numpy as np

from tests.support import store

PUBLISHED = store.FOLDER.parents[2] / "shared" / "paddle-programs" / "published"


def unpack_recorded(folder):
    """Write Paddle's files into the folder. Returns its predictor's `answers` for some `inputs`."""
    recorded = store.load("paddle_program_files")
    for name, data in recorded["files"].items():
        (folder / name).write_bytes(data.tobytes())
    return recorded


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """A protobuf of `(number, value)` pairs."""
    data = b""
    for number, value in fields:
        if isinstance(value, int):
            data += varint(number << 3) + varint(value)
        elif isinstance(value, float):
            data += varint(number << 3 | 5) + struct.pack("<f", value)
        else:
            value = value.encode() if isinstance(value, str) else value
            data += varint(number << 3 | 2) + varint(len(value)) + value
    return data


def tensor_header(shape, dtype=5):
    description = message((1, dtype), *((2, size) for size in shape))
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description


def legacy_op(kind, inputs, outputs, **attributes):
    """Slots hold names with spaces between them."""

    def slots(number, named):
        for slot, names in named.items():
            yield number, message((1, slot), *((2, name) for name in names.split()))

    def attribute(name, value):
        code, number = {int: (0, 3), float: (1, 4), str: (2, 5), list: (3, 6), bool: (6, 10)}[
            type(value)
        ]
        items = value if isinstance(value, list) else [value]
        return 4, message((1, name), (2, code), *((number, item) for item in items))

    described = (attribute(*pair) for pair in attributes.items())
    return message(*slots(1, inputs), *slots(2, outputs), (3, kind), *described)


def legacy_program(ops, shapes=None, weights=(), blocks=(), version=2006000):
    """The ops go from `x` to `y`. `shapes` declares float32 variables, some of them `weights`."""

    def variable(name, shape):
        tensor = message((1, 5), *((2, size) for size in shape))
        kind = message((1, 7), (3, message((1, tensor))))
        return 3, message((1, name), (2, kind), (3, name in weights))

    def block(index, ops, variables=()):
        return 1, message((1, index), (2, index - 1), *variables, *((4, op) for op in ops))

    feed = legacy_op("feed", {"X": "feed"}, {"Out": "x"}, col=0)
    fetch = legacy_op("fetch", {"X": "y"}, {"Out": "fetch"}, col=0)
    variables = [variable(*pair) for pair in (shapes or {}).items()]
    inner = (block(*numbered) for numbered in enumerate(blocks, 1))
    return message(block(0, [feed, *ops, fetch], variables), *inner, (4, message((1, version))))


def _pir_type(shape=(-1,)):
    return {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, list(shape), "NCHW", [], 0]}


def pir_op(kind, operands, results, *blocks, **attributes):
    """Values are ids. Each block is the ids of its arguments, and its ops."""
    kinds = {int: "0.a_i32", float: "0.a_f32", str: "0.a_str", bool: "0.a_bool"}
    op = {
        "#": kind,
        "I": [{"%": number} for number in operands],
        "O": [{"%": number, "TT": _pir_type()} for number in results],
        "A": [{"N": name, "AT": {"#": kinds[type(v)], "D": v}} for name, v in attributes.items()],
    }
    if blocks:
        op["regions"] = [
            {"blocks": [{"args": [{"#": n, "TT": _pir_type()} for n in arguments], "ops": ops}]}
            for arguments, ops in blocks
        ]
    return op


def pir_parameter(name, number, shape):
    return {"#": "p", "A": [0, 1, 1, name], "O": {"%": number, "TT": _pir_type(shape)}}


def pir_program(ops, output, version=4):
    """Its input is a vector with the id 1."""
    ops = [pir_op("1.data", [], [1], name="x"), *ops, pir_op("1.fetch", [output], [999], col=0)]
    program = {"regions": [{"blocks": [{"args": [], "ops": ops}]}]}
    code = {"magic": "pir", "version": version}
    return json.dumps({"base_code": code, "program": program}).encode()


def write_weights(path, *arrays):
    path.write_bytes(b"".join(tensor_header(a.shape) + np.float32(a).tobytes() for a in arrays))
