"""Batches of pixels. Files are decoded a little ahead of their use, by Grain's threads."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from paddlejax.training.data.image_files import ImageFiles, check_shape, decode

Item = TypeVar("Item")

CHUNK = 16  # Images in one thread's task.
_BATCHES_AHEAD = 2
_MOST_THREADS = 16


def stream(
    pixels: np.ndarray | ImageFiles, batches: np.ndarray, crop_seed: Sequence[int] | None = None
) -> Iterator[np.ndarray]:
    """`pixels[row]` for each row of `batches`.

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
        seeds = [(*crop_seed, index) for index in indices]
        return decode(pixels.paths[indices], pixels.image_shape, seeds)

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
