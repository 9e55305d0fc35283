"""Decoding image files to arrays of one shape, and naming those that cannot be read."""

import math
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from PIL.ImageFile import ImageFile

from paddlejax.training.data import pictures
from paddlejax.training.runtime.errors import UserError

File = str | Path

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_NAMED_FAILURES = 8
_MOST_MEASURED = 10_000
_LEAST_CROP_AREA = 0.25
_MOST_CROP_STRETCH = 4 / 3


class UnreadableError(UserError):
    """`count` images cannot be read, and `failures` says why for the first few."""

    def __init__(self, failures: list[str], count: int) -> None:
        self.failures, self.count = failures[:_NAMED_FAILURES], count
        rest = f" and {count - len(self.failures)} more" if count > len(self.failures) else ""
        super().__init__(f"Cannot read {count} image(s): {', '.join(self.failures)}{rest}.")


def typical_size(files: Sequence[File], longest_side: int) -> tuple[int, int]:
    """The median height and width, scaled down if either exceeds `longest_side`."""
    sizes = []
    try:
        sample = files[:: math.ceil(len(files) / _MOST_MEASURED)]
        _each(sample, lambda _, image: sizes.append(pictures.upright_size(image)))
    except UnreadableError:  # Decoding will name these, together with any others.
        if not sizes:
            raise
    size = np.median(sizes, axis=0)
    height, width = np.maximum(1, np.round(size * min(1, longest_side / size.max())))
    return int(height), int(width)


def decode(
    files: Sequence[File] | np.ndarray,
    shape: tuple[int, int, int],
    crop_seeds: Sequence[Sequence[int]] | None = None,
) -> np.ndarray:
    """The files as bytes of this `(height, width, channels)`, scaled and cropped.

    A crop is the largest at the centre, or else a random one drawn from that file's seed.
    """
    pixels = np.zeros((len(files), *shape), np.uint8)

    def record(i: int, image: ImageFile) -> None:
        pixels[i] = _pixels(image, shape, None if crop_seeds is None else crop_seeds[i])

    _each(files, record)
    return pixels


def _each(files: Sequence[File] | np.ndarray, read: Callable[[int, ImageFile], None]) -> None:
    """`read` each file. Those that fail are reported together."""
    # Odd metadata is common, and harmless. Threads share the filters, so this one has to stay.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    failures = []
    for i, file in enumerate(files):
        try:
            with pictures.opened(file) as image:
                read(i, image)
        except Exception as error:  # Pillow's decoders raise many types for damaged data.
            failures.append(f"{file} ({error})")
    if failures:
        raise UnreadableError(failures, len(failures))


def _pixels(
    file: ImageFile, shape: tuple[int, int, int], crop_seed: Sequence[int] | None
) -> np.ndarray:
    height, width, channels = shape
    file.draft(None, (2 * max(height, width),) * 2)  # A large JPEG decodes faster at less size.
    image, size = pictures.upright(file, MODES[channels]), (width, height)
    if crop_seed is None:
        image = ImageOps.fit(image, size, Image.Resampling.BILINEAR)
    else:
        box = _random_box(image.size, size, np.random.default_rng(crop_seed))
        image = image.resize(size, Image.Resampling.BILINEAR, box)
    return np.asarray(image).reshape(shape)


def _random_box(
    whole: tuple[int, int], wanted: tuple[int, int], random: np.random.Generator
) -> tuple[float, float, float, float]:
    """A random resized crop: `(left, top, right, bottom)` in an image of `whole` (width, height).

        aspect ratio = that of `wanted` * (4/3)^u,                          u ~ Uniform(-1, 1)
        area = a * that of the largest such box in the image,               a ~ Uniform(1/4, 1)

    Its place is uniform. After Szegedy et al. (2015), "Going Deeper with Convolutions", but the
    area is relative to the largest box that fits, so that no draw has to be rejected.
    """
    stretch = _MOST_CROP_STRETCH ** random.uniform(-1, 1)
    sides = np.array([wanted[0] * stretch, wanted[1]])
    sides *= (whole / sides).min() * np.sqrt(random.uniform(_LEAST_CROP_AREA, 1))
    corner = random.uniform(size=2) * np.maximum(whole - sides, 0)
    return (*corner, *np.minimum(corner + sides, whole))
