"""Labelled images, and the held-out split."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from paddlejax.training.errors import UserError

if TYPE_CHECKING:
    from paddlejax.training.data.image_files import ImageFiles

MAX_BYTES = 8 * 2**30
HELD_OUT_SHARE = 0.2
# What people call the parts of data that comes already split. Earlier names are preferred.
TRAIN_NAMES = ("train", "training")
HELD_OUT_NAMES = ("test", "testing", "val", "valid", "validation", "eval", "dev")

PixelRange = tuple[float, float]
BYTE_RANGE = (0.0, 255.0)


@dataclass(frozen=True)
class Images:
    """`pixels [count, height, width, channels]`, where each came from, and their class names."""

    pixels: "np.ndarray | ImageFiles"
    sources: np.ndarray
    labels: np.ndarray | None

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: np.ndarray | slice) -> "Images":
        labels = None if self.labels is None else self.labels[index]
        return replace(self, pixels=self.pixels[index], sources=self.sources[index], labels=labels)


def check_size(what: object, shape: tuple[int, ...], itemsize: int = 1) -> None:
    size = math.prod(shape) * itemsize
    if size > MAX_BYTES:
        raise UserError(
            f"{what} would take {size / 2**30:.1f} GiB in memory, and the limit is"
            f" {MAX_BYTES // 2**30} GiB. Use fewer or smaller images."
        )


def hold_out(images: Images, seed: int = 0) -> tuple[Images, Images]:
    """Split off a fifth of each class. A class with a single image stays in training."""
    assert images.labels is not None
    # RandomState's stream is frozen, so no NumPy release can move an image across the split.
    order = np.random.RandomState(seed).permutation(len(images))
    held = np.zeros(len(images), bool)
    _, classes, counts = np.unique(images.labels, return_inverse=True, return_counts=True)
    by_class = order[np.argsort(classes[order], kind="stable")]
    for members in np.split(by_class, np.cumsum(counts)[:-1]):
        if len(members) > 1:
            held[members[: max(1, round(HELD_OUT_SHARE * len(members)))]] = True
    if not held.any():
        raise UserError("Every class has a single image, which leaves none to hold out.")
    return images[~held], images[held]
