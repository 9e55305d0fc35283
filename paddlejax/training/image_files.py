"""Decoding image files as people save them."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageOps

from paddlejax._checks import listing
from paddlejax.training.errors import UserError
from paddlejax.training.images import check_size

Result = TypeVar("Result")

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
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def typical_size(files: Sequence[Path], longest_side: int) -> tuple[int, int]:
    """The median height and width, scaled down if either exceeds `longest_side`."""
    size = np.median(_each(files, _upright_size), axis=0)
    height, width = np.maximum(1, np.round(size * min(1, longest_side / size.max())))
    return int(height), int(width)


def decode(files: Sequence[Path], shape: tuple[int, int, int]) -> np.ndarray:
    """The files as bytes of this `(height, width, channels)`, scaled and cropped at the centre."""
    if shape[2] not in _MODES:
        raise UserError(
            f"The model takes {shape[2]} channels, which no image file has. Use an .npz."
        )
    check_size(f"{len(files)} images of {shape[0]} x {shape[1]}", (len(files), *shape))
    return np.stack(_each(files, lambda image: _pixels(image, shape)))


def _each(files: Sequence[Path], read: Callable[[Image.Image], Result]) -> list[Result]:
    """`read` of each file. Those that fail are reported together."""
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    results, failures = [], []
    for file in files:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Odd metadata is common, and harmless.
                with Image.open(file, formats=formats) as image:
                    results.append(read(image))
        except Image.UnidentifiedImageError:
            failures.append(f"{file} (corrupt, or not an image)")
        except Exception as error:  # Pillow's decoders raise many types for damaged data.
            failures.append(f"{file} ({error})")
    if failures:
        raise UserError(f"Cannot read {len(failures)} image(s): {listing(failures)}.")
    return results


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow turns a TIFF as it opens it, and reports the size after turning.
    orientation = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation)
    return image.size if orientation in _QUARTER_TURNS else (image.height, image.width)


def _pixels(image: Image.Image, shape: tuple[int, int, int]) -> np.ndarray:
    height, width, channels = shape
    mode = _MODES[channels]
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
    image = ImageOps.fit(image.convert(mode), (width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(shape)
