"""Turning what the user points at into images for training or prediction."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paddlejax._core.checks import listing
from paddlejax.training.data import folders
from paddlejax.training.data.archive import read_archive
from paddlejax.training.data.images import BYTE_RANGE, Images, PixelRange
from paddlejax.training.data.survey import Survey, survey
from paddlejax.training.runtime import team
from paddlejax.training.runtime.errors import UserError

_log = logging.getLogger(__name__)

SMALL_SIDE = 64  # The longest side that ResNet-20, which never pools, is chosen for.
_LARGE_SIDE = 224
_HELD_OUT_SHARE = 0.2
_USUAL_RANGES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 16.0), BYTE_RANGE, (0.0, 65535.0))
# As shares of the trained range, which for standardised pixels is only that of a sample.
_MOST_OVERSHOOT, _LEAST_SPAN = 0.5, 0.25


@dataclass(frozen=True)
class Dataset:
    """Labelled images in two parts. `pixel_range` gives the values of black and white."""

    train: Images
    held_out: Images
    classes: tuple[str, ...]
    pixel_range: PixelRange
    survey: Survey

    def class_indices(self, images: Images) -> np.ndarray:
        assert images.labels is not None
        index = {name: i for i, name in enumerate(self.classes)}
        return np.array([index[name] for name in images.labels], np.int32)


def digits() -> Images:
    """The 1,797 handwritten digits of 8 x 8 pixels that come with scikit-learn."""
    from sklearn.datasets import load_digits  # Slow to import, and needed for nothing else.

    data = load_digits()
    sources = np.array([f"digits[{i}]" for i in range(len(data.images))])
    return Images(data.images[..., None].astype(np.uint8), sources, data.target.astype(str))


def for_training(
    path: Path | None,
    *,
    layout: str | None = None,
    image_size: int | None = None,
    model: str | None = None,
    earlier: Survey | None = None,
) -> Dataset:
    """The digits, an `.npz` or a folder of images by class.

    `earlier` spares a folder that has not been touched since from being read in full again.
    """
    with team.everywhere():
        parts, pixel_range = _read(path, layout, image_size, model)
        train, held_out, classes = _split(path, *parts)
    return Dataset(train, held_out, classes, pixel_range, survey(train, held_out, earlier))


def _read(
    path: Path | None, layout: str | None, image_size: int | None, model: str | None
) -> tuple[tuple[Images, Images | None], PixelRange]:
    if path is not None and path.is_dir():
        longest_side = SMALL_SIDE if model == "resnet20" else _LARGE_SIDE
        return folders.for_training(path, image_size, longest_side), BYTE_RANGE

    if image_size is not None:
        raise UserError("--image-size applies to folders of images only. Arrays keep their size.")
    parts = read_archive(_archive(path), layout, needs_labels=True) if path else (digits(), None)
    return parts, _pixel_range(parts[0])


def for_prediction(
    path: Path | None, shape: tuple[int, int, int], pixel_range: PixelRange, layout: str | None
) -> Images:
    """Images of this shape: files are fitted to it, and arrays must have it.

    Of data in two parts, and of the digits, these are the held-out ones.
    """
    if path is not None and (path.is_dir() or (path.is_file() and folders.is_image(path))):
        return folders.for_prediction(path, shape, pixel_range)

    first, held_out = hold_out(digits()) if path is None else read_archive(_archive(path), layout)
    images = held_out or first
    if images.pixels.shape[1:] != shape:
        raise UserError(
            f"The model takes images of (height, width, channels) = {shape},"
            f" but {path or 'the digits'} has {images.pixels.shape[1:]}."
        )
    _note_other_scale(images, pixel_range)
    return images


def _note_other_scale(images: Images, trained: PixelRange) -> None:
    own, span = _pixel_range(images), trained[1] - trained[0]
    overshoot = max(
        trained[0] - float(np.min(images.pixels)), float(np.max(images.pixels)) - trained[1]
    )
    is_far = overshoot > span * _MOST_OVERSHOOT or own[1] - own[0] < span * _LEAST_SPAN
    if own != trained and (is_far or (own in _USUAL_RANGES and trained in _USUAL_RANGES)):
        _log.warning(
            "These pixels seem to run from %g to %g, but the model was trained on %g to %g.",
            *own,
            *trained,
        )


def _pixel_range(images: Images) -> PixelRange:
    low, high = float(np.min(images.pixels)), float(np.max(images.pixels))
    covering = (usual for usual in _USUAL_RANGES if usual[0] <= low and high <= usual[1])
    return next(covering, (low, high))


def _archive(path: Path) -> Path:
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.suffix.lower() != ".npz":
        raise UserError(f"{path} is neither an .npz file nor a folder of images.")
    return path


def _split(
    path: Path | None, train: Images, held_out: Images | None
) -> tuple[Images, Images, tuple[str, ...]]:
    assert train.labels is not None
    classes = sorted(map(str, set(train.labels)), key=_numbers_by_value)
    if len(classes) < 2:
        raise UserError(f"{path} has the single class {classes[0]!r}, and training needs two.")
    if held_out is None:
        train, held_out = hold_out(train)
    assert held_out.labels is not None
    if held_out.pixels.shape[1:] != train.pixels.shape[1:]:
        raise UserError(
            f"{path} has training images of shape {train.pixels.shape[1:]}"
            f" but held-out ones of {held_out.pixels.shape[1:]}."
        )
    if unseen := sorted(set(held_out.labels) - set(classes)):
        raise UserError(f"{path} has held-out classes with no training image: {listing(unseen)}.")
    return train, held_out, tuple(classes)


def hold_out(images: Images, seed: int = 0) -> tuple[Images, Images]:
    """A stratified split: a fifth of each class is held out, unless it has a single image."""
    assert images.labels is not None
    # RandomState's stream is frozen, so no NumPy release can move an image across the split.
    order = np.random.RandomState(seed).permutation(len(images))
    held = np.zeros(len(images), bool)
    _, classes, counts = np.unique(images.labels, return_inverse=True, return_counts=True)
    by_class = order[np.argsort(classes[order], kind="stable")]
    for members in np.split(by_class, np.cumsum(counts)[:-1]):
        if len(members) > 1:
            held[members[: max(1, round(_HELD_OUT_SHARE * len(members)))]] = True
    if not held.any():
        raise UserError("Every class has a single image, which leaves none to hold out.")
    return images[~held], images[held]


def _numbers_by_value(name: str) -> tuple[bool, int, str]:
    """Sorts 2 before 10, so that labels 0 to n are the model's outputs 0 to n."""
    numeric = name.removeprefix("-").isdecimal()
    return not numeric, int(name) if numeric else 0, name
