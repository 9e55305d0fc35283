"""Which pixels of an axis make each pixel of a resized one, and with what weights.

A filter here takes the two sizes and `step`, the distance between new pixels in old ones. All is
known when tracing, so the weights are made once.

Places are found in the precision of `step`, a NumPy scalar. For float32 that rounds them as Paddle
does, which at a thousand pixels moves a result by 1e-4, and can decide which pixel is the nearest.
"""

import functools
import math

import numpy as np

from kernels_pallas._internal import Taps

# `Taps` are compared by identity, so like layers share a compiled program by way of this cache.
_remembered = functools.lru_cache(maxsize=512, typed=True)


@_remembered
def nearest(size: int, new_size: int, step: np.floating, rounded: bool) -> Taps:
    """Pixel `floor(i * step)`, or the closest one if `rounded`."""
    places = _places(new_size, step, centred=False)
    pixels = np.minimum((places + rounded / 2).astype(int), size - 1)
    return Taps.of(size, pixels[:, None], np.ones((new_size, 1)))


@_remembered
def interpolating(size: int, new_size: int, step: np.floating, centred: bool, cubic: bool) -> Taps:
    """The two or four pixels around each place. Beyond an edge, its pixel is repeated."""
    pixels, distances = _around(_places(new_size, step, centred), radius=2 if cubic else 1)
    weights = _keys(distances, a=-0.75) if cubic else _triangle(distances)
    return Taps.of(size, pixels.clip(0, size - 1), weights)


@_remembered
def antialiased(size: int, new_size: int, step: np.floating, centred: bool, cubic: bool) -> Taps:
    """The filter is stretched to `step`, cut off at the edges and normalised, as in Pillow."""
    stretch = max(float(step), 1.0)
    radius = math.ceil(stretch * (2 if cubic else 1))
    pixels, distances = _around(_places(new_size, step, centred), radius)
    weights = _keys(distances / stretch, a=-0.5) if cubic else _triangle(distances / stretch)
    weights *= (pixels >= 0) & (pixels < size)
    return Taps.of(size, pixels.clip(0, size - 1), weights / weights.sum(1, keepdims=True))


@_remembered
def area(size: int, new_size: int) -> Taps:
    """The mean of each cell."""
    pixels, inside = cells(size, new_size)
    return Taps.of(size, pixels, inside / inside.sum(1, keepdims=True))


def cells(size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Adaptive pooling's `[cell, pixel]`, and which are inside. A short cell repeats its last."""
    cell = np.arange(count)[:, None]
    start, end = cell * size // count, -(-(cell + 1) * size // count)
    pixels = start + np.arange((end - start).max())
    return np.minimum(pixels, end - 1), pixels < end


def _places(new_size: int, step: np.floating, centred: bool) -> np.ndarray:
    half = 0.5 if centred else 0.0
    return ((np.arange(new_size, dtype=step.dtype) + half) * step - half).astype(float)


def _around(places: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray]:
    pixels = np.floor(places).astype(int)[:, None] + np.arange(1 - radius, 1 + radius)
    return pixels, np.abs(pixels - places[:, None])


def _triangle(d: np.ndarray) -> np.ndarray:
    return np.maximum(1 - d, 0)


def _keys(d: np.ndarray, a: float) -> np.ndarray:
    """Equation 4 of Keys (1981), "Cubic convolution interpolation for digital image processing"."""
    near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)
    return np.select([d < 1, d < 2], [near, far])
