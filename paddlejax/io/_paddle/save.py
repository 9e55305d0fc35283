"""Writing what `paddle.load` opens.

`pickle` itself would name `numpy._core`, which the NumPy of many a Paddle 2 lacks, and would keep a
copy of every array until the end.
"""

import itertools
import os
import pickle
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from io import BytesIO
from typing import Any, BinaryIO, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from paddlejax._core.atomic import replacing
from paddlejax.io._paddle.conventions import NAME_TABLE, to_stored
from paddlejax.io._paddle.load import read
from paddlejax.io._paddle.pickle_arrays import RECONSTRUCT, SCALAR
from paddlejax.io._paddle.pickle_tree import MAX_DEPTH, Refused

_PLAIN = (bool, int, float, complex, str)
_PADDLE_DTYPES = {
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("bfloat16", "float16", "float32", "float64", "complex64", "complex128"),
}
_BRACKETS = {
    list: (pickle.EMPTY_LIST, pickle.APPENDS),
    tuple: (b"", pickle.TUPLE),
    set: (pickle.EMPTY_SET, pickle.ADDITEMS),
}
_DEPTH_OF_A_TENSOR = 4


class _Tensor(NamedTuple):
    array: Any
    where: str


_Parts = Iterator[bytes | _Tensor]


def save(obj: Any, path: str | os.PathLike[str] | BinaryIO) -> None:
    """Write `obj` as `paddle.save` does, for Paddle 2.6 and later, and for `load`.

    A path is replaced atomically, and missing folders are made. What `load` would refuse is refused
    here, before anything is written.

    Args:
        obj: Arrays, numbers, text and None, in dicts, lists, tuples and sets. A dict's name table,
            as `load` returns it, gives the tensors their internal names.
        path: A path or a binary file.

    >>> from io import BytesIO
    >>> from paddlejax.io import load
    >>> file = BytesIO()
    >>> save({"fc.bias": np.zeros(2, np.float32), "epoch": 3}, file)
    >>> load(BytesIO(file.getvalue()))
    {'fc.bias': array([0., 0.], dtype=float32), 'epoch': 3}
    """
    if not (isinstance(path, str | os.PathLike) or hasattr(path, "writelines")):
        raise TypeError(f"save takes the object and then a path, not a {type(path).__name__}.")
    body = _flat(obj) if _is_flat(obj) else _general(obj, "obj", 0, itertools.count())
    parts = [pickle.PROTO + b"\x04", *body, pickle.STOP]
    _check_loads(parts)
    chunks = _chunks(parts, np.asarray)
    if not isinstance(path, str | os.PathLike):
        path.writelines(chunks)
        return
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(chunks)


def _check_loads(parts: list[bytes | _Tensor]) -> None:
    """Ask `load` itself, so that each of its limits holds. One value stands in for an array's."""

    def stand_in(array: Any) -> np.ndarray:
        return np.zeros((1,) * array.ndim, array.dtype)

    try:
        read(BytesIO(b"".join(_chunks(parts, stand_in))), keep_name_table=True)
    except Refused as refusal:
        raise ValueError(
            f"Nothing was saved, because load would say that the file {refusal} A long list of"
            " numbers fits as one array."
        ) from None


def _chunks(
    parts: list[bytes | _Tensor], values: Callable[[Any], np.ndarray]
) -> Iterator[bytes | memoryview]:
    """Arrays come to the host one at a time."""
    for part in parts:
        yield from [part] if isinstance(part, bytes) else _array(values(part.array), part.where)


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | jax.Array | nnx.Variable) or (
        isinstance(value, np.generic) and value.dtype == jnp.bfloat16
    )


def _is_flat(obj: Any) -> bool:
    return isinstance(obj, Mapping) and all(
        isinstance(key, str) and (_is_array(value) or _is_plain_dict(value))
        for key, value in obj.items()
    )


def _is_plain_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(v, _PLAIN) for v in value.values())


def _flat(state: Mapping[str, Any]) -> _Parts:
    """Bare arrays, and a table that lists exactly those: Paddle converts what the table lists."""
    given = state.get(NAME_TABLE, {})
    table = {key: given.get(key, key) for key, value in state.items() if _is_array(value)}
    yield pickle.EMPTY_DICT
    for key, value in {**state, NAME_TABLE: table}.items():
        yield _plain(key)
        yield from [_tensor(value, key)] if key in table else _general(value, key, 1, iter(()))
        yield pickle.SETITEM


def _general(
    value: Any, where: str, depth: int, numbers: Iterator[int], name: str | None = None
) -> _Parts:
    def each(places: Iterable[tuple[Any, Any]]) -> _Parts:
        for place, item in places:
            yield from _general(item, f"{where}[{place!r}]", depth + 1, numbers)

    if depth > MAX_DEPTH - _DEPTH_OF_A_TENSOR:
        raise ValueError(f"obj nests over {depth - 1} levels deep, or contains itself.")
    if _is_array(value):
        yield _plain(name or f"saved_tensor_{next(numbers)}")
        yield _tensor(value, where)
        yield pickle.TUPLE2
    elif isinstance(value, np.number | np.bool_):
        yield _global(SCALAR) + _dtype(value.dtype) + _plain(value.tobytes())
        yield pickle.TUPLE2 + pickle.REDUCE
    elif value is None or isinstance(value, _PLAIN):
        yield _plain(value)
    elif isinstance(value, Mapping):
        names = value.get(NAME_TABLE, {})
        yield pickle.EMPTY_DICT
        for key, item in value.items():
            if key != NAME_TABLE:
                yield from each([(key, key)])
                yield from _general(item, f"{where}[{key!r}]", depth + 1, numbers, names.get(key))
                yield pickle.SETITEM
    elif isinstance(value, list | tuple | set):
        start, end = next(ends for kind, ends in _BRACKETS.items() if isinstance(value, kind))
        yield start + pickle.MARK
        yield from each(enumerate(value))
        yield end
    else:
        hint = " Save io.state_dict(model)." if isinstance(value, nnx.Module) else ""
        raise TypeError(f"{where} is a {type(value).__name__}, which Paddle cannot load.{hint}")


def _tensor(value: Any, where: str) -> _Tensor:
    value = value[...] if isinstance(value, nnx.Variable) else value
    if value.dtype.name not in {*_PADDLE_DTYPES, "uint16"}:
        raise TypeError(f"{where} has dtype {value.dtype}, which Paddle cannot load. Cast it.")
    return _Tensor(value, where)


def _array(value: np.ndarray, where: str) -> Iterator[bytes | memoryview]:
    array = np.asarray(value, value.dtype.newbyteorder("="), order="C")
    array = to_stored(where, array)
    yield _global(RECONSTRUCT) + _global("numpy.ndarray") + _plain((0,)) + _plain(b"b")
    yield pickle.TUPLE3 + pickle.REDUCE + pickle.MARK
    yield _plain(1) + _plain(array.shape) + _dtype(array.dtype) + _plain(False)
    yield pickle.BINBYTES8 + struct.pack("<Q", array.nbytes)
    yield array.reshape(-1).view(np.uint8).data
    yield pickle.TUPLE + pickle.BUILD


def _dtype(dtype: np.dtype) -> bytes:
    return _plain(np.dtype(dtype.str))


def _global(name: str) -> bytes:
    module, _, attribute = name.rpartition(".")
    return pickle.GLOBAL + f"{module}\n{attribute}\n".encode()


def _plain(value: Any) -> bytes:
    """Protocol 3 has no frames, so its pickles can be spliced. Subclasses, as enums are, go."""
    if isinstance(value, str):
        value = str.__str__(value)
    elif kind := next((kind for kind in _PLAIN if isinstance(value, kind)), None):
        value = kind(value)  # type: ignore[call-overload]
    return pickle.dumps(value, 3)[2:-1]
