"""Saving a training state in the background, and going on from it."""

import concurrent.futures.thread  # noqa: F401 (its exit hook must precede ours; see _start)
import contextlib
import functools
import importlib
import os
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import jax
import numpy as np

from paddlejax._core.checks import check_count
from paddlejax._core.lock import lock
from paddlejax.distributed._internal import (
    broadcast,
    failing_together,
    gather,
    on_first,
    shared,
    to_host,
)
from paddlejax.io._checkpoints import files, leaves, store, version_1

State = TypeVar("State")

_ERRORS = (OSError, files.DamagedError, ValueError)


class Checkpoints:
    """Numbered checkpoints of any pytree, each written in the background and atomically by Orbax.

    Leaves may be arrays, random keys, numbers and text, so one state can hold the model, the
    optimizer, the key and the position in the data. Each array lies under its own path, so Orbax's
    `PyTreeCheckpointer().restore(directory / str(step))` reads it too.

    In a job every process makes the same calls, and writes and reads its own shards. If they do not
    all see the directory, process 0 does that for them. Any number of devices can resume.

    Args:
        directory: Where the checkpoints lie. The first `save` creates it.
        keep: How many of the newest to keep.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory, Checkpoints(directory) as checkpoints:
    ...     checkpoints.save(7, {"weight": np.ones(2), "epoch": 1})
    ...     checkpoints.resume({"weight": np.zeros(2), "epoch": 0})
    ({'epoch': 1, 'weight': array([1., 1.])}, 7)
    """

    def __init__(self, directory: str | os.PathLike[str], *, keep: int = 3) -> None:
        check_count("keep", keep)
        if "://" in os.fspath(directory):
            raise ValueError(f"{directory} is no local path. Mount the storage, and give its path.")
        self.directory, self.keep = Path(directory).expanduser().absolute(), keep
        store.check_path(self.directory)
        self._writer: threading.Thread | None = None
        self._failure: Exception | None = None
        self._has_exit_hook = False

    def resume(self, state: State) -> tuple[State, int]:
        """The newest intact checkpoint and its step, or `(state, 0)` if there is none yet.

        `state` gives the structure, dtypes and shardings, and may hold `jax.ShapeDtypeStruct`s.
        An array of 64 bits comes back in NumPy if JAX would narrow it.
        A damaged checkpoint is renamed and passed over, with a warning. If all are damaged, or the
        state does not fit, this raises a `ValueError` and changes nothing.
        """
        self.wait()
        with contextlib.ExitStack() as held:
            manifest = on_first(lambda: self._newest_intact(state, held), _ERRORS)
            if manifest is None:
                return state, 0
            arrays = self._read(manifest, state, leaves.split_shardings(state))
        return leaves.restore(manifest["leaves"], arrays, state), manifest["step"]

    def save(self, step: Any, state: Any) -> None:
        """Copy `state` to the host, and return while it is written. It may then be donated.

        Steps must rise, but saving the newest checkpoint again does nothing. This first waits for
        the previous save, and raises its `OSError` if it failed.
        """
        if isinstance(step, jax.core.Tracer):
            raise TypeError("A checkpoint cannot be saved under jit. Call save between steps.")
        step = step.item() if getattr(step, "shape", None) == () else step
        check_count("step", step, 0)
        self.wait()
        index, arrays = leaves.describe(state), leaves.arrays_of(state)
        with contextlib.ExitStack() as held:
            newest = on_first(lambda: self._claim(held), _ERRORS)
            if step == newest and self._holds(step, state):
                return
            if step <= newest:
                raise shared(
                    ValueError(
                        f"Cannot save step {step}: {self.directory} holds step {newest} already. Go"
                        " on from resume(state), or give each run its own directory."
                    )
                )
            mark = on_first(lambda: self._begin(step), _ERRORS)
            split = {path for path, array in arrays.items() if _is_saved_by_shard(array)}
            if split and not all(gather((self.directory / mark).exists())):
                split = set()
            index, arrays = store.lay_out(index, state, arrays), _own_arrays(arrays, split)
            if jax.process_index() == 0:
                writers = jax.process_count() if split else 1
                write = functools.partial(self._write, step, index, arrays, writers)
            elif split:
                write = functools.partial(files.write_shards, self.directory, index, arrays)
            else:
                return
            copied = self._start(write, held)
        if split:
            copied.wait()

    def wait(self) -> None:
        """Return once the last save is on disk, or raise its `OSError`. Exiting also waits."""
        with failing_together(_ERRORS):
            self._finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is None:
            self.wait()
        else:  # The other processes may be gone, and the first error says more.
            self._finish_at_exit()

    def _newest_intact(self, state: Any, held: contextlib.ExitStack) -> dict[str, Any] | None:
        if not self.directory.exists():
            return None
        if can_write := os.access(self.directory, os.W_OK):
            held.enter_context(lock(self.directory))
        damaged: dict[int, str] = {}
        for step in reversed(files.steps_in(self.directory)):
            try:
                manifest = files.verified(self.directory, step)
            except files.DamagedError as error:
                damaged[step] = f"checkpoint {step} is damaged: {error}"
                continue
            leaves.check_fits(manifest["leaves"], state, self.directory / str(step))
            for later, reason in damaged.items():
                if can_write:
                    files.set_aside(self.directory, later)
                message = f"In {self.directory}, {reason}. Falling back to step {step}."
                warnings.warn(message, stacklevel=1)
            return manifest
        if damaged:
            raise files.DamagedError(
                f"No checkpoint in {self.directory} is intact: {'; '.join(damaged.values())}."
                " Restore them from a backup, or remove them to start afresh."
            )
        return None

    def _read(
        self, manifest: dict[str, Any], state: Any, shardings: dict[str, jax.sharding.Sharding]
    ) -> dict[str, Any]:
        folder, index = self.directory / str(manifest["step"]), manifest["leaves"]
        arrays = leaves.blanks(index, state)
        is_shared = all(gather(files.is_visible(self.directory, manifest)))
        with failing_together(_ERRORS):
            if is_shared or jax.process_index() == 0:
                if manifest["format_version"] == 1:
                    arrays = version_1.read(folder, index, arrays)
                else:
                    arrays = store.read(folder, index, arrays, shardings if is_shared else {})
        if not is_shared:
            broadcast([arrays[path] for path in sorted(arrays)])
        return arrays

    def _claim(self, held: contextlib.ExitStack) -> int:
        """Lock the directory, and give its newest step."""
        self.directory.mkdir(parents=True, exist_ok=True)
        held.enter_context(lock(self.directory))
        return max(files.steps_in(self.directory), default=-1)

    def _holds(self, step: int, state: Any) -> bool:
        """Whether this checkpoint has the very bytes of `state`."""
        try:
            manifest = on_first(lambda: files.verified(self.directory, step), _ERRORS)
        except files.DamagedError:
            return False
        if not leaves.are_alike(manifest["leaves"], leaves.describe(state)):
            return False
        saved, arrays = self._read(manifest, state, {}), leaves.arrays_of(state)
        same = [_on_host(arrays[path]).tobytes() == saved[path].tobytes() for path in arrays]
        return bool(gather(all(same))[0])

    def _begin(self, step: int) -> str:
        try:
            return files.begin(self.directory)
        except OSError as error:
            raise files.failure(self.directory, step, error) from error

    def _start(
        self, write: Callable[[Callable[[], object]], None], held: contextlib.ExitStack
    ) -> threading.Event:
        """Hand `write` and the lock to a thread. The event says that it has copied the arrays."""
        copied = threading.Event()

        def run(held: contextlib.ExitStack) -> None:
            with held:
                try:
                    write(copied.set)
                except Exception as error:
                    self._failure = error
            copied.set()

        if not self._has_exit_hook:
            importlib.import_module("orbax.checkpoint")  # Two threads importing may collide.
            # Unlike atexit, this runs while the thread pools that Orbax needs still take work.
            threading._register_atexit(self._finish_at_exit)  # type: ignore[attr-defined]
            self._has_exit_hook = True
        self._writer = threading.Thread(target=run, args=(held.pop_all(),), name="checkpoint")
        self._writer.start()
        return copied

    def _write(self, *arguments: Any) -> None:
        files.write(self.directory, *arguments)
        for old in files.steps_in(self.directory)[: -self.keep]:
            if (self.directory / str(old) / files.MANIFEST).exists():
                files.remove(self.directory, old)

    def _finish(self) -> None:
        if self._writer is not None:
            self._writer.join()
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def _finish_at_exit(self) -> None:
        try:
            self._finish()
        except OSError as error:
            warnings.warn(str(error), stacklevel=1)


def _is_saved_by_shard(array: Any) -> bool:
    """In a job, an array on the devices of one process alone is saved as process 0 has it."""
    is_split = isinstance(array, jax.Array) and not array.is_fully_replicated
    is_global = is_split and (jax.process_count() == 1 or not array.is_fully_addressable)
    return is_global and store.is_native(array)


def _own_arrays(arrays: dict[str, Any], split: set[str]) -> dict[str, Any]:
    """What this process writes: its shards of the `split` arrays, and in process 0 all the rest."""
    own = {}
    for path, array in arrays.items():
        if path in split:
            own[path] = array
        elif jax.process_index() == 0:
            own[path] = _on_host(array)
        elif isinstance(array, jax.Array) and not array.is_fully_replicated:
            to_host(array)  # Process 0 gathers it from all.
    return own


def _on_host(array: Any) -> np.ndarray:
    """A copy that outlives donation and later edits."""
    if isinstance(array, jax.Array):
        return to_host(array)
    return np.array(array, array.dtype.newbyteorder("="), order="C")
