"""Arrays in a folder, each under its own path, as Orbax writes and reads them.

This uses Orbax's handler and not its `CheckpointManager`. That one needs a folder which every
process sees, waits ten minutes for a process whose disk is full, checks no content, and loses the
arrays under a folder with `[` in its name.
"""

import asyncio
import contextlib
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from paddlejax._core.paths import PyTree, keys_by_path
from paddlejax.io._checkpoints.leaves import Index

_UNUSABLE_PATHS = {
    r"\\": "takes a backslash for a separator",
    r"[\ud800-\udfff]": "needs names in UTF-8",
    r"\.__lock/": "keeps names that end in .__lock for itself",
    r"^/(gs|s3|az|hf)/": "takes that first folder for cloud storage",
}
_USABLE_KEY = re.compile(r"[^./%\\]+([./][^./%\\]+)*")
_ZARR_DTYPES = re.compile(r"bool|u?int(8|16|32|64)|bfloat16|float(16|32|64)|complex(64|128)")


def check_path(directory: Path) -> None:
    real = _real(directory)
    for pattern, reason in _UNUSABLE_PATHS.items():
        if re.search(pattern, real.as_posix() + "/"):
            raise ValueError(
                f"Checkpoints cannot lie in {str(real)!r}, because Orbax {reason}. Choose another"
                " path."
            )


def is_native(array: Any) -> bool:
    """Whether Orbax takes it as it is. Others are stored as bytes, and empty ones not at all."""
    return bool(array.size and _ZARR_DTYPES.fullmatch(array.dtype.name))


def lay_out(index: Index, state: PyTree, arrays: Mapping[str, Any]) -> Index:
    """`index`, with the `keys` of each leaf that Orbax gets."""
    laid_out = {}
    for path, keys in keys_by_path(state).items():
        entry = laid_out[path] = dict(index[path])
        if arrays[path].size if path in arrays else _is_scalar(entry["value"]):
            entry["keys"] = [*map(_key, keys)] or ["state"]
    return laid_out


def write(
    folder: Path, index: Index, arrays: Mapping[str, Any], on_copied: Callable[[], object]
) -> None:
    """Write this process's part. From `on_copied` on, the `jax.Array`s may be donated."""
    import orbax.checkpoint as ocp  # Slow to import, and needed for nothing else.

    def stored(path: str) -> Any:
        if "value" in index[path]:
            return np.asarray(index[path]["value"]) if jax.process_index() == 0 else None
        array = arrays.get(path)
        return array if array is None or is_native(array) else array[..., None].view(np.uint8)

    with _handler() as handler:
        arguments = ocp.args.PyTreeSave(_tree(index, stored))
        writes = asyncio.run(handler.async_save(_real(folder), args=arguments))
        on_copied()
        for pending in writes:
            pending.result()


def own_part(folder: Path) -> Path:
    """Where this process's shards lie."""
    return folder / f"ocdbt.process_{jax.process_index()}"


def merge(folder: Path) -> None:
    """Index the parts that the processes wrote. No array is copied."""
    with _handler() as handler:
        handler.finalize(_real(folder))
    (folder / "commit_success.txt").write_text("Whole.\n")  # Orbax refuses a folder without it.


def read(
    folder: Path,
    index: Index,
    blanks: Mapping[str, np.ndarray],
    shardings: Mapping[str, jax.sharding.Sharding],
) -> dict[str, Any]:
    """Arrays like `blanks`: this process's shards of those in `shardings`, the others in NumPy."""
    import orbax.checkpoint as ocp

    arrays = dict(blanks)

    def how(path: str) -> Any:
        like = arrays.get(path)
        if like is not None and path in shardings and is_native(like):
            return ocp.ArrayRestoreArgs(restore_type=jax.Array, sharding=shardings[path])
        return ocp.RestoreArgs(restore_type=np.ndarray)

    if not any(array.size for array in arrays.values()):
        return arrays
    tree = restore(folder, ocp.args.PyTreeRestore(restore_args=_tree(index, how)))
    paths = jax.tree.leaves(_tree(index, str))
    for path, array in zip(paths, jax.tree.leaves(tree), strict=True):
        if (like := arrays.get(path)) is not None:
            arrays[path] = array if is_native(like) else array.view(like.dtype)[..., 0]
    return arrays


def restore(folder: Path, arguments: Any = None) -> PyTree:
    with _handler() as handler:
        return handler.restore(_real(folder), args=arguments)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**63)


def _key(key: Any) -> int | str:
    """A place in a list, or a name. One that Orbax might take for a path is put in hex."""
    if isinstance(key, jax.tree_util.SequenceKey):
        return key.idx
    name = jax.tree_util.keystr((key,), simple=True)
    is_usable = _USABLE_KEY.fullmatch(name) and name.isprintable() and "__lock" not in name
    return name if is_usable else "%" + name.encode(errors="surrogatepass").hex()


def _tree(index: Index, leaf: Callable[[str], Any]) -> PyTree:
    """Dicts and lists that hold `leaf(path)` under each entry's keys."""

    def with_lists(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if all(isinstance(key, int) for key in node):
            return [with_lists(node.get(i)) for i in range(max(node) + 1)]
        return {str(key): with_lists(child) for key, child in node.items()}

    root: dict[Any, Any] = {}
    for path, entry in index.items():
        if "keys" in entry:
            node = root
            for key in entry["keys"][:-1]:
                node = node.setdefault(key, {})
            node[entry["keys"][-1]] = leaf(path)
    return with_lists(root or {"state": np.zeros((), bool)})  # Orbax refuses an empty tree.


def _real(folder: Path) -> Path:
    """Orbax would cancel `..` against a symbolic link."""
    return Path(os.path.realpath(folder))


@contextlib.contextmanager
def _handler() -> Iterator[Any]:
    import orbax.checkpoint as ocp

    kinds = ocp.type_handlers

    class Shards(kinds.ArrayHandler):  # type: ignore[name-defined]
        def typestr(self) -> str:
            """A `jax.Array` could be restored without a target only on the devices it came from."""
            return kinds.NumpyHandler().typestr()

    registry = kinds.create_type_handler_registry(
        (jax.Array, Shards(use_replica_parallel=False, enable_write_sharding_file=False)),
        (np.ndarray, kinds.NumpyHandler()),
    )
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, type_handler_registry=registry)

    def is_no_traceback(record: logging.LogRecord) -> bool:
        return not (record.exc_info and "orbax" in record.pathname)

    # Each of Orbax's threads logs the error that it then raises.
    logging.getLogger("absl").addFilter(is_no_traceback)
    try:
        with contextlib.closing(handler):
            yield handler
    finally:
        logging.getLogger("absl").removeFilter(is_no_traceback)
