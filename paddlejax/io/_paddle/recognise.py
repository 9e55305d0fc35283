"""Saying what a file is, when it is not the pickle that `paddle.save` writes."""

import re
from pathlib import Path
from typing import BinaryIO

from paddlejax.io._paddle.pickle_tree import Refused

_HEAD_BYTES = 1024
_INFERENCE = (
    "Open the model with paddlejax.inference.load, or take its weights with `paddlejax convert`."
)
_CONVERT = "`paddlejax convert` makes a .pdparams of it."

PICKLE = rb"\x80[\x02-\x09]"
SAFETENSORS = rb".{4}\0{4}\{"
NPZ = rb"PK\x03\x04.{26}[^\0]*?\.npy|PK\x05\x06"
PROGRAM = rb'(\xef\xbb\xbf)?\s*\{.*?"magic"\s*:\s*"pir"|\n.{1,5}\x08\0\x10\xff{9}'
RAW_TENSORS = rb"\0{16}.\0{3}\x08"
# What a download or a clone leaves in place of any file.
COMMON_MISTAKES: dict[bytes, str | None] = {
    rb"\Z": "is empty.",
    rb"(\xef\xbb\xbf)?version https://git-lfs": (
        "is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository."
    ),
    rb"(/|(\.\./)*\.git/)annex/objects/": "is a git-annex pointer. Run `git annex get` on it.",
    rb"PK\x03\x04": "is a zip archive. Unpack it first.",
    rb"\x1f\x8b": "is compressed with gzip. Unpack it first.",
    rb"BZh|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!": "is compressed. Unpack it first.",
    rb".{257}ustar": "is a tar archive. Unpack it first.",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml)": (
        "is an HTML or XML page, such as a failed download leaves, not a Paddle file."
    ),
}
_KINDS: dict[bytes, str | None] = {
    rb"\x80\Z": "is truncated: it ends after one byte.",
    SAFETENSORS: f"is a safetensors file, not a Paddle pickle. {_CONVERT}",
    rb"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19|PK\x03\x04.*?data\.pkl": (
        "is a PyTorch checkpoint, not Paddle's. Save its tensors with safetensors."
    ),
    PICKLE: None,
    PROGRAM: f"is the program of an inference model. {_INFERENCE}",
    RAW_TENSORS: (
        "holds raw tensors with no names: an inference model's parameters, or a tensor saved with"
        f" use_binary_format=True. {_INFERENCE}"
    ),
    NPZ: f"is a NumPy .npz (zip) archive, not a Paddle pickle. {_CONVERT}",
    **COMMON_MISTAKES,
    rb"\x93NUMPY": "is a NumPy .npy file. Open it with numpy.load.",
    rb"\x89HDF": "is an HDF5 file, not a Paddle checkpoint.",
    rb"\x89PNG|\xff\xd8\xff|GIF8": "is an image, not a Paddle checkpoint.",
    rb"[^\0-\x08\x0e-\x1f]*\Z": "is text, not a Paddle checkpoint.",
    rb"": "is not a Paddle checkpoint, which is a pickle of protocol 2 to 5.",
}


def head(file: BinaryIO) -> bytes:
    start = file.tell()
    data = file.read(_HEAD_BYTES)
    if not isinstance(data, bytes):
        raise TypeError("A checkpoint must be opened in binary mode.")
    file.seek(start)
    return data


def starts_like(pattern: bytes, data: bytes) -> bool:
    return re.match(pattern, data, re.DOTALL) is not None


def first_match(kinds: dict[bytes, str | None], data: bytes) -> str | None:
    """The refusal, if any, of the first pattern that matches the start of a file."""
    return next(text for pattern, text in kinds.items() if starts_like(pattern, data))


def check_content(file: BinaryIO) -> None:
    if refusal := first_match(_KINDS, head(file)):
        raise Refused(refusal)


def check_path(path: Path) -> None:
    """An inference model is several files, and people name their prefix or folder."""
    if path.is_dir():
        inference = any(path.glob("*.pdiparams")) or (path / "__model__").exists()
    elif path.exists():
        inference = path.name.endswith(".pdiparams.info")  # A pickle, but of names alone.
    else:
        inference = Path(f"{path}.pdiparams").exists()
    if inference:
        raise Refused(f"is an inference model, or part of one. {_INFERENCE}")
