"""Reading images and labels from an `.npz` file."""

import logging
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from paddlejax._core.checks import listing
from paddlejax.training.data.images import HELD_OUT_NAMES, TRAIN_NAMES, Images, check_size
from paddlejax.training.runtime.errors import UserError

_log = logging.getLogger(__name__)

_IMAGE_NAMES = ("images", "x", "data", "arr_0")
_LABEL_NAMES = ("labels", "y", "target", "targets", "arr_1")
_MAX_CHANNELS_GUESSED = 4


class _Keys(NamedTuple):
    images: str
    labels: str | None


def read_archive(
    path: Path, layout: str | None, *, needs_labels: bool = False
) -> tuple[Images, Images | None]:
    """The file's images, and its held-out ones if it names a `train` and a `test` part.

    With `needs_labels`, held-out parts that have none are passed over.
    """
    arrays = _load(path)
    trains, held_outs = (
        [keys for part in parts if (keys := _keys(arrays, part))]
        for parts in ((*TRAIN_NAMES, ""), HELD_OUT_NAMES)
    )
    if needs_labels and (trains or held_outs):
        labelled = [keys for keys in held_outs if keys.labels]
        if not (first := (trains or labelled or held_outs)[0]).labels:
            raise UserError(
                f"{path} has images without labels in {first.images}. It holds {listing(arrays)}."
                " Save both: np.savez(path, images=..., labels=...)."
            )
        if unused := [keys.images for keys in held_outs if not keys.labels]:
            _log.warning("Not used, for want of labels: %s in %s", listing(unused), path)
        held_outs = labelled
    train, held_out = (
        _part(path, arrays, found[0], layout) if found else None for found in (trains, held_outs)
    )
    if train:
        return train, held_out
    if held_out:
        return held_out, None
    raise UserError(
        f"{path} holds {listing(arrays) or 'no arrays'}, but no images. Save them with"
        " np.savez(path, images=..., labels=...)."
    )


def _load(path: Path) -> dict[str, np.ndarray]:
    """Only arrays with a known name are read; the others are listed, empty."""
    known = {
        spelling
        for part in ("", *TRAIN_NAMES, *HELD_OUT_NAMES)
        for spelling in _spellings(_IMAGE_NAMES + _LABEL_NAMES, part)
    }
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, (sum(member.file_size for member in archive.infolist()),))
        with np.load(path, allow_pickle=False) as file:
            return {
                name: np.asarray(file[name] if name.lower() in known else ()) for name in file.files
            }
    except UserError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy raise a dozen types for damaged data.
        if "allow_pickle" in str(error):
            raise UserError(
                f"{path} holds Python objects, which are never unpickled. Save plain arrays: images"
                " of one size, and labels as numbers or np.array(labels, dtype=str)."
            ) from error
        raise UserError(f"Cannot read {path} as an .npz file: {error}.") from error


def _spellings(names: Collection[str], part: str) -> list[str]:
    if not part:
        return list(names)
    return [spelling for name in names for spelling in (f"{name}_{part}", f"{part}_{name}")]


def _keys(arrays: Collection[str], part: str) -> _Keys | None:
    def find(names: Collection[str]) -> str | None:
        keys = {key.lower(): key for key in arrays}
        return next((keys[name] for name in _spellings(names, part) if name in keys), None)

    images = find(_IMAGE_NAMES)
    return _Keys(images, find(_LABEL_NAMES)) if images else None


def _part(path: Path, arrays: dict[str, np.ndarray], keys: _Keys, layout: str | None) -> Images:
    image_key, label_key = keys
    pixels = _pixels(f"{image_key} in {path}", arrays[image_key], layout)
    labels = None if label_key is None else _labels(f"{label_key} in {path}", arrays[label_key])
    if labels is not None and len(labels) != len(pixels):
        raise UserError(
            f"{path} has {len(pixels)} images in {image_key}"
            f" but {len(labels)} labels in {label_key}."
        )
    sources = [f"{image_key}[{i}]" for i in range(len(pixels))]
    return Images(pixels, np.array(sources), labels)


def _pixels(what: str, array: np.ndarray, layout: str | None) -> np.ndarray:
    if array.ndim not in (3, 4) or array.size == 0:
        raise UserError(
            f"{what} has shape {array.shape}, but images must be [count, height, width], with or"
            " without a channel axis, and not empty."
        )
    if array.dtype.kind not in "buif":
        raise UserError(f"{what} holds {array.dtype}, but pixels must be real numbers.")
    if array.dtype != np.uint8:
        with np.errstate(over="ignore"):
            array = array.astype(np.float32, copy=False)
        finite = np.isfinite(array).reshape(len(array), -1).all(1)
        if not finite.all():
            raise UserError(f"{what} has NaN or infinite pixels, first in image {finite.argmin()}.")
    if array.ndim == 3:
        return array[..., None]
    if layout is None:
        first, last = (size <= _MAX_CHANNELS_GUESSED for size in (array.shape[1], array.shape[3]))
        if first == last:
            raise UserError(
                f"{what} has shape {array.shape}, so its channels could be first or last."
                " Pass --data-format NCHW or NHWC."
            )
        layout = "NCHW" if first else "NHWC"
    return np.moveaxis(array, 1, -1) if layout == "NCHW" else array


def _labels(what: str, array: np.ndarray) -> np.ndarray:
    """Class names, from numbers, text or one-hot rows."""
    if array.dtype.kind not in "buifSU":
        raise UserError(f"{what} holds {array.dtype}, but labels must be numbers or text.")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all():
        array = array.argmax(1)
    if array.ndim != 1:
        raise UserError(f"{what} has shape {array.shape}, but labels must be [count] or one-hot.")
    if array.dtype.kind == "f":
        whole = np.isfinite(array) & (array == np.round(array))
        if not whole.all():
            raise UserError(
                f"{what} must be classes, but label {whole.argmin()} is {array[~whole][0]}."
            )
        array = array.astype(np.int64)
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "backslashreplace")
    return array.astype(str)
