"""Reading the arrays of a parsed pickle, each straight from the file into its own memory."""

import codecs
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from paddlejax.io._paddle.conventions import from_stored
from paddlejax.io._paddle.pickle_tree import Global, Node, Refused, Span, damaged

RECONSTRUCT = "numpy.core.multiarray._reconstruct"
SCALAR = "numpy.core.multiarray.scalar"
_FROM_BUFFER = "numpy.core.numeric._frombuffer"
_EVAL = "builtins.eval"
ARRAY_CALLS = (RECONSTRUCT, _FROM_BUFFER, _EVAL)
BYTES_CALLS = ("_codecs.encode", "builtins.bytes")

_CHUNK_BYTES = 2**20
_MAX_RANK = 32
_PLAIN_DTYPE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16|[SU][0-9]{1,6}")


class _Declared(NamedTuple):
    """An array as the file holds it: C-ordered in `shape`, and then transposed by `axes`."""

    dtype: np.dtype
    shape: tuple[int, ...]
    payload: Any
    axes: tuple[int, ...] | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class ArrayReader:
    """Allocates no more, in all, than the file's size."""

    def __init__(self, file: BinaryIO, file_size: int) -> None:
        self._file, self._bytes_left = file, file_size

    def array(self, node: Node) -> np.ndarray:
        declared = _declared(node)
        array = self._read([declared], declared.shape)
        return from_stored(array if declared.axes is None else array.transpose(declared.axes))

    def joined(self, slices: Sequence[Any], shape: Any) -> np.ndarray:
        """The array that Paddle cut into these flat slices."""
        parts = [_declared(node) for node in slices]
        if len({part.dtype for part in parts}) != 1 or any(len(p.shape) != 1 for p in parts):
            raise damaged("the slices of a split array do not belong together")
        return from_stored(self._read(parts, _sizes(shape)))

    def scalar(self, node: Node) -> Any:
        match node.arguments:
            case [dtype, payload]:
                return self._read([_Declared(_dtype(dtype), (), payload)], ())[()]
        raise damaged("a NumPy scalar is malformed")

    def string(self, value: Span | Node) -> bytes | str:
        """A long text, or bytes."""
        if isinstance(value, Node):
            data = b"".join(self._chunks(value))
            self._spend(len(data))
            return data
        self._spend(value.size)
        self._file.seek(value.start)
        data = self._file.read(value.size)
        return data.decode(value.encoding, "surrogatepass") if value.encoding else data

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise Refused(
                f"declares more data than the file's own size, which is the limit: {size:,} bytes"
                " in one array."
            )

    def _read(self, parts: Sequence[_Declared], shape: tuple[int, ...]) -> np.ndarray:
        dtype, size = parts[0].dtype, sum(part.nbytes for part in parts)
        self._spend(size)
        if size != math.prod(shape) * dtype.itemsize:
            raise damaged(f"the slices of a split array do not fill its shape {shape}")
        memory, start = np.empty(size, np.uint8), 0
        for part in parts:
            if not self._fill(memory[start : start + part.nbytes].data, part.payload):
                raise damaged(f"an array's data does not match its declared shape {part.shape}")
            start += part.nbytes
        array = np.ndarray(shape, dtype, memory)
        return array if dtype.isnative else array.byteswap(True).view(dtype.newbyteorder())

    def _fill(self, memory: memoryview, payload: Any) -> bool:
        if isinstance(payload, Span) and payload.encoding != "utf-8":
            self._file.seek(payload.start)
            return payload.size == len(memory) == self._file.readinto(memory)  # type: ignore[attr-defined]
        for chunk in self._chunks(payload):
            if len(chunk) > len(memory):
                return False
            memory[: len(chunk)] = chunk
            memory = memory[len(chunk) :]
        return not len(memory)

    def _chunks(self, payload: Any) -> Iterator[bytes]:
        """Protocol 2 has no bytes, and so writes each as the character of that number."""
        match payload:
            case Node(kind="_codecs.encode", arguments=[str() | Span() as text, "latin1"]):
                yield from self._chunks(text)
            case Node(kind="builtins.bytes", arguments=[]):
                pass
            case bytes():
                yield payload
            case str():
                yield payload.encode("latin1")
            case Span(start, size, "utf-8"):
                self._file.seek(start)
                decode = codecs.getincrementaldecoder("utf-8")().decode
                for left in range(size, 0, -_CHUNK_BYTES):
                    chunk = self._file.read(min(left, _CHUNK_BYTES))
                    yield decode(chunk, left <= _CHUNK_BYTES).encode("latin1")
            case _:
                raise damaged("it holds something else where bytes belong")


def _declared(node: Any) -> _Declared:
    if isinstance(node, Node) and node.kind == _EVAL:
        node = _evaluated(node)
    axes: list[Any]
    match node:
        case Node(
            arguments=[Global("numpy.ndarray"), _, _],
            state=Node(items=[1, shape, dtype, int(fortran), payload]),
        ) if node.kind == RECONSTRUCT:
            order, axes = "F" if fortran else "C", []
        case Node(arguments=[payload, dtype, shape, order, *axes]) if node.kind == _FROM_BUFFER:
            pass
        case _:
            raise damaged("an array is malformed")
    dtype, shape = _dtype(dtype), _sizes(shape)
    match order, axes:
        case "C", [] | [None]:
            return _Declared(dtype, shape, payload)
        case "F", [] | [None]:
            return _Declared(dtype, shape[::-1], payload, tuple(reversed(range(len(shape)))))
        case "K", [permutation] if sorted(_sizes(permutation)) == list(range(len(shape))):
            return _Declared(dtype, shape, payload, _sizes(permutation))
    raise damaged("an array's memory order is unknown")


def _evaluated(node: Node) -> Any:
    """Paddle pickles a raw tensor as `eval("data", {"data": array})`."""
    match node.arguments:
        case ["data", Node(kind="dict", items=["data", array])]:
            return array
    raise Refused("calls 'builtins.eval' on code, which is not allowed. Nothing in it was run.")


def _sizes(node: Any) -> tuple[int, ...]:
    match node:
        case Node(kind="tuple" | "list", items=sizes) if len(sizes) <= _MAX_RANK and all(
            type(size) is int and size >= 0 for size in sizes
        ):
            return tuple(sizes)
    raise damaged("an array's shape is malformed")


def _dtype(node: Any) -> np.dtype:
    match node:
        case Node(
            kind="numpy.dtype",
            arguments=[str(code), *_],
            state=Node(items=[_, "<" | ">" | "|" | "=" as byte_order, *_]),
        ):
            if _PLAIN_DTYPE.fullmatch(code):
                return np.dtype(byte_order + code)
            what = "Python objects" if code.startswith("O") else f"dtype {code!r}"
            raise Refused(f"holds an array of {what}, which is not allowed.")
    raise damaged("an array's dtype is malformed")
