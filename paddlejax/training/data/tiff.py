"""What a TIFF's tags say about its samples, which Pillow's mode does not."""

from PIL import ExifTags
from PIL.TiffImagePlugin import TiffImageFile

_Tag = ExifTags.Base
_WHITE_IS_ZERO, _SEPARATED, _YCBCR = 0, 5, 6  # PhotometricInterpretation.
_SIGNED, _FLOAT = 2, 3  # SampleFormat.
_UNASSOCIATED_ALPHA = 2  # ExtraSamples.
_FULL_RANGE = (0, 255, 128, 255, 128, 255)  # ReferenceBlackWhite.


def black_and_white(image: TiffImageFile) -> tuple[int, int]:
    """Their values in a grey image of more than 8 bits, which Pillow neither scales nor inverts."""
    top = 1 if image.mode == "F" else 2 ** image.tag_v2[_Tag.BitsPerSample][0] - 1
    return (top, 0) if image.tag_v2[_Tag.PhotometricInterpretation] == _WHITE_IS_ZERO else (0, top)


def refusal(image: TiffImageFile) -> str | None:
    """What this file has that Pillow would misread, or that leaves black and white unknown."""
    tags = image.tag_v2
    photometric, bits = tags.get(_Tag.PhotometricInterpretation), tags.get(_Tag.BitsPerSample, (1,))
    sample_format = tags.get(_Tag.SampleFormat, (1,))[0]
    is_compressed = image.info["compression"] != "raw"
    if sample_format == _SIGNED:
        return "signed samples"
    if sample_format != _FLOAT and bits[0] > 16:
        return f"{bits[0]}-bit integer samples"
    if sample_format == _FLOAT and is_compressed and tags.prefix == b"MM":
        return "compressed big-endian floats"
    if photometric is None and image.mode not in ("1", "RGB"):
        return "no tag that says whether zero is black"
    if photometric == _SEPARATED and tags.get(_Tag.InkSet, 1) != 1:
        return "inks other than CMYK"
    if 0 < max(tags.get(_Tag.ColorMap, (0,))) < 256 and image.mode in ("P", "PA"):
        return "a palette of 8 bits instead of 16"
    if photometric == _YCBCR and not (is_compressed or image.mode == "L" or _is_plain_ycbcr(image)):
        return "this form of uncompressed YCbCr"
    if tags.get(_Tag.PlanarConfiguration) == 2 and not _has_plain_planes(image):
        return "these samples in separate planes"
    return None


def _is_plain_ycbcr(image: TiffImageFile) -> bool:
    tags = image.tag_v2
    return (
        image.mode == "YCbCr"
        and tags.get(_Tag.YCbCrSubSampling) == (1, 1)
        and tags.get(_Tag.ReferenceBlackWhite, _FULL_RANGE) == _FULL_RANGE
    )


def _has_plain_planes(image: TiffImageFile) -> bool:
    tags = image.tag_v2
    if image.info["compression"] != "raw":
        return image.mode not in ("LA", "La", "PA", "LAB")
    # Pillow takes each uncompressed plane as it stands, for bytes or native floats.
    if image.mode == "F":
        return tags.prefix == b"II"
    return (
        image.mode in ("1", "L", "P", "RGB", "RGBA", "CMYK", "YCbCr")
        and set(tags.get(_Tag.BitsPerSample, (1,))) == {1 if image.mode == "1" else 8}
        and tags.get(_Tag.PhotometricInterpretation, _WHITE_IS_ZERO) != _WHITE_IS_ZERO
        and tags.get(_Tag.FillOrder, 1) == 1
        and tags.get(_Tag.ExtraSamples, ()) in ((), (_UNASSOCIATED_ALPHA,))
    )
