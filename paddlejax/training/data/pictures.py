"""An image file as the picture that it shows: upright, in 8 bits, and never misread."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin, features
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from paddlejax.training.data import tiff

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
_TURNS = {  # By EXIF orientation.
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = (5, 6, 7, 8)
_MOST_JPEG_PIXELS = 2**28  # Above Pillow's limit and a phone's 200 million: they decode shrunk.
_PNG_GREY_STEPS = {"L;2": 85, "L;4": 17}
_REMEDY = "save it as a PNG, or put such data in an .npz"
_TOO_LARGE = "too many pixels; shrink it"

Image.init()
_OPENERS = [name for name in _FORMATS if name != "AVIF" or features.check("avif")]


@contextlib.contextmanager
def opened(file: str | Path) -> Iterator[ImageFile.ImageFile]:
    """The file's first page or frame, not yet decoded."""
    # Given a name, Pillow maps a TIFF into memory, and scrambles one that it has to turn.
    with open(file, "rb") as stream, _identified(stream) as image:  # noqa: PTH123 (faster)
        if isinstance(image, TiffImageFile) and (what := tiff.refusal(image)):
            raise ValueError(f"a TIFF with {what} is not supported; {_REMEDY}")
        yield image


def upright_size(image: Image.Image) -> tuple[int, int]:
    """The height and width."""
    return image.size if _orientation(image) in _QUARTER_TURNS else (image.height, image.width)


def upright(file: ImageFile.ImageFile, mode: str) -> Image.Image:
    """The picture in this mode, laid on white unless the mode has alpha."""
    if file.format == "PNG" and "transparency" in file.info:
        _scale_transparent_colour(file)
    file.load()
    image = _in_eight_bits(file) if file.mode.startswith(("I", "F")) else file
    # `ImageOps.exif_transpose` would write the EXIF block again, which fails on any odd field.
    if (turn := _TURNS.get(_orientation(file))) is not None:
        image = image.transpose(turn)
    if only_way := {"La": "LA", "LAB": "RGB"}.get(image.mode):
        image = image.convert(only_way)
    if image.has_transparency_data and not mode.endswith("A"):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _identified(stream: BinaryIO) -> ImageFile.ImageFile:
    try:
        return Image.open(stream, formats=_OPENERS)
    except (Image.UnidentifiedImageError, Image.DecompressionBombError) as error:
        is_too_large = isinstance(error, Image.DecompressionBombError)
    stream.seek(0)
    head = stream.read(12)
    stream.seek(0)
    if head.startswith(b"\xff\xd8\xff"):
        with contextlib.suppress(SyntaxError):
            return _jpeg(stream.read())
    if is_too_large:
        raise ValueError(_TOO_LARGE)
    if head[4:] in (b"ftypavif", b"ftypavis") and "AVIF" not in _OPENERS:
        raise ValueError("this build of Pillow has no AVIF; install Pillow 11.3 or later from PyPI")
    if head[4:] in (b"ftypheic", b"ftypheix"):
        raise ValueError("HEIC is not supported; save it as a JPEG")
    if head.startswith(tuple(TiffImagePlugin.PREFIXES)):
        try:
            TiffImageFile(stream)
        except SyntaxError as error:  # `Image.open` drops the reason.
            raise ValueError(f"a TIFF that Pillow cannot open: {error}; {_REMEDY}") from error
    raise ValueError("corrupt, or not an image")


def _jpeg(data: bytes) -> JpegImageFile:
    """One that `Image.open` refuses for its size, or for an odd resolution in its EXIF block."""
    hidden = b"exif\0\0"
    image = JpegImageFile(io.BytesIO(data.replace(b"Exif\0\0", hidden)))
    if image.width * image.height > _MOST_JPEG_PIXELS:
        raise ValueError(_TOO_LARGE)
    if blocks := [block for _, block in image.applist if block.startswith(hidden)]:
        image.info["exif"] = blocks[0].removeprefix(hidden)
    return image


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns it, and reports the size after turning.
        return 1
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Of many types. A viewer shows such a picture as it is stored.
        return 1
    return orientation if orientation in _TURNS else 1


def _scale_transparent_colour(png: ImageFile.ImageFile) -> None:
    """Pillow scales a PNG's samples to 8 bits, but not the colour that stands for transparent."""
    raw_mode = png.tile[0][3]
    if raw_mode == "RGB;16B":
        raise ValueError(
            "a 16-bit colour PNG with a transparent colour is not supported; save it in 8 bits,"
            " or with an alpha channel"
        )
    if raw_mode in _PNG_GREY_STEPS:
        png.info["transparency"] *= _PNG_GREY_STEPS[raw_mode]


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Grey of more bits, which `convert` would clip instead of scaling."""
    black, white = 0, 1 if image.mode == "F" else 65535
    if isinstance(image, TiffImageFile):
        black, white = tiff.black_and_white(image)
    values = np.asarray(image)
    if not 0 <= values.min() <= values.max() <= max(black, white):
        raise ValueError(f"pixels outside 0 to {max(black, white)}; put such data in an .npz")
    grey = np.round((values if black == 0 else black - values) * (255 / max(black, white)))
    picture = Image.fromarray(grey.astype(np.uint8))
    if "transparency" in image.info:
        picture.putalpha(Image.fromarray((values != image.info["transparency"]) * np.uint8(255)))
    return picture
