"""A run's folder between attempts: its lock, its record `run.json` and its checkpoints."""

import contextlib
import json
import logging
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paddlejax._core.lock import LOCK_FILE, try_lock
from paddlejax.io._internal import CHECKPOINT_MANIFEST, checkpoint_steps, remove_checkpoint
from paddlejax.training.results import run_folder
from paddlejax.training.results.run_folder import CHECKPOINTS, RECORD_FILE, RUN_FILES
from paddlejax.training.runtime.errors import UserError

_log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_FEW_STEPS = 100
_FIELDS = {"status", "steps", "asked", "chosen", "survey", "may_replace_results"}


class Run:
    """Only process 0 calls these methods. Nothing stored changes before `begin`.

    The record holds, by flag, the settings `asked` for and those `chosen` in the end.
    """

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self.checkpoints = folder, folder / CHECKPOINTS
        self._overwrite = overwrite
        self._stored: dict[str, Any] | None = None
        self._record: dict[str, Any] = {}
        self._resumes = self._has_begun = False
        self._held = contextlib.ExitStack()

    def open(self) -> dict[str, Any] | None:
        """Claim the folder, or fail now rather than after training. Returns the earlier survey."""
        self._inspect()
        if self._overwrite or not self._is_complete():
            run_folder.check_free(self.folder, (), overwrite=True)
            self._lock()
            self._inspect()
        return self._stored["survey"] if self._stored and not self._overwrite else None

    def close(self) -> None:
        self._held.close()

    def plan(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """Compare a record's `facts` with those stored, and say where the run stands."""
        stored, has_checkpoints = self._stored, bool(self._steps())
        self._record = {**json.loads(json.dumps(facts)), "may_replace_results": self._overwrite}
        if stored and not self._overwrite:
            changes = _changes(stored, self._record)
            can_go_on = has_checkpoints and stored["status"] != "diverged"
            if changes and (can_go_on or run_folder.taken(self.folder, RUN_FILES)):
                raise UserError(
                    f"{self.folder} holds a run with other settings: {'; '.join(changes)}. To"
                    " resume it, repeat its command. Otherwise choose another --out, or pass"
                    " --overwrite."
                )
            if not changes:
                self._resumes = True
                self._record["may_replace_results"] = stored["may_replace_results"]
        is_complete = self._resumes and self._is_complete()
        if self._resumes and not (is_complete or has_checkpoints):
            self.check_start(0)
            _log.warning("%s holds no checkpoint, so training starts from step 0.", self.folder)
        return {"complete": is_complete, "resumes": self._resumes and has_checkpoints}

    def check_start(self, step: int) -> None:
        """Training again could end in another model than the one whose results are kept."""
        kept = run_folder.taken(self.folder, RUN_FILES)
        if self._had_finished() and kept and step < self._record["steps"]:
            missing = ", ".join(name for name in RUN_FILES if name not in kept)
            raise UserError(
                f"The run in {self.folder} is finished, but {missing} cannot be made again without"
                " its last checkpoint. To train afresh, choose another --out, or pass --overwrite."
            )

    def begin(self) -> None:
        """Before a checkpoint is saved, make way for it."""
        if self._has_begun:
            return
        if not self._resumes:
            self._remove_checkpoints()
        self._write_record("running")
        self._has_begun = True

    def note_divergence(self) -> None:
        """A run with other settings may take its place. One that had barely begun is removed."""
        if not (self._has_begun or self._resumes):
            return
        if max(self._steps(), default=0) > _FEW_STEPS:
            self._write_record("diverged")
            return
        self._remove_checkpoints()
        (self.folder / RECORD_FILE).unlink()
        with contextlib.suppress(OSError):
            (self.checkpoints / LOCK_FILE).unlink()
            self.checkpoints.rmdir()

    def finish(self, results: Mapping[str, bytes]) -> list[str]:
        """Returns the names written: of a run that had finished, only those that went missing."""
        taken = run_folder.taken(self.folder, results)
        if self._had_finished():
            results = {name: content for name, content in results.items() if name not in taken}
        elif not taken:
            self._record["may_replace_results"] = True  # Those found after a kill will be ours.
            self._write_record("running")
        run_folder.write(self.folder, results, self._record["may_replace_results"])
        self._write_record("finished")
        return list(results)

    def _had_finished(self) -> bool:
        return self._resumes and self._stored is not None and self._stored["status"] == "finished"

    def _steps(self) -> list[int]:
        return checkpoint_steps(self.checkpoints)

    def _remove_checkpoints(self) -> None:
        for step in self._steps():
            remove_checkpoint(self.checkpoints, step)
        for damaged in self.checkpoints.glob("[0-9]*.damaged*"):
            shutil.rmtree(damaged, ignore_errors=True)

    def _is_complete(self) -> bool:
        is_finished = self._stored is not None and self._stored["status"] == "finished"
        return is_finished and len(run_folder.taken(self.folder, RUN_FILES)) == len(RUN_FILES)

    def _inspect(self) -> None:
        self._stored = _read_record(self.folder / RECORD_FILE, self._overwrite)
        if os.path.lexists(self.checkpoints) and not self.checkpoints.is_dir():
            raise UserError(f"Cannot write checkpoints to {self.checkpoints}, which is no folder.")
        if self._stored:
            return
        run_folder.check_free(self.folder, RUN_FILES, self._overwrite)
        folders = [self.checkpoints / str(step) for step in self._steps()]
        are_ours = all((folder / CHECKPOINT_MANIFEST).exists() for folder in folders)
        if folders and not (self._overwrite and are_ours):
            raise UserError(
                f"{self.checkpoints} holds checkpoints, but no {RECORD_FILE} says of which run."
                " Move them away, or choose another --out."
            )

    def _lock(self) -> None:
        made = [path for path in (self.folder, *self.folder.parents) if not path.exists()]
        self.folder.mkdir(parents=True, exist_ok=True)
        if (lock := try_lock(self.folder)) is None:
            raise UserError(
                f"Another run is using {self.folder}. Wait for it, or choose another --out."
            )
        self._held.enter_context(lock)
        self._held.callback(self._leave_no_trace, made)

    def _leave_no_trace(self, made: list[Path]) -> None:
        with contextlib.suppress(OSError):
            (self.folder / LOCK_FILE).unlink()
            for path in made:
                path.rmdir()

    def _write_record(self, status: str) -> None:
        record = {"format_version": FORMAT_VERSION, "status": status, **self._record}
        content = json.dumps(record, indent=2).encode() + b"\n"
        run_folder.write(self.folder, {RECORD_FILE: content}, overwrite=True)


def _read_record(path: Path, overwrite: bool) -> dict[str, Any] | None:
    try:
        record = dict(json.loads(path.read_bytes()))
        version = int(record["format_version"])
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (KeyError, TypeError, ValueError):
        record, version = {}, FORMAT_VERSION
    if version <= FORMAT_VERSION and record.keys() >= _FIELDS:
        return record
    if overwrite:
        return None
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}."
            " Upgrade paddlejax."
        )
    raise UserError(
        f"{path} is damaged, or not from paddlejax train. Choose another --out, or pass"
        " --overwrite."
    )


def _changes(stored: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """What differs, less what merely follows from a changed flag, such as the default rate."""
    before, now = stored["chosen"], new["chosen"]
    changed = [name for name in now if before.get(name) != now[name]]
    flags = [name for name in changed if name != "DATA"]
    causes = [name for name in flags if stored["asked"].get(name) != new["asked"][name]]
    if "DATA" in changed and not ("--image-size" in changed and causes):
        causes.append("DATA")
    return [
        f"{name} has other content"
        if name in ("DATA", "--init") and now[name] and before.get(name)
        else f"{name} was {_text(name, before.get(name))} and is now {_text(name, now[name])}"
        for name in causes or changed
    ]


def _text(name: str, value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, list):
        return (":" if name == "--sparsity" else " x ").join(map(str, value))
    return "a file" if name == "--init" else str(value)
