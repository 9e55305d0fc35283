"""Saving a training state in the background, and going on from it."""

import concurrent.futures.thread  # noqa: F401 (its exit hook must precede ours; see _start)
import contextlib
import importlib
import os
import threading
import warnings
from pathlib import Path
from typing import Any, Self, TypeVar

import jax
import numpy as np

from paddlejax._core.checks import check_count
from paddlejax._core.lock import lock
from paddlejax.distributed._internal import broadcast, on_first
from paddlejax.io._checkpoints import files, snapshots
from paddlejax.io._checkpoints.snapshots import Snapshot

State = TypeVar("State")

_ERRORS = (OSError, files.DamagedError, ValueError)


class Checkpoints:
    """Numbered checkpoints of any pytree, each written in the background and atomically by Orbax.

    Leaves may be arrays, random keys, numbers and text, so one state can hold the model, the
    optimizer, the key and the position in the data. In a job every process makes the same calls,
    and only process 0 touches the directory. A checkpoint resumes on any number of devices.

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
        if "\\" in self.directory.as_posix():
            raise ValueError(
                f"Checkpoints cannot lie in {self.directory}, because Orbax takes a backslash for a"
                " separator. Choose a path with none."
            )
        self._writer: threading.Thread | None = None
        self._failure: Exception | None = None
        self._has_exit_hook = False

    def resume(self, state: State) -> tuple[State, int]:
        """The newest intact checkpoint and its step, or `(state, 0)` if there is none yet.

        `state` gives the structure, dtypes and shardings, and may hold `jax.ShapeDtypeStruct`s.
        A damaged checkpoint is renamed and passed over, with a warning. If all are damaged, or the
        state does not fit, this raises a `ValueError` and changes nothing.
        """
        blocks: list[np.ndarray] = []
        found = on_first(lambda: self._load(state, blocks), _ERRORS)
        if found is None:
            return state, 0
        blocks = blocks or [np.empty(size, np.uint8) for size in found["sizes"]]
        for block in blocks:
            broadcast(block)
        return snapshots.restore(Snapshot(found["index"], blocks), state), found["step"]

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
        snapshot = snapshots.take(state, keep_bytes=jax.process_index() == 0)
        on_first(lambda: self._start(step, snapshot), _ERRORS)

    def wait(self) -> None:
        """Return once the last save is on disk, or raise its `OSError`. Exiting also waits."""
        on_first(self._finish, _ERRORS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is None:
            self.wait()
        else:  # The other processes may be gone, and the first error says more.
            self._finish_at_exit()

    def _load(self, state: Any, blocks: list[np.ndarray]) -> dict[str, Any] | None:
        self._finish()
        if not self.directory.exists():
            return None
        can_write = os.access(self.directory, os.W_OK)
        with lock(self.directory) if can_write else contextlib.nullcontext():
            damaged: dict[int, str] = {}
            for step in reversed(files.steps_in(self.directory)):
                try:
                    snapshot = files.read(self.directory, step)
                except files.DamagedError as error:
                    damaged[step] = f"checkpoint {step} is damaged: {error}"
                    continue
                snapshots.check_fits(snapshot.index, state, self.directory / str(step))
                for later, reason in damaged.items():
                    if can_write:
                        files.set_aside(self.directory, later)
                    message = f"In {self.directory}, {reason}. Falling back to step {step}."
                    warnings.warn(message, stacklevel=1)
                blocks.extend(snapshot.blocks)
                return {"step": step, "index": snapshot.index, "sizes": list(map(len, blocks))}
        if damaged:
            raise files.DamagedError(
                f"No checkpoint in {self.directory} is intact: {'; '.join(damaged.values())}."
                " Restore them from a backup, or remove them to start afresh."
            )
        return None

    def _start(self, step: int, snapshot: Snapshot) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            held.enter_context(lock(self.directory))
            newest = max(files.steps_in(self.directory), default=-1)
            with contextlib.suppress(files.DamagedError):
                if step == newest and snapshot == files.read(self.directory, step):
                    return
            if step <= newest:
                raise ValueError(
                    f"Cannot save step {step}: {self.directory} holds step {newest} already. Go on"
                    " from resume(state), or give each run its own directory."
                )
            if not self._has_exit_hook:
                importlib.import_module("orbax.checkpoint")  # Two threads importing may collide.
                # Unlike atexit, this runs while the thread pools that Orbax needs still take work.
                threading._register_atexit(self._finish_at_exit)  # type: ignore[attr-defined]
                self._has_exit_hook = True
            self._writer = threading.Thread(
                target=self._write, args=(step, snapshot, held.pop_all()), name="checkpoint"
            )
            self._writer.start()

    def _write(self, step: int, snapshot: Snapshot, held: contextlib.ExitStack) -> None:
        with held:
            try:
                files.write(self.directory, step, snapshot)
                for old in files.steps_in(self.directory)[: -self.keep]:
                    if (self.directory / str(old) / files.MANIFEST).exists():
                        files.remove(self.directory, old)
            except Exception as error:
                self._failure = error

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
