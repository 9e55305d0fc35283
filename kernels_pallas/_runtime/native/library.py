"""Loading the library on first use, and calling its kernels from a traced program."""

import ctypes
import functools
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

from kernels_pallas._runtime.native import build

TARGET = "paddlejax_kernel"


@functools.cache
def unavailable() -> str | None:
    """Why the kernels cannot run here, if so. The first call loads them."""
    known = list(build.INSTRUCTION_SETS.get(build.ARCHITECTURE, ()))
    wanted = os.environ.get("PADDLEJAX_ISA")
    if wanted and wanted not in known:
        raise ValueError(f"PADDLEJAX_ISA must be one of {known} or unset, got {wanted!r}.")
    try:
        library = ctypes.CDLL(str(_path()))
    except (build.BuildError, OSError) as error:
        return f"is not available, because {error}"
    candidates = [wanted] if wanted else known[::-1]
    if not any(library.paddlejax_select(name.encode()) for name in candidates):
        return f"needs {candidates[-1]}, which this CPU lacks"
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(library.paddlejax_run), platform="cpu")
    return None


def _path() -> Path:
    if build.PACKAGED.exists():
        return build.PACKAGED
    if build.WHY_NOT_PACKAGED.exists():
        raise build.BuildError(f"at installation {build.WHY_NOT_PACKAGED.read_text('utf-8')}")
    if (installed := build.library_path()).exists():
        return installed
    if not (rebuilt := build.library_path(jaxlib.__version__)).exists():
        logging.getLogger(__name__).warning("Building the CPU kernels, whose sources have changed.")
        build.build_library(rebuilt, Path(jax.ffi.include_dir()))
    return rebuilt


def call(
    kernel: str,
    results: Sequence[Any],
    *operands: jax.Array | np.ndarray | None,
    options: Sequence[int] = (),
    in_place: tuple[int, int] | None = None,
) -> list[Any]:
    """Run the C++ function of this name.

    Args:
        kernel: As `kernels.cc` lists it.
        results: For each of its outputs a float32 array's shape, or a `jax.ShapeDtypeStruct`, or
            None if that one is not wanted.
        operands: Its inputs, with None for an absent one.
        options: Its integers.
        in_place: The places of an operand and of a result that may share their memory.

    Returns:
        An array or None for each of `results`.
    """
    types = [jax.ShapeDtypeStruct(r, "float32") if isinstance(r, tuple) else r for r in results]
    leaves, tree = jax.tree.flatten(types)
    aliases = {}
    if in_place:
        before = jax.tree.leaves(operands[: in_place[0]]), jax.tree.leaves(types[: in_place[1]])
        aliases[len(before[0])] = len(before[1])
    function = jax.ffi.ffi_call(TARGET, leaves, input_output_aliases=aliases)
    with jax.named_scope(kernel):
        arrays = function(
            *jax.tree.leaves(operands),
            kernel=kernel,
            options=np.array([*options, 0], np.int64),  # XLA takes no empty array.
            given=np.array([operand is not None for operand in operands], np.int64),
            wanted=np.array([result is not None for result in results], np.int64),
        )
    return jax.tree.unflatten(tree, arrays)
