"""What the two program readers share: limits, refusals, and naming values as they are assigned."""

import contextlib
from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from paddlejax.inference._program import Block, Op, Slot, Value

MAX_PROGRAM_BYTES = 64 << 20
MAX_ITEMS = 4_000_000  # Protobuf fields, JSON items, or operands.
MAX_OPS = 200_000
MAX_NESTING = 16
MAX_RANK = 16
MAX_NAME = 1000

DTYPE_BY_CODE: dict[int, np.dtype[Any]] = {
    0: np.dtype(np.bool_),
    1: np.dtype(np.int16),
    2: np.dtype(np.int32),
    3: np.dtype(np.int64),
    4: np.dtype(np.float16),
    5: np.dtype(np.float32),
    6: np.dtype(np.float64),
    20: np.dtype(np.uint8),
    21: np.dtype(np.int8),
    22: np.dtype(jnp.bfloat16),
    23: np.dtype(np.complex64),
    24: np.dtype(np.complex128),
}


class Refused(Exception):
    """What is wrong with a file, as the rest of a sentence that starts with its name."""


def damaged(why: str) -> Refused:
    return Refused(f"is damaged: {why}.")


def over_limit(what: str, limit: int) -> Refused:
    return Refused(f"has over {limit:,} {what}, which is the limit.")


def quoted(text: object) -> str:
    """A name from a file, fit for a message whatever its length and characters."""
    shown = repr(text)
    return shown if len(shown) <= 100 else f"{shown[:97]}..."


def declared_shape(dims: Sequence[Any]) -> tuple[int | None, ...]:
    if len(dims) > MAX_RANK:
        raise over_limit("dimensions in a tensor", MAX_RANK)
    if any(type(size) is not int for size in dims):
        raise damaged(f"{quoted(dims)} is not a shape")
    return tuple(None if size < 0 else size for size in dims)


def is_stored(parameter: str) -> bool:
    """An RNN declares its dropout state as a parameter, which the weights' file lacks."""
    return "__non_persistable" not in parameter


class Builder:
    """Collects ops, and knows the present value of each of a file's variables."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.variables: ChainMap[Hashable, Slot] = ChainMap()
        self._uses: dict[str, int] = {}
        self._ops = self._operands = 0

    def value(
        self,
        name: str,
        dtype: np.dtype[Any] | None = None,
        shape: tuple[int | None, ...] | None = None,
    ) -> Value:
        """A new value. Later ones of the same name are `name:2`, `name:3` and so on."""
        if len(name) > MAX_NAME:
            raise over_limit("characters in a name", MAX_NAME)
        unique = name
        while unique in self._uses:
            self._uses[name] += 1
            unique = f"{name}:{self._uses[name]}"
        self._uses[unique] = 1
        return Value(unique, dtype, shape)

    def renew(self, variable: Hashable) -> Value:
        """Give a variable a new value of its present type."""
        old = self.tensor(variable)
        name = old.name.partition(":")[0]
        new = self.variables[variable] = self.value(name, old.dtype, old.shape)
        return new

    def tensor(self, variable: Hashable) -> Value:
        value = self.variables.get(variable)
        if not isinstance(value, Value):
            raise damaged(f"it reads the tensor {quoted(variable)}, which nothing has made")
        return value

    def emit(
        self,
        name: str,
        operands: Iterable[Slot],
        results: Iterable[Slot],
        attributes: Mapping[str, Any] | None = None,
        regions: Iterable[Block] = (),
    ) -> None:
        op = Op(name, tuple(operands), tuple(results), attributes or {}, tuple(regions))
        self._ops += 1
        # One list may be the operand of many ops, so a file's size does not bound this count.
        self._operands += sum(len(slot) if isinstance(slot, tuple) else 1 for slot in op.operands)
        if self._ops > MAX_OPS:
            raise over_limit("ops", MAX_OPS)
        if self._operands > MAX_ITEMS:
            raise over_limit("operands", MAX_ITEMS)
        self.ops.append(op)

    @contextlib.contextmanager
    def nested(self) -> Iterator[list[Op]]:
        """Collect the ops of an inner block, whose assignments end with it."""
        check_nesting(len(self.variables.maps))
        outer = self.ops, self.variables
        self.ops, self.variables = [], self.variables.new_child()
        try:
            yield self.ops
        finally:
            self.ops, self.variables = outer


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise over_limit("levels of nesting", MAX_NESTING)
