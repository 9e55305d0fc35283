"""Opening what `paddle.save` wrote."""

import contextlib
import os
from pathlib import Path
from typing import Any, BinaryIO

from paddlejax.io._paddle import pickle_tree, recognise
from paddlejax.io._paddle.conventions import NAME_TABLE, SPLIT_TABLE
from paddlejax.io._paddle.pickle_arrays import ARRAY_CALLS, BYTES_CALLS, SCALAR, ArrayReader
from paddlejax.io._paddle.pickle_tree import (
    MAX_DEPTH,
    MAX_VALUES,
    Global,
    Node,
    Refused,
    Span,
    damaged,
)

_ORDERED_DICT = "collections.OrderedDict"
_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_ALLOWED = {
    *ARRAY_CALLS,
    *BYTES_CALLS,
    SCALAR,
    "numpy.ndarray",
    "numpy.dtype",
    _ORDERED_DICT,
    "builtins.complex",
    "builtins.frozenset",
    "builtins.set",
    "builtins.tuple",
}


def load(path: str | os.PathLike[str] | BinaryIO, *, keep_name_table: bool = False) -> Any:
    """What `paddle.save` wrote, with a NumPy array for each tensor. No code in the file is run.

    Args:
        path: A path, or a seekable binary file. Its content decides how it is read.
        keep_name_table: Give each dict of tensors the entry `"StructuredToParameterName@@"`, from
            its keys to Paddle's internal names. `set_optimizer_state` needs that table.

    Returns:
        The saved object, in its own dicts, lists and tuples. The arrays are writable.

    Raises:
        ValueError: The file is truncated, damaged, of another kind, or beyond a limit, or it holds
            more than arrays, numbers, text and plain containers. The message says which.

    >>> from io import BytesIO
    >>> from paddlejax.io import save
    >>> file = BytesIO()
    >>> save({"step": 7, "losses": [0.5, 0.25]}, file)
    >>> load(BytesIO(file.getvalue()))
    {'step': 7, 'losses': [0.5, 0.25]}
    """
    with contextlib.ExitStack() as stack:
        name = os.fspath(path) if isinstance(path, str | os.PathLike) else "The file"
        try:
            if isinstance(path, str | os.PathLike):
                recognise.check_path(Path(path))
                path = stack.enter_context(Path(path).open("rb"))
            recognise.check_content(path)
            return read(path, keep_name_table)
        except Refused as refusal:
            raise ValueError(f"{name} {refusal}") from None


def read(file: BinaryIO, keep_name_table: bool) -> Any:
    start = file.tell()
    tree = pickle_tree.parse(file, _ALLOWED)
    end = file.tell()
    try:
        return _Builder(ArrayReader(file, end - start), keep_name_table).value(tree, 0)
    except Refused:
        raise
    except (TypeError, ValueError, OverflowError) as error:  # Such as a list for a key.
        raise damaged(str(error)) from error
    finally:
        file.seek(end)


class _Builder:
    """Turns a parsed pickle into values. What the file shares, they share."""

    def __init__(self, arrays: ArrayReader, keep_name_table: bool) -> None:
        self._arrays, self._keep_name_table = arrays, keep_name_table
        self._built: dict[Node | Span, tuple[Any, int, int]] = {}
        # Both count a shared value at each of its places, as any walk over the result will.
        self._count = self._deepest = 0

    def value(self, node: Any, depth: int) -> Any:
        if isinstance(node, Global):
            raise Refused(f"holds {node.name!r} itself, which is not allowed.")
        if not isinstance(node, Node | Span):
            self._account(1, depth)
            return node
        if node in self._built:
            value, count, height = self._built[node]
            self._account(count, depth + height)
            return value
        before, deepest, self._deepest = self._count, self._deepest, 0
        self._account(1, depth)
        value = self._arrays.string(node) if isinstance(node, Span) else self._new(node, depth + 1)
        self._built[node] = value, self._count - before, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _account(self, count: int, depth: int) -> None:
        self._count += count
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise pickle_tree.too_deep()
        if self._count > MAX_VALUES:
            raise pickle_tree.too_many()

    def _new(self, node: Node, depth: int) -> Any:
        if tensor := _named_tensor(node):
            return self.value(tensor[1], depth)
        if node.kind in ARRAY_CALLS:
            return self._arrays.array(node)
        if node.kind in BYTES_CALLS:
            return self._arrays.string(node)
        if node.kind == SCALAR:
            return self._arrays.scalar(node)
        if node.kind in ("dict", _ORDERED_DICT):
            return self._dict(node, depth)
        match node.kind.removeprefix("builtins."), node.arguments:
            case "complex", [float(real), float(imaginary)]:
                return complex(real, imaginary)
            case kind, [] | [Node(kind="list" | "tuple")] if kind in _COLLECTIONS:
                items = node.arguments[0].items if node.arguments else node.items
                return _COLLECTIONS[kind]([self.value(item, depth) for item in items])
        raise Refused(f"calls {node.kind!r} in a way that is not allowed. Nothing in it was run.")

    def _dict(self, node: Node, depth: int) -> dict[Any, Any]:
        entries = {self.value(key, depth): value for key, value in _pairs(node)}
        joined = self._join(entries) if SPLIT_TABLE in entries else {}
        table = self.value(entries.pop(NAME_TABLE), depth) if NAME_TABLE in entries else None
        result = {key: self.value(value, depth) for key, value in entries.items()} | joined
        if self._keep_name_table:
            names = {key: t[0] for key, value in entries.items() if (t := _named_tensor(value))}
            if table is not None or names:
                result[NAME_TABLE] = names | dict(table or {})
        return result

    def _join(self, entries: dict[Any, Any]) -> dict[Any, Any]:
        """Take the slices out of `entries`, and return the arrays that they form."""
        joined = {}
        for key, description in _pairs(entries.pop(SPLIT_TABLE)):
            match dict(_pairs(description)):
                case {"OriginShape": shape, "slices": Node(items=names)} if all(
                    name in entries for name in names
                ):
                    slices = [entries.pop(name, None) for name in names]
                    joined[self.value(key, 0)] = self._arrays.joined(slices, shape)
                case _:
                    raise damaged("a split array lacks its shape or a slice")
        return joined


def _pairs(node: Any) -> list[tuple[Any, Any]]:
    if not (isinstance(node, Node) and node.kind in ("dict", _ORDERED_DICT)) or len(node.items) % 2:
        raise damaged("a dict is malformed")
    pairs = []
    match node.arguments:  # Python 2 passed an OrderedDict its pairs.
        case [Node(kind="list", items=given)] if all(
            isinstance(pair, Node) and len(pair.items) == 2 for pair in given
        ):
            pairs = [(pair.items[0], pair.items[1]) for pair in given]
        case [_, *_]:
            raise damaged("a dict is malformed")
    return pairs + list(zip(node.items[::2], node.items[1::2], strict=True))


def _named_tensor(node: Any) -> tuple[str, Node] | None:
    """Outside a flat state dict, Paddle writes a tensor as `(name, array)`."""
    match node:
        case (
            Node(kind="tuple", items=[str(name), Node() as array])
            | Node(kind="builtins.tuple", arguments=[Node(items=[str(name), Node() as array])])
        ) if array.kind in ARRAY_CALLS:
            return name, array
    return None
