"""What `inspect` and `convert` print."""

import contextlib
import logging
import math
import os
import reprlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from paddlejax import asp
from paddlejax._core.tables import table
from paddlejax.cli import _programs
from paddlejax.cli._printing import printable
from paddlejax.inference import _internal as inference
from paddlejax.io._internal import convert_arrays, flatten_arrays, read_arrays
from paddlejax.training._internal import UserError, weights_file

# A file does not say which layer an array is from. These are Linear's and Conv2D's, in Paddle.
_INPUT_AXIS_BY_RANK = {2: 0, 4: 1}


def inspect(path: Path, n: int, m: int, *, ops: bool, weights: bool) -> list[str]:
    path = weights_file(path)
    with _as_user_error():
        if not inference.is_model(path):
            if ops:
                raise UserError(f"--ops lists an inference program, and {path} is none.")
            return _arrays(flatten_arrays(read_arrays(path)), n, m, None)
        program, lines = inference.read_program(path), []
        try:
            values = inference.read(path)[1]
        except FileNotFoundError as error:
            if weights:
                raise
            logging.getLogger(__name__).warning("%s", error)
    if ops:
        lines += [*_programs.listing(program.ops), ""]
    if weights:
        axes = inference.sparsity_axes(program.ops)
        inputs = {value.name: pair[0] for value, pair in axes.items() if pair}
        lines += [*_arrays(values, n, m, inputs)[:-1], ""]
    return [*lines, *_programs.overview(program)]


def convert(source: Path, target: Path, overwrite: bool) -> str:
    if os.path.lexists(target) and not overwrite:
        raise UserError(f"{target} exists already. Choose another name, or pass --overwrite.")
    with _as_user_error():
        count = convert_arrays(weights_file(source), target, _read)
    return printable(f"Wrote {count} array{'s' * (count != 1)} to {target}")


def _read(path: Path) -> Any:
    return inference.read(path)[1] if inference.is_model(path) else read_arrays(path)


def _arrays(values: Mapping[str, Any], n: int, m: int, axes: Mapping[str, int] | None) -> list[str]:
    """A program knows its weights' input `axes`. Without them, each rank has its usual one."""
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    rows = [("name", "shape", "dtype", "density", "n:m")]
    for name, array in arrays.items():
        count = int(np.count_nonzero(array))
        density = f"{count / array.size:.3f}" if array.size else "-"
        axis = _INPUT_AXIS_BY_RANK.get(array.ndim) if axes is None else axes.get(name)
        status = _status(array, count, n, m, axis)
        rows.append((printable(name), str(list(array.shape)), str(array.dtype), density, status))
    size, nbytes = (sum(getattr(a, what) for a in arrays.values()) for what in ("size", "nbytes"))
    return [
        *table(rows),
        *(printable(f"{k} = {reprlib.repr(v)}") for k, v in values.items() if k not in arrays),
        f"\nArrays: {len(arrays):,}. Values: {size:,}. Bytes: {nbytes:,}.",
    ]


def _status(array: np.ndarray, nonzeros: int, n: int, m: int, axis: int | None) -> str:
    def holds(axis: int) -> bool:
        length = array.shape[axis]
        if length < m or nonzeros > n * math.ceil(length / m) * (array.size // length):
            return False
        return bool(asp.check_sparsity(array.astype(bool), n=n, m=m, input_axis=axis))

    if axis is None or not array.size or array.dtype.names or array.dtype.kind in "SU":
        return "-"
    axis %= array.ndim
    if holds(axis):
        return f"{n}:{m}"
    return f"no, but on axis {1 - axis}" if holds(1 - axis) else "no"


@contextlib.contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise UserError(str(error)) from error
