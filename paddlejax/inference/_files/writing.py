"""Writing a program as it was read, with new weights."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from paddlejax._core.atomic import replacing
from paddlejax._core.checks import listing
from paddlejax.inference._files import pair, pdiparams
from paddlejax.inference._program import Program, Source, Value


def write(program: Program, weights: Mapping[str, Any], path: str | os.PathLike[str]) -> Path:
    """Write the pair of files at a folder, a prefix or a file's name. Returns the program's."""
    source = program.source
    if source is None:
        raise ValueError("Only a program that was read from a file can be saved.")
    if missing := [value.name for value in program.parameters if value.name not in weights]:
        raise ValueError(f"The model lacks weights that its program needs: {listing(missing)}.")
    target = _program_file(os.fspath(path), source)
    is_there = target.is_file() and target.stat().st_size == len(source.text)
    is_there = is_there and target.read_bytes() == source.text
    for suffix in pair.PROGRAM_SUFFIXES:
        other = Path(f"{pair.prefix_of(target)}{suffix}")
        if other != target and not is_there and other.is_file() and pair.is_model(other):
            raise FileExistsError(
                f"{other} is another program, which would lose its weights. Remove it, or save"
                " under another name."
            )
    # Both files are written in full before either takes its place.
    with replacing(target) as draft:
        draft.write_bytes(source.text)
        if program.parameters or pair.weights_file(target).exists():
            arrays = (_stored(value, weights[value.name], source) for value in program.parameters)
            with replacing(pair.weights_file(target)) as second, second.open("wb") as file:
                pdiparams.write(file, arrays)
    return target


def _program_file(path: str, source: Source) -> Path:
    if Path(path).is_dir() or path.endswith(("/", os.sep)):
        return Path(path, source.name + source.suffix)
    if path.endswith(pair.PROGRAM_SUFFIXES) and not path.endswith(source.suffix):
        raise ValueError(
            f"A program is saved in the format that it was read from, so {path} must end in"
            f" {source.suffix}."
        )
    return Path(f"{pair.prefix_of(Path(path))}{source.suffix}")


def _stored(parameter: Value, weight: Any, source: Source) -> np.ndarray:
    array = np.asarray(weight)
    is_inexact = jnp.issubdtype(np.dtype(parameter.dtype), jnp.inexact)
    if array.shape != parameter.shape or jnp.issubdtype(array.dtype, jnp.inexact) != is_inexact:
        raise ValueError(
            f"The weight {parameter.name!r} is {array.dtype}{list(array.shape)}, where the program"
            f" declares {parameter.dtype}{list(parameter.shape or ())}."
        )
    stored = array.astype(parameter.dtype, copy=False)
    if (exact := source.wide_weights.get(parameter.name)) is None or array.dtype == exact.dtype:
        return stored
    with np.errstate(over="ignore"):
        return np.where(exact.astype(array.dtype) == array, exact, stored)
