"""Odd image files are read as a viewer shows them, or refused by name."""

import struct

import numpy as np
import pytest
from PIL import Image

from paddlejax.training.data.decoding import UnreadableError, decode, typical_size

HALVES = np.kron([[0, 255]], np.ones((16, 16))).astype(np.uint8)


def corners(path, channels=3):
    return decode([path], (2, 2, channels))[0, ..., 0].ravel().tolist()


def tiff(path, bits, photometric, data, more=()):
    tags = {256: 2, 257: 2, 258: bits, 259: 1, 262: photometric, 273: 8, 277: 1, 278: 2}
    tags |= {279: len(data), **dict(more)}
    table = [struct.pack("<HHII", t, 4 if t in (273, 279) else 3, 1, tags[t]) for t in sorted(tags)]
    head = b"II*\0" + struct.pack("<I", 8 + len(data))
    path.write_bytes(head + data + struct.pack("<H", len(tags)) + b"".join(table) + bytes(4))
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("field", [(282, 2, 3, b"72"), (296, 2, 2, b"x"), (305, 3, 1, b"\1")])
def test_a_mistyped_exif_field_leaves_the_orientation(tmp_path, suffix, field):
    entries = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", *field)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(HALVES).save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert typical_size([path], 99) == (32, 16)
    assert [value > 127 for value in corners(path)] == [False, False, True, True]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_blanked_exif_block_is_no_obstacle(tmp_path, suffix):
    Image.fromarray(HALVES).save(path := tmp_path / f"a.{suffix}", exif=b"Exif\0\0" + bytes(16))
    assert [value > 127 for value in corners(path)] == [False, True, False, True]


@pytest.mark.parametrize(
    ("bits", "photometric", "expected"),
    [(8, 0, [255, 0]), (16, 0, [255, 0]), (16, 1, [0, 255]), (12, 1, [0, 255])],
)
def test_grey_tiffs_of_any_depth_and_sense(tmp_path, bits, photometric, expected):
    row = bits // 4
    path = tiff(tmp_path / "a.tif", bits, photometric, bytes(row) + b"\xff" * row)
    assert corners(path)[::2] == expected


def test_a_turned_tiff(tmp_path):
    path = tiff(tmp_path / "a.tif", 8, 1, bytes([1, 2, 3, 4]), {274: 6})
    assert corners(path) == [3, 1, 4, 2]


@pytest.mark.parametrize(("dtype", "grey"), [("u1", 117), ("u2", 30000)])
def test_a_transparent_grey_is_laid_on_white(tmp_path, dtype, grey):
    values = np.array([[0, 0], [grey, np.iinfo(dtype).max]], dtype)
    Image.fromarray(values).save(path := tmp_path / "a.png", transparency=0)
    assert corners(path) == [255, 255, 117, 255]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_lab_tiff(tmp_path, channels):
    Image.new("RGB", (2, 2), (90, 90, 90)).convert("LAB").save(path := tmp_path / "a.tif")
    assert corners(path, channels) == pytest.approx([90] * 4, abs=1)


def test_a_photograph_of_200_megapixels_is_read_and_a_png_of_that_size_refused(tmp_path):
    Image.new("L", (16320, 12240), 77).save(tmp_path / "a.jpg")
    assert corners(tmp_path / "a.jpg") == [77] * 4
    Image.new("1", (16320, 12240)).save(tmp_path / "a.png")
    with pytest.raises(UnreadableError, match="shrink it"):
        corners(tmp_path / "a.png")


def test_avif(tmp_path):
    Image.new("RGB", (8, 8), (90, 90, 90)).save(path := tmp_path / "a.avif")
    assert corners(path) == pytest.approx([90] * 4, abs=2)


def test_what_would_be_misread_is_refused_by_name(tmp_path):
    (tmp_path / "c.jpg").write_bytes(b"\0\0\0\x18ftypheic" + bytes(20))
    for path, cause in [
        (tiff(tmp_path / "a.tif", 16, 1, bytes(8), {339: 2}), "signed samples"),
        (tiff(tmp_path / "b.tif", 32, 1, bytes(16)), "32-bit integer"),
        (tmp_path / "c.jpg", "HEIC"),
    ]:
        with pytest.raises(UnreadableError, match=cause):
            corners(path)
