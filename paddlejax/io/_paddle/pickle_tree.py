"""Parsing a pickle into an inert tree. Nothing is imported, called or hashed on a file's say.

`pickle.Unpickler` would not do, even with an allow-list: it allocates whatever size a file
declares, and holds every array two or three times.
"""

import os
import pickletools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

MAX_DEPTH = 100
MAX_VALUES = 5_000_000
_MAX_CONTAINERS = 500_000  # A tensor is pickled as up to eight.
_MAX_INLINE_BYTES = 1024
_MAX_PROTOCOL = 5

_OPCODES = {opcode.code.encode("latin1"): opcode for opcode in pickletools.opcodes}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_NUMBERS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"}
_EMPTY = {"EMPTY_DICT": "dict", "EMPTY_LIST": "list", "EMPTY_SET": "set", "EMPTY_TUPLE": "tuple"}
_FROM_MARK = {"TUPLE": "tuple", "FROZENSET": "frozenset"}
_SHORT_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_MAKES_A_NODE = {*_EMPTY, *_FROM_MARK, *_SHORT_TUPLES, "REDUCE"}
# The width of the length, and the encoding. Python 2 wrote both text and bytes as STRING.
_STRINGS = {
    "SHORT_BINBYTES": (1, None),
    "BINBYTES": (4, None),
    "BINBYTES8": (8, None),
    "BYTEARRAY8": (8, None),
    "SHORT_BINUNICODE": (1, "utf-8"),
    "BINUNICODE": (4, "utf-8"),
    "BINUNICODE8": (8, "utf-8"),
    "SHORT_BINSTRING": (1, "latin1"),
    "BINSTRING": (4, "latin1"),
}
_OTHER_SPELLINGS = {
    "__builtin__": "builtins",
    "numpy._core.multiarray": "numpy.core.multiarray",
    "numpy._core.numeric": "numpy.core.numeric",
}


class Refused(ValueError):
    """The message continues a sentence that begins with the file's name."""


def damaged(why: str) -> Refused:
    return Refused(f"is damaged: {why}.")


def too_deep() -> Refused:
    return Refused(f"nests more than {MAX_DEPTH} levels deep, which is the limit.")


def too_many() -> Refused:
    return Refused(f"holds more than {MAX_VALUES:,} values outside arrays, which is the limit.")


@dataclass(frozen=True)
class Global:
    name: str


class Span(NamedTuple):
    """Bytes, or text in this encoding, that stay in the file until it is known where they go."""

    start: int
    size: int
    encoding: str | None


@dataclass(slots=True, eq=False)
class Node:
    """A container, or a call of the global named `kind`. A dict's items alternate key and value."""

    kind: str
    items: list[Any] = field(default_factory=list)
    arguments: list[Any] = field(default_factory=list)
    state: Any = None
    depth: int = 1

    def holding(self, items: Iterable[Any]) -> "Node":
        for item in items:
            self.items.append(item)
            if isinstance(item, Node) and item.depth >= self.depth:
                self.depth = item.depth + 1
        if self.depth > MAX_DEPTH:
            raise too_deep()
        return self


def parse(file: BinaryIO, allowed: Collection[str]) -> Any:
    """The pickle at the file's position, which may name these globals only."""
    parser = _Parser(file, allowed)
    try:
        return parser.run()
    except (IndexError, KeyError, UnicodeError) as error:
        raise damaged(f"the pickle makes no sense at byte {file.tell()}") from error


class _Parser:
    def __init__(self, file: BinaryIO, allowed: Collection[str]) -> None:
        self._file, self._allowed = file, allowed
        start = file.tell()
        self._end = file.seek(0, os.SEEK_END)
        file.seek(start)
        self._stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def run(self) -> Any:
        containers = 0
        for _ in range(3 * MAX_VALUES):  # A value, its memo entry and its place in a container.
            opcode = _OPCODES[self._read(1)]
            if opcode.name == "STOP":
                return self._stack.pop()
            containers += opcode.name in _MAKES_A_NODE
            if containers > _MAX_CONTAINERS:
                raise Refused(
                    f"holds more than {_MAX_CONTAINERS:,} containers, which is the limit."
                )
            self._step(opcode)
        raise too_many()

    def _step(self, opcode: pickletools.OpcodeInfo) -> None:
        name, stack = opcode.name, self._stack
        if name == "MEMOIZE":
            self._memo[len(self._memo)] = stack[-1]
        elif name in _NUMBERS:
            stack.append(self._argument(opcode))
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(self._memo[self._argument(opcode)])
        elif name in ("BINPUT", "LONG_BINPUT"):
            self._memo[self._argument(opcode)] = stack[-1]
        elif name in _STRINGS:
            stack.append(self._string(*_STRINGS[name]))
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name in _EMPTY:
            stack.append(Node(_EMPTY[name]))
        elif name in _SHORT_TUPLES:
            stack.append(Node("tuple").holding(self._pop(_SHORT_TUPLES[name])))
        elif name == "MARK":
            if len(self._below_marks) > MAX_DEPTH:
                raise too_deep()
            self._below_marks.append(stack)
            self._stack = []
        elif name in _FROM_MARK:
            self._stack = self._below_marks.pop()
            self._stack.append(Node(_FROM_MARK[name]).holding(stack))
        elif name in ("APPENDS", "SETITEMS", "ADDITEMS"):
            self._stack = self._below_marks.pop()
            _node(self._stack[-1]).holding(stack)
        elif name in ("APPEND", "SETITEM"):
            items = self._pop(1 if name == "APPEND" else 2)
            _node(stack[-1]).holding(items)
        elif name == "GLOBAL":
            stack.append(self._global(self._line(), self._line()))
        elif name == "STACK_GLOBAL":
            stack.append(self._global(*self._pop(2)))
        elif name == "REDUCE":
            function, arguments = self._pop(2)
            if not isinstance(function, Global):
                raise damaged("it calls something that is no function")
            stack.append(Node(function.name, [], _node(arguments).items, depth=arguments.depth))
        elif name == "BUILD":
            state = stack.pop()
            _node(stack[-1]).state = state
        elif name == "FRAME":
            self._check_left(self._argument(opcode))
        elif name == "PROTO":
            if (protocol := self._argument(opcode)) > _MAX_PROTOCOL:
                raise Refused(f"is a pickle of protocol {protocol}. Protocols 2 to 5 are read.")
        else:
            raise Refused(f"uses the pickle instruction {name}, which is not allowed.")

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _truncated(self) -> Refused:
        return Refused(
            f"is truncated: it ends after {self._end:,} bytes, but declares more. Copy or download"
            " it again."
        )

    def _check_left(self, size: int) -> None:
        if size > self._end - self._file.tell():
            raise self._truncated()

    def _read(self, size: int) -> bytes:
        if len(data := self._file.read(size)) < size:
            raise self._truncated()
        return data

    def _argument(self, opcode: pickletools.OpcodeInfo) -> Any:
        assert opcode.arg is not None
        try:
            return opcode.arg.reader(self._file)
        except ValueError:
            raise self._truncated() from None

    def _line(self) -> str:
        line = self._file.readline(_MAX_INLINE_BYTES)
        self._check_left(1)
        return line.removesuffix(b"\n").decode()

    def _string(self, width: int, encoding: str | None) -> bytes | str | Span:
        size = int.from_bytes(self._read(width), "little")
        if size <= _MAX_INLINE_BYTES:
            data = self._read(size)
            return data.decode(encoding, "surrogatepass") if encoding else data
        self._check_left(size)
        return Span(self._file.seek(size, os.SEEK_CUR) - size, size, encoding)

    def _global(self, module: Any, name: Any) -> Global:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise damaged("the name of a function is not text")
        known_as = f"{_OTHER_SPELLINGS.get(module, module)}.{name}"
        if known_as not in self._allowed:
            raise Refused(
                f"refers to {f'{module}.{name}'!r}, which is not allowed: a checkpoint may hold"
                " only arrays, numbers, text and plain containers. Nothing in it was run."
            )
        return Global(known_as)


def _node(value: Any) -> Node:
    if not isinstance(value, Node):
        raise damaged("a container is missing")
    return value
