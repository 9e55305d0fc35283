"""Average pooling as a resizing: along each axis it is a sparse matrix."""

import functools
import math
from typing import Any

import jax
import numpy as np

from kernels_pallas._average_pool import xla
from kernels_pallas._average_pool.xla import Divisors
from kernels_pallas._resize.cpu import native
from kernels_pallas._resize.taps import Taps
from kernels_pallas._runtime.fused import Fused
from kernels_pallas._windows import Windows

_MOST_AT_ONCE = 64  # A larger window is summed an axis at a time, which also rounds less.


@functools.lru_cache(maxsize=512)
def _sides(windows: Windows, divisors: Divisors) -> tuple[Taps, ...]:
    def side(axis: int) -> Taps:
        size, (before, _) = windows.image[axis], windows.padding[axis]
        starts = np.arange(windows.output[axis])[:, None] * windows.stride[axis] - before
        pixels = starts + np.arange(windows.kernel[axis]) * windows.dilation[axis]
        weights = ((pixels >= 0) & (pixels < size)) / np.array(divisors[axis])[:, None]
        return Taps.of(size, pixels.clip(0, size - 1), weights)

    return tuple(map(side, range(windows.rank)))


def _forward(x: jax.Array, *, keep: bool, windows: Windows, divisors: Divisors) -> Any:
    sides = _sides(windows, divisors)
    if math.prod(windows.kernel) <= _MOST_AT_ONCE:
        return native(x, 1, sides), None
    for axis, taps in enumerate(sides, 1):
        x = native(x, axis, (taps,))
    return x, None


def _backward(*arrays: Any, windows: Windows, divisors: Divisors) -> tuple[jax.Array]:
    *_, d_y = arrays
    return (native(d_y, 1, tuple(taps.transposed for taps in _sides(windows, divisors))),)


average_pool = Fused("average_pool", xla.average_pool, forward=_forward, backward=_backward)
