"""A Paddle inference program in memory, whichever file it came from.

Programs are in single-assignment form, with the op names, operand order and attribute names of
Paddle's PIR. Everything here is immutable, and compares and hashes by identity.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor that one op makes, or an input, a parameter or a block's argument.

    Its name is unique in the program. `dtype` and `shape` are what the file declares, if it does,
    with None for a free dimension. They have been checked only for parameters.
    """

    name: str
    dtype: np.dtype[Any] | None = None
    shape: tuple[int | None, ...] | None = None


Slot = Value | tuple[Value, ...] | None
"""An operand or a result: a tensor, a list of tensors, or absent."""


@dataclass(frozen=True, eq=False)
class Op:
    """One operation. Attributes are booleans, numbers, strings, dtypes, None or tuples of them."""

    name: str
    operands: tuple[Slot, ...] = ()
    results: tuple[Slot, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    regions: tuple["Block", ...] = ()


@dataclass(frozen=True, eq=False)
class Block:
    """The body of a `while` or a branch of an `if`. Its ops may also read outer values."""

    arguments: tuple[Value, ...]
    ops: tuple[Op, ...]
    results: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Source:
    """What a program's files held that writing them again needs."""

    name: str  # The files' own, without a suffix.
    suffix: str  # ".json" or ".pdmodel"
    format: str  # Such as "PIR JSON, version 4".
    text: bytes = field(repr=False)
    # Weights of 64 bits as they were read, since JAX rounds them to 32.
    wide_weights: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, eq=False)
class Program:
    """A whole model. Its `parameters` are those of the `.pdiparams` file, in that file's order."""

    inputs: tuple[Value, ...]
    parameters: tuple[Value, ...]
    ops: tuple[Op, ...] = field(repr=False)
    outputs: tuple[Value, ...]
    source: Source | None = None
    # The names of the parameters that the file marks as not trainable. Older files mark none.
    buffers: frozenset[str] = frozenset()


def values_in(slots: Iterable[Slot]) -> Iterator[Value]:
    """The tensors in some operands or results, with lists opened and absent ones left out."""
    for slot in slots:
        if isinstance(slot, tuple):
            yield from slot
        elif slot is not None:
            yield slot


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    """Each op, followed by those of its regions."""
    for op in ops:
        yield op
        for block in op.regions:
            yield from walk(block.ops)
