"""The protobuf messages of a legacy `.pdmodel`, decoded but not yet understood."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paddlejax.inference._files.builder import (
    DTYPE_BY_CODE,
    Refused,
    damaged,
    declared_shape,
    quoted,
)
from paddlejax.inference._files.protobuf import Decoder, one, text

LAST_MAJOR_VERSION = 3

_DENSE_TENSOR, _TENSOR_ARRAY = 7, 13


@dataclass(frozen=True)
class Reference:
    """An attribute whose value is that of a variable."""

    name: str


@dataclass(frozen=True)
class VarDesc:
    dtype: np.dtype[Any] | None = None
    shape: tuple[int | None, ...] | None = None
    is_persistable: bool = False
    is_trainable: bool = False
    is_array: bool = False


@dataclass(frozen=True)
class OpDesc:
    """Inputs and outputs are variables' names, by slot. Empty slots are left out."""

    type: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class BlockDesc:
    variables: dict[str, VarDesc]
    ops: list[OpDesc]


# By attribute type: the field that holds the value, what each item is, and whether it is a list.
_ATTRIBUTES: dict[int, tuple[int, type, bool]] = {
    0: (3, int, False),
    1: (4, float, False),
    2: (5, str, False),
    3: (6, int, True),
    4: (7, float, True),
    5: (8, str, True),
    6: (10, bool, False),
    7: (11, bool, True),
    8: (12, int, False),  # A block's index.
    9: (13, int, False),
    10: (14, int, True),
    11: (15, int, True),
    12: (16, float, True),
    13: (17, Reference, False),
    14: (18, Reference, True),
    15: (19, float, False),
    16: (20, complex, False),  # A Scalar message, which holds a number of any kind.
    17: (21, complex, True),
}


def decode(data: bytes) -> tuple[list[BlockDesc], int]:
    """The blocks, and the version of the Paddle that wrote them, such as 2004002 for 2.4.2."""
    decoder = _ProgramDecoder()
    program = decoder.fields(data)
    version = one(decoder.fields(one(program, 4, bytes, b"")), 1, int, 0)
    if not 0 <= version // 1_000_000 <= LAST_MAJOR_VERSION:
        raise Refused(
            f"was written by a later version, Paddle {paddle_version(version)}, and those up to"
            f" {LAST_MAJOR_VERSION}.x are known. Upgrade paddlejax, or export it with Paddle 3.3."
        )
    if not program[1]:
        raise damaged("it has no block of ops")
    return [decoder.block(block) for block in program[1]], version


def paddle_version(version: int) -> str:
    return f"{version // 1_000_000}.{version // 1000 % 1000}.{version % 1000}"


class _ProgramDecoder(Decoder):
    def block(self, data: bytes) -> BlockDesc:
        fields = self.fields(data)
        return BlockDesc(dict(map(self._variable, fields[3])), list(map(self._op, fields[4])))

    def _variable(self, data: bytes) -> tuple[str, VarDesc]:
        fields = self.fields(data)
        name, kind = text(one(fields, 1, bytes)), self.fields(one(fields, 2, bytes))
        if one(kind, 1, int) != _DENSE_TENSOR or not kind[3]:
            return name, VarDesc(is_array=one(kind, 1, int) == _TENSOR_ARRAY)
        tensor = self.fields(one(self.fields(one(kind, 3, bytes)), 1, bytes))
        dtype, shape = DTYPE_BY_CODE.get(one(tensor, 1, int)), declared_shape(tensor[2])
        persistable, parameter, stop_gradient = (bool(one(fields, n, int, 0)) for n in (3, 5, 6))
        return name, VarDesc(dtype, shape, persistable, parameter and not stop_gradient)

    def _op(self, data: bytes) -> OpDesc:
        fields = self.fields(data)
        attributes = {}
        for attribute in map(self.fields, fields[4]):
            # op_callstack, op_role and the like are notes on how the program was built.
            if not (name := text(one(attribute, 1, bytes))).startswith("op_"):
                kind = one(attribute, 2, int)
                if kind not in _ATTRIBUTES:
                    raise damaged(f"the attribute {quoted(name)} has the unknown type {kind}")
                number, item, is_list = _ATTRIBUTES[kind]
                items = tuple(self._item(value, item) for value in attribute[number])
                if not is_list and not items:
                    raise damaged(f"the attribute {quoted(name)} has no value")
                attributes[name] = items if is_list else items[-1]
        inputs, outputs = self._slots(fields[1]), self._slots(fields[2])
        return OpDesc(text(one(fields, 3, bytes)), inputs, outputs, attributes)

    def _slots(self, slots: list[bytes]) -> dict[str, list[str]]:
        return {
            text(one(slot, 1, bytes)): [text(name) for name in slot[2]]
            for slot in map(self.fields, slots)
            if slot[2]
        }

    def _item(self, value: Any, kind: type) -> Any:
        if kind is str or kind is Reference:
            return kind(text(value))
        if kind is complex:
            return self._scalar(value)
        if not isinstance(value, float if kind is float else int):
            raise damaged("an attribute's value is not of its type")
        return kind(value)

    def _scalar(self, data: bytes) -> bool | int | float | complex:
        fields = self.fields(data)
        match one(fields, 1, int):
            case 1:
                return bool(one(fields, 2, int))
            case 2:
                return one(fields, 3, int)
            case 3:
                return one(fields, 4, float)
        parts = self.fields(one(fields, 5, bytes))
        return complex(one(parts, 1, float), one(parts, 2, float))
