"""Which of XLA's forms is fastest on a CPU, by shape.

They serve where the native kernels do not. `loops` allows a loop over the batch, which would gather
it from any devices that share it.

Two rearrangements are absent because they gain nothing: folding two or four pixels into the
channels of a narrow layer, and a strided first layer as space-to-depth.
"""

import math

import jax

from kernels_pallas._convolution import xla
from kernels_pallas._convolution.forms import chunks, matmuls, winograd
from kernels_pallas._windows import Windows

_TINY_OUTPUT_PIXELS = 16  # Up to here XLA's convolution is several times slower than a matmul.
_LARGE_WEIGHT = 2**18  # From here it keeps missing the cache.
_MAX_TAPS = 25  # The program grows with the kernel.
_MAX_TINY_OUTPUT_TAPS = 49  # A ResNet's first layer, where the gain is worth a longer program.
_MAX_PATCH_VALUES = 2**25
_FEW_PIXELS = 128  # In the whole batch. They do not repay any work on the weight.
_FEW_CHANNELS = 16  # Up to here XLA's gradient of a strided input is slower than patches.
_MIN_WINOGRAD_CHANNELS = 32  # At 16 it does not pay.
_MAX_CHUNKED_CHANNELS = 128
_CHUNK_VALUES = 2**16  # With their shifted copies, this many stay in a core's cache.


def output(x: jax.Array, weight: jax.Array, windows: Windows, loops: bool) -> jax.Array:
    shape = len(x), len(weight), x.shape[-1]
    if loops and _suits_winograd(*shape, windows):
        return winograd.output(x, weight, windows)
    return _form(*shape, windows)(x, weight, windows)


def input_gradient(d_y: jax.Array, weight: jax.Array, windows: Windows, loops: bool) -> jax.Array:
    shape = len(d_y), len(weight), weight.shape[1]
    if loops and _suits_winograd(*shape, windows):
        return winograd.input_gradient(d_y, weight, windows)
    narrow = weight.shape[1] <= _FEW_CHANNELS and math.prod(windows.kernel) <= _MAX_TAPS
    form = matmuls.over_patches if narrow and min(windows.stride) > 1 else _form(*shape, windows)
    return xla.input_gradient(d_y, weight, windows, form)


def weight_gradient(x: jax.Array, d_y: jax.Array, windows: Windows, loops: bool) -> jax.Array:
    shape = len(x), d_y.shape[-1], x.shape[-1]
    form = _form(*shape, windows)
    if loops and _suits_winograd(*shape, windows):
        return winograd.weight_gradient(x, d_y, windows)
    large = x.size > 4 * _CHUNK_VALUES and x.shape[-1] <= _MAX_CHUNKED_CHANNELS
    if not (loops and large and form is xla.output):
        return xla.weight_gradient(x, d_y, windows, form)
    # XLA's own first transposes the whole input, which costs more than the arithmetic.
    form = matmuls.over_rows if windows.stride == (1, 1) else matmuls.over_patches
    images = _CHUNK_VALUES // math.prod(x.shape[1:])
    return chunks.summed(lambda x, d_y: xla.weight_gradient(x, d_y, windows, form), images, x, d_y)


def _suits_winograd(images: int, outputs: int, inputs: int, windows: Windows) -> bool:
    pixels = math.prod(windows.output)
    return (
        winograd.serves(windows)
        and min(inputs, outputs) >= _MIN_WINOGRAD_CHANNELS
        and pixels > _TINY_OUTPUT_PIXELS
        and images * pixels >= _FEW_PIXELS
    )


def _form(images: int, outputs: int, inputs: int, windows: Windows) -> xla.Form:
    pixels, patch = math.prod(windows.output), inputs * math.prod(windows.kernel)
    large_weight = outputs * patch >= _LARGE_WEIGHT and math.prod(windows.kernel) <= _MAX_TAPS
    if large_weight and images * pixels < _FEW_PIXELS and windows.kernel != (1, 1):
        return matmuls.by_filters
    if (
        windows.kernel == (1, 1)
        or (pixels <= _TINY_OUTPUT_PIXELS and math.prod(windows.kernel) <= _MAX_TINY_OUTPUT_TAPS)
        or (large_weight and images * pixels * patch <= _MAX_PATCH_VALUES)
    ):
        return matmuls.over_patches
    return xla.output
