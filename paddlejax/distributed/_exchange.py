"""Passing values and errors between hosts. Every process must make the same calls in order."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

_USUAL_BYTES = 1024  # Most messages fit, and so share one compiled program.
_SMALL_PIECE_BYTES, _PIECE_BYTES = 2**16, 2**22


def gather(value: Any) -> list[Any]:
    """Each process's `value`, by way of JSON."""
    text = json.dumps(value).encode()
    if jax.process_count() == 1:
        return [json.loads(text)]

    def exchange(size: int) -> list[bytes]:
        message = (len(text).to_bytes(8) + text)[:size].ljust(size)
        rows = multihost_utils.process_allgather(np.frombuffer(message, np.uint8))
        return [row.tobytes() for row in rows]

    rows = exchange(_USUAL_BYTES)
    longest = 8 + max(int.from_bytes(row[:8]) for row in rows)
    if longest > _USUAL_BYTES:
        rows = exchange(1 << longest.bit_length())
    return [json.loads(row[8:]) for row in rows]


@contextlib.contextmanager
def failing_together(errors: Sequence[type[Exception]]) -> Iterator[None]:
    """If the block raises one of `errors` in any process, it raises that in every process."""
    try:
        yield
    except tuple(errors) as error:
        _gather_or_raise(error, errors)
    _gather_or_raise(None, errors)


def on_first(action: Callable[[], Any], errors: Sequence[type[Exception]]) -> Any:
    """Run `action` in process 0 only, and give every process its result or its error."""
    try:
        outcome = action() if jax.process_index() == 0 else None
    except tuple(errors) as error:
        outcome = error
    return _gather_or_raise(outcome, errors)[0]


def _gather_or_raise(outcome: Any, errors: Sequence[type[Exception]]) -> list[Any]:
    """`gather(outcome)`, unless some process's outcome is one of `errors`."""
    if isinstance(outcome, Exception):
        kind = next(i for i, kind in enumerate(errors) if isinstance(outcome, kind))
        gather({"kind": kind, "message": str(outcome)})
        raise shared(outcome)
    outcomes = gather({"value": outcome})
    for rank, other in enumerate(outcomes):
        if "kind" in other:
            raise shared(errors[other["kind"]](f"Process {rank}: {other['message']}"))
    return [other["value"] for other in outcomes]


def is_shared(error: BaseException | None) -> bool:
    """Whether every process raised this error, or the one that caused it."""
    return error is not None and (hasattr(error, "_shared") or is_shared(error.__cause__))


def shared(error: Exception) -> Exception:
    """Mark an error as one that every process raises."""
    vars(error)["_shared"] = True
    return error


def broadcast(arrays: Sequence[np.ndarray]) -> None:
    """Overwrite these contiguous arrays with those of process 0, in pieces of one size."""
    for array in arrays:
        data = array.reshape(-1).view(np.uint8)
        size = _PIECE_BYTES if len(data) > _SMALL_PIECE_BYTES else _SMALL_PIECE_BYTES
        for start in range(0, len(data), size):
            part = data[start : start + size]
            piece = np.pad(part, (0, size - len(part))).view(np.uint32)
            received = multihost_utils.broadcast_one_to_all(piece)
            if jax.process_index():
                part[:] = received.view(np.uint8)[: len(part)]


def to_host(array: jax.Array) -> np.ndarray:
    """A copy of the whole array, wherever its shards are."""
    if array.is_fully_addressable or array.is_fully_replicated:
        return np.array(array)
    return np.array(multihost_utils.process_allgather(array, tiled=True))


def from_host(value: np.ndarray, sharding: jax.sharding.Sharding) -> jax.Array:
    """Like `device_put`, without its costly check that all processes hold the same value."""
    return jax.make_array_from_callback(value.shape, sharding, lambda index: value[index])
