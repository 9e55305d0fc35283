"""One checkpoint on disk: `STEP/checkpoint.json`, and Orbax's files under `STEP/blocks`."""

import contextlib
import errno
import json
import logging
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from paddlejax.io._checkpoints.snapshots import Snapshot

FORMAT_VERSION = 1
MANIFEST = "checkpoint.json"
_UNFINISHED, _REMOVED = ".unfinished", ".removed"


class DamagedError(ValueError):
    """A checkpoint's files are not those that were written."""


def steps_in(directory: Path) -> list[int]:
    names = [entry.name for entry in directory.iterdir()] if directory.exists() else []
    return sorted(int(name) for name in names if re.fullmatch(r"0|[1-9][0-9]*", name))


def write(directory: Path, step: int, snapshot: Snapshot) -> None:
    """The checkpoint gets its name only once all of it is on the disk."""
    staging = directory / _UNFINISHED
    for litter in (staging, directory / _REMOVED):
        shutil.rmtree(litter, ignore_errors=True)
    try:
        staging.mkdir()
        with _checkpointer() as orbax:
            # Orbax refuses an empty tree, too.
            blocks = snapshot.blocks or [np.zeros(1, np.uint8)]
            orbax.save(staging / "blocks", {str(i): block for i, block in enumerate(blocks)})
        files = [path for path in sorted(staging.rglob("*")) if path.is_file()]
        content = {
            "step": step,
            "leaves": snapshot.index,
            "files": {path.relative_to(staging).as_posix(): _checksum(path) for path in files},
        }
        manifest = {"format_version": FORMAT_VERSION, "crc32": _crc32(content), **content}
        (staging / MANIFEST).write_text(json.dumps(manifest))
        for path in (*staging.rglob("*"), staging):
            _flush(path)
        staging.rename(directory / str(step))
        _flush(directory)
    except Exception as error:  # TensorStore reports a full disk as a ValueError.
        shutil.rmtree(staging, ignore_errors=True)
        raise OSError(
            f"Cannot save step {step} in {directory}: {_reason(error)}. The earlier checkpoints"
            " are intact."
        ) from error


def read(directory: Path, step: int) -> Snapshot:
    """The checkpoint, once each of its files has been found to match its checksum."""
    folder = directory / str(step)
    try:
        content = dict(json.loads((folder / MANIFEST).read_bytes()))
        version, checksum = int(content.pop("format_version")), content.pop("crc32", None)
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError) as error:
        raise DamagedError(f"its {MANIFEST} is missing or unreadable") from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{folder} has format version {version}, and this release reads up to"
            f" {FORMAT_VERSION}. Upgrade paddlejax."
        )
    if checksum != _crc32(content) or content["step"] != step:
        raise DamagedError(f"its {MANIFEST} has changed")
    for name, checksum in content["files"].items():
        if not (folder / name).is_file() or _checksum(folder / name) != checksum:
            raise DamagedError(f"{name} is missing or has changed")
    with _checkpointer() as orbax:
        blocks = orbax.restore(folder / "blocks")
    return Snapshot(content["leaves"], [np.asarray(blocks[str(i)]) for i in range(len(blocks))])


def remove(directory: Path, step: int) -> None:
    """A checkpoint loses its name first, so that a half-removed one is never taken for damaged."""
    shutil.rmtree(directory / _REMOVED, ignore_errors=True)
    shutil.rmtree((directory / str(step)).rename(directory / _REMOVED))


def set_aside(directory: Path, step: int) -> Path:
    name = f"{step}.damaged"
    while (directory / name).exists():
        name += "~"
    return (directory / str(step)).rename(directory / name)


@contextlib.contextmanager
def _checkpointer() -> Iterator[Any]:
    import orbax.checkpoint as ocp  # Slow to import, and needed for nothing else.

    alone = ocp.options.MultiprocessingOptions(primary_host=0, active_processes={0})
    # Orbax finds the parts of an OCDBT store by a glob, and so loses them under a path with `[`.
    handler = ocp.PyTreeCheckpointHandler(
        use_ocdbt=False, use_compression=False, multiprocessing_options=alone
    )

    def is_no_traceback(record: logging.LogRecord) -> bool:
        return not (record.exc_info and "orbax" in record.pathname)

    # Each of Orbax's threads logs the error that it then raises.
    logging.getLogger("absl").addFilter(is_no_traceback)
    try:
        with ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
            yield checkpointer
    finally:
        logging.getLogger("absl").removeFilter(is_no_traceback)


def _crc32(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content).encode())


def _checksum(path: Path) -> list[int]:
    """A file's size and CRC-32. Orbax itself would return changed bytes without a word."""
    size = crc = 0
    with path.open("rb") as file:
        while piece := file.read(2**22):
            size, crc = size + len(piece), zlib.crc32(piece, crc)
    return [size, crc]


def _flush(path: Path) -> None:
    if os.name != "posix":  # Elsewhere neither a folder nor a read-only file can be flushed.
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
            raise
    finally:
        os.close(descriptor)


def _reason(error: Exception) -> str:
    usual = map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS))
    return next((reason for reason in usual if reason in str(error)), str(error))
