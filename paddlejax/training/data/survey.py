"""One pass over the data before training: its statistics, its identity, and any unreadable file."""

import hashlib
import math
import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import jax
import numpy as np

from paddlejax.distributed._internal import gather
from paddlejax.training.data.decoding import UnreadableError
from paddlejax.training.data.images import BYTE_RANGE, CHUNK, ImageFiles, Images, prefetched
from paddlejax.training.runtime import team


class Survey(NamedTuple):
    """Each channel's statistics in the training part, and a digest of all pixels and labels.

    `stamps` are digests of the files' names, inodes, sizes and times, as each machine saw them.
    """

    mean: list[float]
    std: list[float]
    digest: str
    stamps: list[str]


def survey(train: Images, held_out: Images, earlier: Survey | None) -> Survey:
    parts = (train, held_out)
    if isinstance(train.pixels, np.ndarray):
        facts = (_digest(chain(_each_image(part), _labels(part))) for part in parts)
        return Survey(*_statistics(train.pixels), _digest([train.pixels.shape, *facts]), [])

    with team.everywhere():
        sizes, stamp = _stamp(parts, with_times=False), _stamp(parts, with_times=True)
    team.check_same({"DATA": sizes})
    stamps = sorted(set(gather(stamp)))
    if earlier and set(stamps) <= set(earlier.stamps):
        return earlier
    with team.everywhere():
        own = [_share(part) for part in parts]
    shares = gather(own)
    with team.everywhere():
        return _combined(parts, shares, stamps)


def check_readable(images: Images) -> None:
    _check_shares([_share(images)])


def _statistics(pixels: np.ndarray) -> tuple[list[float], list[float]]:
    """Each channel's mean and population standard deviation, by the two-pass algorithm in float64.

    mean = sum(x) / n,    std = sqrt(sum((x - mean)^2) / n),    or 1 for a constant channel
    """
    mean = pixels.mean((0, 1, 2), dtype=np.float64)
    # Image by image, so that no float64 copy of the whole data set is made.
    std = np.sqrt(sum(np.square(image - mean).mean((0, 1)) for image in pixels) / len(pixels))
    return mean.tolist(), np.where(std > 0, std, 1.0).tolist()


def _digest(items: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(item if isinstance(item, memoryview) else ascii(item).encode())
    return digest.hexdigest()[:32]


def _each_image(images: Images) -> Iterable[memoryview]:
    return (np.ascontiguousarray(image).data for image in np.asarray(images.pixels))


def _labels(images: Images) -> Iterable[str]:
    assert images.labels is not None
    return map(str, images.labels)


def _stamp(parts: Iterable[Images], *, with_times: bool) -> str:
    def facts() -> Iterable[Any]:
        for part in parts:
            yield part.pixels.shape
            for path, label in zip(part.sources, _labels(part), strict=True):
                try:
                    status = os.stat(path)  # noqa: PTH116 (faster)
                except OSError:  # Reading it will say more.
                    continue
                yield label, status.st_size
                if with_times:
                    # Archives and image layers give every file one mtime, but cannot set a ctime.
                    times = status.st_mtime_ns, status.st_ctime_ns
                    yield os.path.basename(path), status.st_ino, times  # noqa: PTH119

    return _digest(facts())


def _share(images: Images) -> dict[str, Any]:
    """Sums over this process's files. As integers, they add up alike however they are shared."""
    assert isinstance(images.pixels, ImageFiles)
    files = replace(images.pixels, pixel_range=BYTE_RANGE)
    starts = range(0, len(files), CHUNK)[jax.process_index() :: jax.process_count()]

    def read(task: int) -> np.ndarray | UnreadableError:
        try:
            pixels = np.asarray(files[starts[task] : starts[task] + CHUNK])
        except UnreadableError as error:
            return error
        values = np.ascontiguousarray(pixels.reshape(-1, pixels.shape[-1]).T)
        sums = values.sum(1, np.int64), np.square(values, dtype=np.uint16).sum(1, np.int64)
        digest = int(_digest([starts[task], pixels.data]), 16)
        return np.array([digest, *np.concatenate(sums).tolist()], object)

    totals = np.zeros(1 + 2 * files.image_shape[2], object)
    unreadable = UnreadableError([], 0)
    for result in prefetched(read, len(starts)):
        if isinstance(result, UnreadableError):
            failures = unreadable.failures + result.failures
            unreadable = UnreadableError(failures, unreadable.count + result.count)
        else:
            totals += result
    return {"totals": totals.tolist(), "failures": unreadable.failures, "failed": unreadable.count}


def _check_shares(shares: list[dict[str, Any]]) -> None:
    if failed := sum(share["failed"] for share in shares):
        raise UnreadableError([text for share in shares for text in share["failures"]], failed)


def _combined(parts: tuple[Images, Images], shares: list[Any], stamps: list[str]) -> Survey:
    """The statistics of `_statistics`, by the one-pass formula over every process's sums:

        variance = (n * sum(x^2) - sum(x)^2) / n^2

    In floating point that difference would cancel. Python's integers make it exact.
    """
    every = [share for of_process in shares for share in of_process]
    _check_shares(every)
    train, held_out = (
        np.array([share["totals"] for share in every], object).reshape(len(shares), 2, -1).sum(0)
    )
    count = math.prod(parts[0].pixels.shape[:3])
    sums, squares = train[1:].reshape(2, -1)
    variances = (squares * count - sums * sums) / count**2
    digest = _digest(
        [parts[0].pixels.shape, train[0], held_out[0], *(_digest(_labels(p)) for p in parts)]
    )
    return Survey((sums / count).tolist(), [math.sqrt(v) or 1.0 for v in variances], digest, stamps)
