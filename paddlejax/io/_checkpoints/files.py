"""One checkpoint on disk: Orbax's files in the folder `STEP`, and `checkpoint.json` beside them."""

import contextlib
import errno
import json
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax

from paddlejax.io._checkpoints import store
from paddlejax.io._checkpoints.leaves import Index

FORMAT_VERSION = 2
MANIFEST = "checkpoint.json"
UNFINISHED = ".unfinished"
_REMOVED, _REPORTS = ".removed", ".reports"
_PATIENCE_SECONDS = 600

Checksums = dict[str, list[int]]


class DamagedError(ValueError):
    """A checkpoint's files are not those that were written."""


def steps_in(directory: Path) -> list[int]:
    names = [entry.name for entry in directory.iterdir()] if directory.exists() else []
    return sorted(int(name) for name in names if re.fullmatch(r"0|[1-9][0-9]*", name))


def begin(directory: Path) -> str:
    """Make the folder to write in. Returns a path that only those who share it can see."""
    for litter in (UNFINISHED, _REMOVED):
        shutil.rmtree(directory / litter, ignore_errors=True)
    mark = f"{UNFINISHED}/{_REPORTS}/{os.urandom(8).hex()}"
    (directory / mark).mkdir(parents=True)
    return mark


def write(
    directory: Path,
    step: int,
    index: Index,
    arrays: Mapping[str, Any],
    writers: int,
    on_copied: Callable[[], object],
) -> None:
    """Process 0's part. The checkpoint gets its name only once all of it is on the disk."""
    staging = directory / UNFINISHED
    try:
        try:
            store.write(staging, index, arrays, on_copied)
        finally:
            sealed = _reports(staging, writers)
        shutil.rmtree(staging / _REPORTS)
        store.merge(staging)
        rest = (path for path in staging.rglob("*") if _name(path, staging) not in sealed)
        content = {"step": step, "leaves": index, "files": sealed | _seal(rest, staging)}
        manifest = {"format_version": FORMAT_VERSION, "crc32": _crc32(content), **content}
        (staging / MANIFEST).write_text(json.dumps(manifest))
        _seal([staging / MANIFEST, staging], staging)
        staging.rename(directory / str(step))
        _flush(directory)
    except Exception as error:  # TensorStore reports a full disk as a ValueError.
        shutil.rmtree(staging, ignore_errors=True)
        raise failure(directory, step, error) from error


def write_shards(
    directory: Path, index: Index, arrays: Mapping[str, Any], on_copied: Callable[[], object]
) -> None:
    """Another process's part. It reports by a file, since only the main thread may communicate."""
    staging = directory / UNFINISHED
    report = staging / _REPORTS / str(jax.process_index())
    try:
        store.write(staging, index, arrays, on_copied)
        report.write_text(json.dumps(_seal(store.own_part(staging).rglob("*"), staging)))
        report.rename(report.with_suffix(".done"))
    except Exception as error:
        with contextlib.suppress(OSError):  # A full disk still takes an empty file.
            report.write_text(_reason(error))
        report.rename(report.with_suffix(".failed"))


def failure(directory: Path, step: int, error: Exception) -> OSError:
    return OSError(
        f"Cannot save step {step} in {directory}: {_reason(error)}. The earlier checkpoints are"
        " intact."
    )


def verified(directory: Path, step: int) -> dict[str, Any]:
    """The manifest, once each file has been found to match its checksum."""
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
    return {"format_version": version, **content}


def is_visible(directory: Path, manifest: Mapping[str, Any]) -> bool:
    """Whether this process sees the checkpoint. The names of Orbax's data files are random."""
    return all((directory / str(manifest["step"]) / name).is_file() for name in manifest["files"])


def remove(directory: Path, step: int) -> None:
    """A checkpoint loses its name first, so that a half-removed one is never taken for damaged."""
    shutil.rmtree(directory / _REMOVED, ignore_errors=True)
    shutil.rmtree((directory / str(step)).rename(directory / _REMOVED))


def set_aside(directory: Path, step: int) -> Path:
    name = f"{step}.damaged"
    while (directory / name).exists():
        name += "~"
    return (directory / str(step)).rename(directory / name)


def _reports(staging: Path, writers: int) -> Checksums:
    """Wait for the other processes' files."""
    deadline, failures = time.monotonic() + _PATIENCE_SECONDS, []
    sealed: Checksums = {}
    for rank in range(1, writers):
        while not (found := list((staging / _REPORTS).glob(f"{rank}.*"))):
            if time.monotonic() > deadline:
                raise TimeoutError(f"process {rank} is {_PATIENCE_SECONDS} s behind process 0")
            time.sleep(0.02)
        if found[0].suffix == ".done":
            sealed |= json.loads(found[0].read_text())
        else:
            failures.append(f"process {rank} could not write: {found[0].read_text()}")
    if failures:
        raise OSError(failures[0])
    return sealed


def _name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix()


def _seal(paths: Iterable[Path], folder: Path) -> Checksums:
    """Flush these files and folders to the disk, and take the files' checksums."""
    checksums = {}
    for path in sorted(paths):
        _flush(path)
        if path.is_file():
            checksums[_name(path, folder)] = _checksum(path)
    return checksums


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
