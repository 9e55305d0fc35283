"""The resizing of one axis, as a sparse matrix."""

import dataclasses
import functools

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Taps:
    """Compressed sparse rows: with `t` from `starts[i]` up to `starts[i + 1]`,

        y[i] = sum of weights[t] * x[pixels[t]]

    Each row's pixels ascend, and no weight is zero, so an infinity reaches only what it weighs in.
    Two of these are equal only if they are the same object.
    """

    size: int  # Of x.
    starts: np.ndarray = dataclasses.field(repr=False)
    pixels: np.ndarray = dataclasses.field(repr=False)
    weights: np.ndarray = dataclasses.field(repr=False)

    @classmethod
    def of(cls, size: int, pixels: np.ndarray, weights: np.ndarray) -> "Taps":
        """From two arrays `[new size, taps]`, in which pixels may repeat and weights be zero."""
        rows = np.arange(len(pixels))[:, None]
        return cls._summed((len(pixels), size), rows * size + pixels, weights)

    @classmethod
    def _summed(cls, shape: tuple[int, int], flat: np.ndarray, weights: np.ndarray) -> "Taps":
        entries, which = np.unique(flat.ravel(), return_inverse=True)
        sums = np.bincount(which, weights.ravel())
        rows, pixels = np.divmod(entries[sums != 0], shape[1])
        starts = np.searchsorted(rows, np.arange(shape[0] + 1))
        return cls(shape[1], starts.astype(np.int32), pixels.astype(np.int32), sums[sums != 0])

    @property
    def new_size(self) -> int:
        return len(self.starts) - 1

    @functools.cached_property
    def transposed(self) -> "Taps":
        rows = np.repeat(np.arange(self.new_size), np.diff(self.starts))
        flat = self.pixels.astype(np.int64) * self.new_size + rows
        return self._summed((self.size, self.new_size), flat, self.weights)

    @property
    def only_copies(self) -> bool:
        return bool((np.diff(self.starts) == 1).all() and (self.weights == 1).all())

    @property
    def only_repeats(self) -> bool:
        """Whether it copies each pixel the same number of times, in order."""
        times = self.new_size // self.size
        return self.only_copies and np.array_equal(self.pixels, np.arange(self.size).repeat(times))

    def padded(self) -> tuple[np.ndarray, np.ndarray]:
        """Pixels and weights as `[taps, new size]`. A shorter row ends in weights of zero."""
        entries = self.starts[:-1] + np.arange(np.diff(self.starts).max())[:, None]
        within = np.minimum(entries, self.starts[1:] - 1)
        return self.pixels[within], self.weights[within] * (entries == within)
