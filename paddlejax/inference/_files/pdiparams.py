"""The `.pdiparams` file: nameless tensors end to end, in the order of the parameters' names.

Each is, in little-endian: u32 version; u64 count of LoD levels, each a u64 length and its bytes;
u32 version; i32 length of a protobuf, which has 1 dtype and 2 dims; then the raw data.
"""

import math
import os
import struct
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np

from paddlejax.inference._files import protobuf
from paddlejax.inference._files.builder import (
    DTYPE_BY_CODE,
    MAX_RANK,
    Refused,
    damaged,
    declared_shape,
    quoted,
)
from paddlejax.inference._program import Value

_CODE_BY_DTYPE = {dtype: code for code, dtype in DTYPE_BY_CODE.items()}
_MAX_DESCRIPTION_BYTES = 11 * (MAX_RANK + 1)


class Mismatch(Refused):
    """The file is sound, but for another program."""


def read(file: BinaryIO, parameters: Sequence[Value]) -> dict[str, np.ndarray]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    weights = {}
    for count, parameter in enumerate(parameters):
        which = f"tensor {count + 1} of {len(parameters)}, {quoted(parameter.name)}"
        if file.tell() == size:
            raise Refused(f"is truncated, or belongs to another program: it ends before {which}.")
        dtype, shape = _header(file, which)
        if (dtype, shape) != (parameter.dtype, parameter.shape):
            raise Mismatch(
                f"{which}, is {dtype}{list(shape)}, where the program declares"
                f" {parameter.dtype}{list(parameter.shape or ())}"
            )
        needed, left = math.prod(shape) * dtype.itemsize, size - file.tell()
        if needed > left:
            raise Refused(f"is truncated: {which}, needs {needed:,} bytes, and {left:,} are left.")
        weights[parameter.name] = _array(file, dtype, shape)
    if left := size - file.tell():
        raise Mismatch(f"{left:,} bytes follow the program's {len(parameters)} tensors")
    return weights


def write(file: BinaryIO, arrays: Iterable[np.ndarray]) -> None:
    for array in arrays:
        description = protobuf.integer_field(1, _CODE_BY_DTYPE[array.dtype])
        description += b"".join(protobuf.integer_field(2, size) for size in array.shape)
        file.write(struct.pack("<IQIi", 0, 0, 0, len(description)) + description)
        file.write(array.tobytes())


def _header(file: BinaryIO, which: str) -> tuple[np.dtype[Any], tuple[int, ...]]:
    def take(count: int) -> bytes:
        if len(data := file.read(count)) < count:
            raise Refused(f"is truncated: it ends in the header of {which}.")
        return data

    version, levels, tensor_version, length = struct.unpack("<IQIi", take(20))
    if version or (tensor_version and not levels):
        raise Refused(
            f"is damaged, or of a later version: {which}, has version {version or tensor_version},"
            " and only 0 is known."
        )
    if levels:
        raise Refused(f"is damaged, or {which}, is a batch of sequences (LoD) and no weight.")
    if not 0 < length <= _MAX_DESCRIPTION_BYTES:
        raise damaged(f"the header of {which}, claims {length:,} bytes")
    fields = protobuf.Decoder().fields(take(length))
    code = protobuf.one(fields, 1, int)
    if code not in DTYPE_BY_CODE:
        raise Refused(f"has the unknown dtype {code} in {which}.")
    if None in declared_shape(fields[2]):
        raise damaged(f"{which}, has the shape {fields[2]}")
    return DTYPE_BY_CODE[code], tuple(fields[2])


def _array(file: BinaryIO, dtype: np.dtype[Any], shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.empty(shape, dtype)
    except ValueError:  # A zero beside huge sizes passes the check against the file.
        raise damaged(f"a tensor has the shape {list(shape)}") from None
    data = array.reshape(-1).view(np.uint8)
    if file.readinto(data) != data.size:  # type: ignore[attr-defined]
        raise Refused("was truncated while it was being read.")
    return array
