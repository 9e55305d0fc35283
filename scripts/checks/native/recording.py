"""The calls that the tests' random cases make of the CPU kernels, as `replay.cc` reads them.

A list is its length and then its items, and integers have 64 bits. The file is a list of calls.
Each has its name, its options, its inputs and its outputs. Those two are a list of item sizes, with
0 for None, and then each array's shape, which for an input is followed by its bytes.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np

from kernels_pallas._runtime.native import library
from tests.support import native_cases


class Call(NamedTuple):
    name: str
    options: Sequence[int]
    inputs: Sequence[np.ndarray | None]
    outputs: Sequence[np.ndarray | None]


def record(seeds: Iterable[int]) -> list[Call]:
    calls: list[Call] = []
    call = library.call

    def recorded(
        name: str, results: Any, *operands: Any, options: Sequence[int] = (), **rest: Any
    ) -> Any:
        """Only shapes are known while a program is lowered, so this keeps them for later."""
        shapes.append((name, results, operands, options))
        return call(name, results, *operands, options=options, **rest)

    shapes: list[Any] = []
    with mock.patch.object(library, "call", recorded):
        for seed in seeds:
            for operation in native_cases.OPERATIONS:
                function, operands = native_cases.case(operation, seed)
                jax.jit(function).lower(*operands)
    random = np.random.default_rng(0)
    for name, results, operands, options in shapes:
        inputs: list[Any] = [None if like is None else _values(random, like) for like in operands]
        if name == "linear_cross_entropy":  # Its caller keeps the targets below the classes.
            inputs[3] = np.minimum(inputs[3], operands[1].shape[1] - 1)
        calls.append(
            Call(
                name, options, inputs, jax.device_get(call(name, results, *inputs, options=options))
            )
        )
    return calls


def _values(random: np.random.Generator, like: Any) -> np.ndarray:
    """Vectors and columns are positive, since variances and sums are among them."""
    if isinstance(like, np.ndarray):  # A table that was made while tracing, which must stay valid.
        return like
    if like.dtype != np.float32:
        return random.integers(-1, 30, like.shape).astype(like.dtype)
    if like.ndim < 2 or like.shape[-1] == 1:
        return random.uniform(0.5, 1, like.shape).astype(np.float32)
    return random.standard_normal(like.shape, np.float32) / 4


def encoded(calls: Sequence[Call]) -> bytes:
    def integers(values: Sequence[int]) -> bytes:
        return np.array([len(values), *values], np.int64).tobytes()

    parts = [np.int64(len(calls)).tobytes()]
    for name, options, inputs, outputs in calls:
        parts += np.int64(len(name)).tobytes(), name.encode(), integers(options)
        for arrays in (inputs, outputs):
            parts.append(integers([0 if array is None else array.itemsize for array in arrays]))
            for array in jax.tree.leaves(arrays):
                parts += integers(array.shape), array.tobytes() if arrays is inputs else b""
    return b"".join(parts)
