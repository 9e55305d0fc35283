"""As much of protobuf's wire format as Paddle's files use."""

import struct
from collections import defaultdict
from typing import Any

from paddlejax.inference._files.builder import MAX_ITEMS, Refused, damaged, over_limit

Fields = defaultdict[int, list[Any]]

_VARINT, _DOUBLE, _BYTES, _FLOAT = 0, 1, 2, 5


class Decoder:
    """Opens messages one level at a time, with one budget of fields for them all."""

    def __init__(self) -> None:
        self._left = MAX_ITEMS

    def fields(self, data: bytes) -> Fields:
        """Each field's values by its number: integers, floats, or bytes for the rest."""
        if not isinstance(data, bytes):
            raise damaged("a number stands where a message should")
        found: Fields = defaultdict(list)
        at, end = 0, len(data)
        value: int | float | bytes
        try:
            while at < end:
                self._left -= 1
                if self._left < 0:
                    raise over_limit("fields", MAX_ITEMS)
                key, at = _varint(data, at)
                if key & 7 == _VARINT:
                    value, at = _varint(data, at)
                elif key & 7 == _BYTES:
                    size, at = _varint(data, at)
                    if not 0 <= size <= end - at:
                        raise Refused(
                            f"is truncated or damaged: a field of {size:,} bytes has only"
                            f" {end - at:,} left for it."
                        )
                    value, at = data[at : at + size], at + size
                elif key & 7 == _FLOAT:
                    value, at = struct.unpack_from("<f", data, at)[0], at + 4
                elif key & 7 == _DOUBLE:
                    value, at = struct.unpack_from("<d", data, at)[0], at + 8
                else:
                    raise damaged(f"a field has the unknown wire type {key & 7}")
                found[key >> 3].append(value)
        except (IndexError, struct.error):
            raise Refused("is truncated or damaged: it ends inside a number.") from None
        return found


def one(fields: Fields, number: int, kind: type, default: Any = None) -> Any:
    """A single field's value, which is its last. Without a default it must be there."""
    value = fields[number][-1] if fields[number] else default
    if not isinstance(value, kind):
        raise damaged("a message lacks a field, or has one of the wrong type")
    return value


def text(data: Any) -> str:
    try:
        return data.decode()
    except (AttributeError, UnicodeDecodeError):
        raise damaged("a name is not text") from None


def integer_field(number: int, value: int) -> bytes:
    """A field, numbered below 16, that holds an integer which is not negative."""
    encoded = bytearray([number << 3])
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _varint(data: bytes, at: int) -> tuple[int, int]:
    if (first := data[at]) < 0x80:
        return first, at + 1
    value = 0
    for count in range(10):
        value |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            return (value + 2**63) % 2**64 - 2**63, at + count + 1
    raise damaged("a number is over ten bytes long")
