"""Labelled images, in memory or as files, and their batches."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from paddlejax.training.data import decoding
from paddlejax.training.runtime.errors import UserError

Item = TypeVar("Item")
PixelRange = tuple[float, float]

BYTE_RANGE = (0.0, 255.0)
MAX_BYTES = 8 * 2**30
CHUNK = 16  # Images in one thread's task.
_BATCHES_AHEAD = 2
_MOST_THREADS = 16
# What people call the parts of data that comes already split. Earlier names are preferred.
TRAIN_NAMES = ("train", "training")
HELD_OUT_NAMES = ("test", "testing", "val", "valid", "validation", "eval", "dev")


@dataclass(frozen=True)
class ImageFiles:
    """Stands for the array `[count, height, width, channels]` that these files decode to.

    Indexing chooses files and reads none. `cache`, if given, keeps the images once decoded.
    """

    paths: np.ndarray
    image_shape: tuple[int, int, int]
    pixel_range: PixelRange = BYTE_RANGE
    cache: dict[str, np.ndarray] | None = None

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return (len(self), *self.image_shape)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: np.ndarray | slice) -> "ImageFiles":
        return replace(self, paths=self.paths[index])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if self.cache is None:
            pixels = self.decode()
        else:
            if missing := [path for path in self.paths if path not in self.cache]:
                decoded = replace(self, paths=np.array(missing, object)).decode()
                self.cache.update(zip(missing, decoded, strict=True))
            pixels = np.stack([self.cache[path] for path in self.paths])
        if self.pixel_range != BYTE_RANGE:
            black, white = self.pixel_range
            pixels = black + pixels * np.float32((white - black) / 255)
        return np.asarray(pixels, dtype)

    def decode(self, crop_seeds: Sequence[Sequence[int]] | None = None) -> np.ndarray:
        """The files' bytes, read afresh. Each is cropped at random if it is given a seed."""
        check_shape(self.image_shape, len(self))
        return decoding.decode(self.paths, self.image_shape, crop_seeds)


@dataclass(frozen=True)
class Images:
    """`pixels [count, height, width, channels]`, where each came from, and their class names."""

    pixels: np.ndarray | ImageFiles
    sources: np.ndarray
    labels: np.ndarray | None

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: np.ndarray | slice) -> "Images":
        labels = None if self.labels is None else self.labels[index]
        return replace(self, pixels=self.pixels[index], sources=self.sources[index], labels=labels)


def check_size(what: object, shape: tuple[int, ...]) -> None:
    size = math.prod(shape)
    if size > MAX_BYTES:
        raise UserError(
            f"{what} would take {size / 2**30:.1f} GiB in memory, and the limit is"
            f" {MAX_BYTES // 2**30} GiB. Use fewer or smaller images."
        )


def check_shape(shape: tuple[int, int, int], count: int) -> None:
    """Refuse a shape that no file has, or of which `count` images at once are too many."""
    if shape[2] not in decoding.MODES:
        raise UserError(
            f"The model takes {shape[2]} channels, which no image file has. Use an .npz."
        )
    check_size(f"{count} images of {shape[0]} x {shape[1]}", (count, *shape))


def stream(
    pixels: np.ndarray | ImageFiles, batches: np.ndarray, crop_seed: Sequence[int] | None = None
) -> Iterator[np.ndarray]:
    """`pixels[row]` for each row of `batches`. Grain's threads decode files a little ahead.

    With `crop_seed`, each file gets a random crop that depends on that seed and its index alone,
    and so not on which process reads it or on where a run resumed.
    """
    if isinstance(pixels, np.ndarray):
        yield from (pixels[batch] for batch in batches)
        return
    check_shape(pixels.image_shape, batches.shape[1])
    chunks = math.ceil(batches.shape[1] / CHUNK)

    def read(task: int) -> np.ndarray:
        batch, chunk = divmod(task, chunks)
        indices = batches[batch, chunk * CHUNK : (chunk + 1) * CHUNK]
        if crop_seed is None:
            return np.asarray(pixels[indices])
        return pixels[indices].decode([(*crop_seed, index) for index in indices])

    parts = []
    for part in prefetched(read, len(batches) * chunks, _BATCHES_AHEAD * chunks):
        parts.append(part)
        if len(parts) == chunks:
            yield np.concatenate(parts)
            parts.clear()


def prefetched(read: Callable[[int], Item], count: int, ahead: int = 0) -> Iterator[Item]:
    """`map(read, range(count))`, with at least `ahead` results in the making."""
    if not count:
        return
    import grain  # Arrays need not wait for it.

    threads = min(_MOST_THREADS, os.cpu_count() or 1)
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=max(ahead, 2 * threads))
    items = iter(grain.MapDataset.range(count).map(read).to_iter_dataset(options))
    try:
        yield from items
    finally:
        items.close()
