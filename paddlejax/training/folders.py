"""Finding the images in a folder, and their classes."""

import logging
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from paddlejax._checks import listing
from paddlejax.training.errors import UserError
from paddlejax.training.image_files import SUFFIXES, decode
from paddlejax.training.images import HELD_OUT_NAMES, TRAIN_NAMES, Images
from paddlejax.training.run_folder import RUN_FILES

_log = logging.getLogger(__name__)

_SYSTEM_NAMES = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "icon\r")


class Listing(NamedTuple):
    """Image files, and the name of each one's class if they have classes."""

    files: list[Path]
    labels: list[str] | None

    def read(self, shape: tuple[int, int, int]) -> Images:
        labels = None if self.labels is None else np.array(self.labels)
        return Images(decode(self.files, shape), np.array([str(f) for f in self.files]), labels)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def split_folders(root: Path) -> tuple[Path, Path | None]:
    """The folder to train on, and the held-out one if `root` is laid out as `train` and `test`."""
    folders = {folder.name.lower(): folder for folder in _subfolders(root)}

    def parts(names: tuple[str, ...]) -> list[Path]:
        return [folders[name] for name in names if name in folders and _subfolders(folders[name])]

    # With no folders in it, or with only classes beside it, `train` is a class like any other.
    if not parts(TRAIN_NAMES) or (len(folders) > 1 and folders.keys().isdisjoint(HELD_OUT_NAMES)):
        return root, None
    train, held_out = parts(TRAIN_NAMES)[0], next(iter(parts(HELD_OUT_NAMES)), None)
    if unused := [folder for folder in folders.values() if folder not in (train, held_out)]:
        _log.warning("Not used: %s", listing(unused))
    return train, held_out


def list_by_class(root: Path) -> Listing:
    """The images below each of the subfolders, which name the classes."""
    entries = _visible(root)
    classes = {folder: _images_below(folder) for folder in entries if folder.is_dir()}
    if not classes:
        raise UserError(f"{root} needs a subfolder of images for each class, but has no subfolder.")
    if empty := [folder for folder, files in classes.items() if not files]:
        raise UserError(
            f"Empty class: no images in {listing(empty)}. Add some or remove the folder."
            f" Images end in {' '.join(SUFFIXES)}."
        )
    inner = {tuple(entry.name for entry in _subfolders(folder)) for folder in classes}
    if len(inner) == 1 and len(names := inner.pop()) > 1:
        _log.warning(
            "The classes are %s. If you meant %s, call the folders above them train and test.",
            listing(folder.name for folder in classes),
            listing(names),
        )
    if loose := [entry for entry in entries if not entry.is_dir() and is_image(entry)]:
        _log.warning("Skipped %d image(s) that are in no class: %s", len(loose), listing(loose, 3))
    return Listing(
        [file for files in classes.values() for file in files],
        [_class_name(folder) for folder, files in classes.items() for _ in files],
    )


def list_all(root: Path) -> Listing:
    """Every image below `root`. They have classes if all of them lie in subfolders."""
    files = _images_below(root)
    if not files:
        raise UserError(f"No images in {root}. Images end in {' '.join(SUFFIXES)}.")
    if any(file.parent == root for file in files):
        return Listing(files, None)
    return Listing(files, [_class_name(root / file.relative_to(root).parts[0]) for file in files])


def _class_name(folder: Path) -> str:
    # macOS stores accents decomposed, and a class must keep its name on another system.
    return unicodedata.normalize("NFC", folder.name)


def _visible(folder: Path) -> list[Path]:
    """The entries that are neither hidden, nor the system's, nor an earlier run's results."""
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".")
        and entry.name.lower() not in _SYSTEM_NAMES
        and not (entry.is_dir() and all((entry / name).exists() for name in RUN_FILES))
    )


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.is_dir()]


def _images_below(folder: Path) -> list[Path]:
    files = list(_walk(folder, set()))
    if others := [file for file in files if not is_image(file)]:
        _log.warning("Skipped %d file(s) of no image type: %s", len(others), listing(others, 3))
    return [file for file in files if is_image(file)]


def _walk(folder: Path, ancestors: set[Path]) -> Iterator[Path]:
    ancestors = ancestors | {folder.resolve()}
    for entry in _visible(folder):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in ancestors:  # A link may lead back up.
            yield from _walk(entry, ancestors)
