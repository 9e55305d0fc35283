"""Winograd's minimal filtering algorithm F(2 x 2, 3 x 3): 16 products for 4 pixels, not 36.

For a 4 x 4 tile `x` of the input and a 3 x 3 filter `w`, the 2 x 2 tile of the output is

    y = A' [(G w G') * (B' x B)] A

    B' = [1  0 -1  0]     G = [ 1    0    0 ]     A' = [1  1  1  0]
         [0  1  1  0]         [1/2  1/2  1/2]          [0  1 -1 -1]
         [0 -1  1  0]         [1/2 -1/2  1/2]
         [0  1  0 -1]         [ 0    0    1 ]

where `'` transposes and `*` is elementwise. Summed over the input channels, that product is 16
matmuls. Lavin and Gray (2016), "Fast Algorithms for Convolutional Neural Networks".

With such coefficients it rounds about as the direct sum does, whereas F(4 x 4, 3 x 3) has three
times the error. A NaN reaches only the outputs that see it. An infinity may give NaN.
"""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from kernels_pallas._convolution.forms import chunks
from kernels_pallas._windows import Windows

_Line = Sequence[jax.Array]
_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
_OF_WEIGHT = np.kron(_G, _G)
_CHUNK_PIXELS = 4096


def serves(windows: Windows) -> bool:
    plain = windows.kernel == (3, 3) and windows.stride == windows.dilation == (1, 1)
    return plain and all(0 <= side <= 2 for sides in windows.padding for side in sides)


def output(x: jax.Array, weight: jax.Array, windows: Windows) -> jax.Array:
    return _convolved(x, _of_weight(_OF_WEIGHT, weight), "kti,koi->kto", windows)


def input_gradient(d_y: jax.Array, weight: jax.Array, windows: Windows) -> jax.Array:
    """The transposed convolution: each filter rotated by 180 degrees, with in and out swapped."""
    filters = _of_weight(_OF_WEIGHT[:, ::-1], weight)
    return _convolved(d_y, filters, "kto,koi->kti", windows.backwards())


def weight_gradient(x: jax.Array, d_y: jax.Array, windows: Windows) -> jax.Array:
    """The transpose in `w` of the formula above: `G' [sum of (A d_y A') * (B' x B)] G`."""

    def of_chunk(x: jax.Array, d_y: jax.Array) -> jax.Array:
        d_y = jnp.pad(d_y, [(0, 0), *((0, size % 2) for size in windows.output), (0, 0)])
        tiles = [[d_y[:, row::2, column::2] for column in range(2)] for row in range(2)]
        of_output = _stacked(_both_ways(lambda y: (y[0], y[0] + y[1], y[0] - y[1], -y[1]), tiles))
        return jnp.einsum("kto,kti->koi", of_output, _of_input(x, windows))

    products = chunks.summed(of_chunk, _images_a_chunk(windows), x, d_y)
    filters = jnp.einsum("kf,kj->fj", products.reshape(16, -1), _OF_WEIGHT.astype(x.dtype))
    return filters.reshape(*products.shape[1:], 3, 3)


def _convolved(x: jax.Array, filters: jax.Array, product: str, windows: Windows) -> jax.Array:
    height, width = windows.output

    def of_chunk(x: jax.Array) -> jax.Array:
        products = jnp.einsum(product, _of_input(x, windows), filters)
        grid = products.reshape(4, 4, len(x), -(-height // 2), -(-width // 2), -1)
        tiles = _both_ways(lambda m: (m[0] + m[1] + m[2], m[1] - m[2] - m[3]), [*map(list, grid)])
        y = jnp.stack([jnp.concatenate(row, -1) for row in tiles], 2)
        return y.reshape(len(x), height + height % 2, width + width % 2, -1)[:, :height, :width]

    return chunks.joined(of_chunk, _images_a_chunk(windows), x)


def _of_weight(matrix: np.ndarray, weight: jax.Array) -> jax.Array:
    filters = jnp.einsum("kj,fj->kf", matrix.astype(weight.dtype), weight.reshape(-1, 9))
    return filters.reshape(16, *weight.shape[:2])


def _of_input(x: jax.Array, windows: Windows) -> jax.Array:
    """`B' x B` as `[16, tiles, channels]`, from tiles of 4 x 4 that overlap by half."""
    sides = zip(windows.padding, windows.output, strict=True)
    padded = jnp.pad(
        x, [(0, 0), *((start, end + size % 2) for (start, end), size in sides), (0, 0)]
    )
    padded = jax.lax.optimization_barrier(padded)  # Or each of 64 reads checks for the edge.
    taps = Windows.square(padded.shape[1:3], 4, 2).taps(padded, 0)
    tiles = [taps[start : start + 4] for start in range(0, 16, 4)]
    return _stacked(
        _both_ways(lambda d: (d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]), tiles)
    )


def _both_ways(transform: Callable[[_Line], _Line], grid: Sequence[_Line]) -> list[_Line]:
    """`M grid M'`, where `transform` multiplies a vector by `M`."""
    columns = [transform(column) for column in zip(*map(transform, grid), strict=True)]
    return list(zip(*columns, strict=True))


def _stacked(grid: Sequence[_Line]) -> jax.Array:
    stack = jnp.stack([cell for row in grid for cell in row])
    return stack.reshape(16, -1, stack.shape[-1])


def _images_a_chunk(windows: Windows) -> int:
    return _CHUNK_PIXELS // math.prod(windows.output)
