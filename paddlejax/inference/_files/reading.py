"""Opening a model's files, and saying what is wrong with them."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from paddlejax.inference._files import legacy, pair, pdiparams, pir
from paddlejax.inference._files.builder import MAX_PROGRAM_BYTES, Refused, damaged, quoted
from paddlejax.inference._program import Program, Source
from paddlejax.io._internal import recognise

_SWAPPED = "Have the model's two files been swapped?"
_PICKLE = (
    "is a pickle, such as paddle.save writes, and not part of an inference model. Open it with"
    " paddlejax.io.load."
)
# A protobuf's first bytes can be a newline and a brace, so it is tried first.
_PROTOBUF = rb"\n(.{1,5}\x08|.{0,5}\Z)"
_JSON = rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*\{"
_NOT_A_PROGRAM = {
    recognise.RAW_TENSORS: f"holds weights, where the program should be. {_SWAPPED}",
    recognise.PICKLE: _PICKLE,
    _PROTOBUF: None,
    _JSON: None,
    **recognise.COMMON_MISTAKES,
    rb"": "is not a Paddle program, which is JSON or a protobuf.",
}
_NOT_WEIGHTS = {
    recognise.PROGRAM: f"holds a program, where the weights should be. {_SWAPPED}",
    recognise.PICKLE: _PICKLE,
    rb".\0{3}|\0{1,3}\Z": None,
    **recognise.COMMON_MISTAKES,
    rb"": "is not the weights of an inference model.",
}


def read(path: str | os.PathLike[str]) -> tuple[Program, dict[str, np.ndarray]]:
    """A model's program, and its weights by the names of its parameters."""
    program_file = pair.program_file(Path(path))
    program, weights_file = read_program(program_file), pair.weights_file(program_file)
    if not program.parameters and not (weights_file.is_file() and weights_file.stat().st_size):
        return program, {}
    if not weights_file.is_file():
        raise FileNotFoundError(
            f"{program_file} needs its {len(program.parameters)} weights in {weights_file},"
            " and there is no such file."
        )
    with _naming(weights_file), weights_file.open("rb") as file:
        _check_kind(_NOT_WEIGHTS, recognise.head(file))
        try:
            weights = pdiparams.read(file, program.parameters)
        except pdiparams.Mismatch as why:
            raise Refused(f"does not belong to the program {program_file.name}: {why}.") from None
    wide = {name: array.copy() for name, array in weights.items() if array.dtype.itemsize >= 8}
    assert program.source
    source = dataclasses.replace(program.source, wide_weights=wide)
    return dataclasses.replace(program, source=source), weights


def read_program(path: str | os.PathLike[str]) -> Program:
    """A model's program, which needs no weights. Its content, not its name, says its format."""
    file = pair.program_file(Path(path))
    with _naming(file), file.open("rb") as stream:
        head = recognise.head(stream)
        _check_kind(_NOT_A_PROGRAM, head)
        if file.stat().st_size > MAX_PROGRAM_BYTES:
            raise Refused(f"is over {MAX_PROGRAM_BYTES >> 20} MiB, which is a program's limit.")
        data = stream.read()
        is_legacy = recognise.starts_like(_PROTOBUF, head)
        program, described = (legacy if is_legacy else pir).read(data)
        if not program.outputs:
            raise Refused("has no outputs, so it is not a program that was saved for inference.")
        for parameter in program.parameters:
            if parameter.dtype is None or parameter.shape is None or None in parameter.shape:
                raise damaged(f"the weight {quoted(parameter.name)} has no known dtype and shape")
    suffix = ".pdmodel" if is_legacy else ".json"
    return dataclasses.replace(
        program, source=Source(pair.prefix_of(file).name, suffix, described, data)
    )


def _check_kind(kinds: dict[bytes, str | None], head: bytes) -> None:
    if refusal := recognise.first_match(kinds, head):
        raise Refused(refusal)


@contextlib.contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise ValueError(f"{file} {refusal}") from refusal.__cause__
