"""Decoding image files as people save them."""

import math
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from paddlejax.training.runtime.errors import UserError

File = str | Path

_FORMATS = {
    "AVIF": (".avif",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
}
SUFFIXES = tuple(suffix for suffixes in _FORMATS.values() for suffix in suffixes)
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap height and width.
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_NAMED_FAILURES = 8
_MOST_MEASURED = 10_000
_LEAST_CROP_AREA = 0.25
_MOST_CROP_STRETCH = 4 / 3

Image.init()
_OPENERS = [name for name in _FORMATS if name in Image.OPEN]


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
        _each(sample, lambda _, image: sizes.append(_upright_size(image)))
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

    def record(i: int, image: Image.Image) -> None:
        pixels[i] = _pixels(image, shape, None if crop_seeds is None else crop_seeds[i])

    _each(files, record)
    return pixels


def _each(files: Sequence[File] | np.ndarray, read: Callable[[int, Image.Image], None]) -> None:
    """`read` each file. Those that fail are reported together."""
    # Odd metadata is common, and harmless. Threads share the filters, so this one has to stay.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    failures = []
    for i, file in enumerate(files):
        try:
            with Image.open(file, formats=_OPENERS) as image:
                read(i, image)
        except Image.UnidentifiedImageError:
            failures.append(f"{file} (corrupt, or not an image)")
        except Exception as error:  # Pillow's decoders raise many types for damaged data.
            failures.append(f"{file} ({error})")
    if failures:
        raise UnreadableError(failures, len(failures))


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow turns a TIFF as it opens it, and reports the size after turning.
    orientation = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation)
    return image.size if orientation in _QUARTER_TURNS else (image.height, image.width)


def _pixels(
    image: Image.Image, shape: tuple[int, int, int], crop_seed: Sequence[int] | None
) -> np.ndarray:
    height, width, channels = shape
    mode = MODES[channels]
    image.draft(None, (2 * max(height, width),) * 2)  # A large JPEG decodes faster at less size.
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # convert() would clip these, not scale them.
        values = np.asarray(image)
        white = 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"pixels outside 0 to {white}; put such data in an .npz")
        image = Image.fromarray(np.round(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data and not mode.endswith("A"):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image, size = image.convert(mode), (width, height)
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
