"""Writing a run's files without harming an earlier run's."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from paddlejax.training.runtime.errors import UserError

MODEL_FILE = "model.safetensors"
RECORD_FILE = "run.json"
CHECKPOINTS = "checkpoints"
RUN_FILES = (MODEL_FILE, "model.pdparams", "curves.png", "metrics.json")


def weights_file(path: Path) -> Path:
    """The model in a run's folder. Any other path comes back as it is."""
    return path / MODEL_FILE if (path / MODEL_FILE).is_file() else path


def check_free(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Fail now, rather than after training, if the results could not be written."""
    if not overwrite and (found := taken(folder, names)):
        raise UserError(
            f"{folder} already holds an earlier run's {', '.join(found)}."
            " Choose another --out, or pass --overwrite."
        )
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise UserError(f"Cannot write to {folder}, because {existing} is not a folder.")
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise UserError(f"Cannot write to {existing}: {error.strerror}.") from error


def write(folder: Path, files: Mapping[str, bytes], overwrite: bool) -> None:
    """Write every file in full before any of them takes its place."""
    folder.mkdir(parents=True, exist_ok=True)
    staging = folder / ".results.unfinished"  # One name, so that a killed run leaves no litter.
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        for name, content in files.items():
            with (staging / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
    except BaseException as error:
        shutil.rmtree(staging)
        if isinstance(error, OSError) and not error.filename:
            error.filename = str(folder / name)
        raise
    if not overwrite and taken(folder, files):
        aside = staging.rename(Path(tempfile.mkdtemp(prefix="results-", dir=folder), "files"))
        raise UserError(
            f"Another run wrote to {folder} meanwhile. This one's files are in {aside}."
        )
    for name in files:
        (staging / name).replace(folder / name)
    staging.rmdir()


def taken(folder: Path, names: Iterable[str]) -> list[str]:
    return [name for name in names if os.path.lexists(folder / name)]
