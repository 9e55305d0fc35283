"""Finding the images in a folder, and their classes."""

import logging
import math
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from paddlejax._core.checks import listing
from paddlejax._core.lock import LOCK_FILE
from paddlejax.training.data.decoding import typical_size
from paddlejax.training.data.images import (
    BYTE_RANGE,
    HELD_OUT_NAMES,
    TRAIN_NAMES,
    ImageFiles,
    Images,
    PixelRange,
    check_shape,
)
from paddlejax.training.data.pictures import SUFFIXES
from paddlejax.training.results.run_folder import CHECKPOINTS, MODEL_FILE, RECORD_FILE
from paddlejax.training.runtime.errors import UserError

_log = logging.getLogger(__name__)

_SYSTEM_NAMES = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "icon\r")
_UNLABELLED_NAMES = ("unlabeled", "unlabelled", "unsup", "pred", "predict", "inference")
_SIGNS_OF_A_RUN = (
    (LOCK_FILE,),
    (RECORD_FILE, CHECKPOINTS),
    (MODEL_FILE, "curves.png", "metrics.json"),
)
_MOST_CACHED_BYTES = 2**25
_SMALLEST_BATCH = 8


class _Listing(NamedTuple):
    """Image files, and the name of each one's class if they have classes."""

    files: list[str]  # A Path takes several times the memory.
    labels: list[str] | None

    def images(self, shape: tuple[int, int, int], pixel_range: PixelRange = BYTE_RANGE) -> Images:
        """To be decoded when needed: each time, unless all of them take little memory."""
        check_shape(shape, _SMALLEST_BATCH)
        paths = np.array(self.files, object)
        is_small = len(paths) * math.prod(shape) <= _MOST_CACHED_BYTES
        pixels = ImageFiles(paths, shape, pixel_range, {} if is_small else None)
        return Images(pixels, paths, None if self.labels is None else np.array(self.labels))


def for_training(
    root: Path, image_size: int | None, longest_side: int
) -> tuple[Images, Images | None]:
    """The RGB images by class, and the held-out ones if `root` is split in parts.

    They are squares of `image_size`, or else of their median size, at most `longest_side`.
    """
    train, held_out = _training_folders(root)
    found = _list_by_class(train)
    size = (image_size, image_size) if image_size else typical_size(found.files, longest_side)
    shape = (*size, 3)
    return found.images(shape), _list_by_class(held_out).images(shape) if held_out else None


def for_prediction(path: Path, shape: tuple[int, int, int], pixel_range: PixelRange) -> Images:
    """One image file, or those in a folder, fitted to this shape and range."""
    found = _list_all(_prediction_folder(path)) if path.is_dir() else _Listing([str(path)], None)
    return found.images(shape, pixel_range)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _training_folders(root: Path) -> tuple[Path, Path | None]:
    """The folder to train on, and the first labelled held-out one, if `root` is split in parts."""
    train, held_out = _parts(root, _UNLABELLED_NAMES)
    if train is None:
        return root, None
    classes = {_class_name(folder) for folder in _subfolders(train)}

    def is_labelled(part: Path) -> bool:
        # Loaders that insist on a subfolder have people put unlabelled images in `test/unknown`.
        names = {_class_name(folder) for folder in _subfolders(part)}
        return len(names) > 1 or names <= classes

    chosen = next(filter(is_labelled, held_out), None)
    _note_unused(root, train, chosen)
    return train, chosen


def _prediction_folder(root: Path) -> Path:
    """The first held-out folder, labelled or not, if `root` is split in parts."""
    train, _ = _parts(root)
    if train is None:
        return root
    folders = {folder.name.lower(): folder for folder in _subfolders(root)}
    held_out = [folders[name] for name in HELD_OUT_NAMES if name in folders]
    held_out = [folder for folder in held_out if any(map(is_image, folder.rglob("*")))]
    _note_unused(root, train, *held_out[:1])
    return held_out[0] if held_out else train


def _parts(root: Path, no_classes: tuple[str, ...] = ()) -> tuple[Path | None, list[Path]]:
    """The training folder and the held-out ones, of those that have subfolders."""
    folders = {folder.name.lower(): folder for folder in _subfolders(root)}

    def parts(names: tuple[str, ...]) -> list[Path]:
        return [folders[name] for name in names if name in folders and _subfolders(folders[name])]

    # With no folders in it, or with only classes beside it, `train` is a class like any other.
    has_classes = len(folders.keys() - no_classes) > 1 and folders.keys().isdisjoint(HELD_OUT_NAMES)
    if has_classes or not parts(TRAIN_NAMES):
        return None, []
    return parts(TRAIN_NAMES)[0], parts(HELD_OUT_NAMES)


def _note_unused(root: Path, *used: Path | None) -> None:
    if unused := [folder for folder in _subfolders(root) if folder not in used]:
        _log.warning("Not used: %s", listing(unused))


def _note_doubtful(classes: list[Path]) -> None:
    """Point out classes that may be meant as parts of the data."""
    names = listing(folder.name for folder in classes)
    inner = {folder: tuple(entry.name for entry in _subfolders(folder)) for folder in classes}
    trains = [folder for folder in classes if folder.name.lower() in TRAIN_NAMES]
    part_names = (*TRAIN_NAMES, *HELD_OUT_NAMES, *_UNLABELLED_NAMES)
    if len(set(inner.values())) == 1 and len(inner[classes[0]]) > 1:
        _log.warning(
            "The classes are %s. If you meant %s, call the folders above them train and test.",
            names,
            listing(inner[classes[0]]),
        )
    elif trains and len(inner[trains[0]]) > 1:
        _log.warning(
            "The classes are %s. If you meant %s, give %s as DATA.",
            names,
            listing(inner[trains[0]]),
            trains[0],
        )
    elif sum(folder.name.lower() in part_names for folder in classes) > 1:
        _log.warning(
            "The classes are %s. If those are parts of the data, sort the images of each into a"
            " subfolder for each class. Labels are not read from file names or tables.",
            names,
        )


def _list_by_class(root: Path) -> _Listing:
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
    _note_doubtful(list(classes))
    if loose := [entry for entry in entries if not entry.is_dir() and is_image(entry)]:
        _log.warning("Skipped %d image(s) that are in no class: %s", len(loose), listing(loose, 3))
    return _Listing(
        [file for files in classes.values() for file in files],
        [name for folder, files in classes.items() for name in [_class_name(folder)] * len(files)],
    )


def _list_all(root: Path) -> _Listing:
    """Every image below `root`. They have classes if all of them lie in subfolders."""
    files = _images_below(root)
    if not files:
        raise UserError(f"No images in {root}. Images end in {' '.join(SUFFIXES)}.")
    if any(Path(file).parent == root for file in files):
        return _Listing(files, None)
    tops = (Path(file).relative_to(root).parts[0] for file in files)
    return _Listing(files, [_class_name(root / top) for top in tops])


def _class_name(folder: Path) -> str:
    # macOS stores accents decomposed, and a class must keep its name on another system.
    return unicodedata.normalize("NFC", folder.name)


def _visible(folder: Path) -> list[Path]:
    """The entries that are neither hidden, nor the system's, nor a run's folder."""
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".")
        and entry.name.lower() not in _SYSTEM_NAMES
        and not (entry.is_dir() and _is_run(entry))
    )


def _is_run(folder: Path) -> bool:
    """Whether this is a run's folder, or holds nothing but those."""
    if any(all((folder / name).exists() for name in names) for names in _SIGNS_OF_A_RUN):
        return True
    with os.scandir(folder) as entries:
        verdicts = (
            entry.is_dir(follow_symlinks=False) and _is_run(Path(entry))
            for entry in entries
            if not entry.name.startswith(".")
        )
        return next(verdicts, False) and all(verdicts)


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.is_dir()]


def _images_below(folder: Path) -> list[str]:
    images: list[str] = []
    others: list[str] = []
    for file in _walk(folder, set()):
        (images if is_image(file) else others).append(str(file))
    if others:
        _log.warning("Skipped %d file(s) of no image type: %s", len(others), listing(others, 3))
    return images


def _walk(folder: Path, ancestors: set[Path]) -> Iterator[Path]:
    ancestors = ancestors | {folder.resolve()}
    for entry in _visible(folder):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in ancestors:  # A link may lead back up.
            yield from _walk(entry, ancestors)
