"""Convolution as one matmul over shifted copies of the image: im2col, and two variants of it.

    y[pixel, out] = patches[pixel, (position, in)] @ weight[(position, in), out]

Chellapilla, Puri and Simard (2006), "High Performance Convolutional Neural Networks for Document
Processing".
"""

import functools

import jax
import jax.numpy as jnp

from kernels_pallas._windows import Windows


def over_patches(x: jax.Array, weight: jax.Array, windows: Windows) -> jax.Array:
    """im2col, with a copy of the image for each kernel position."""
    patches = jnp.concatenate(windows.taps(x, 0), -1)
    return _pixelwise(patches, weight.transpose(0, 2, 3, 1).reshape(len(weight), -1).T)


def by_filters(x: jax.Array, weight: jax.Array, windows: Windows) -> jax.Array:
    """im2col transposed, `weight @ patches.T`, for few pixels: a large weight is not rearranged."""
    taps = jnp.stack([tap.reshape(-1, x.shape[-1]) for tap in windows.taps(x, 0)])
    patches = taps.transpose(2, 0, 1).reshape(weight[0].size, -1)
    return (weight.reshape(len(weight), -1) @ patches).T.reshape(len(x), *windows.output, -1)


def over_rows(x: jax.Array, weight: jax.Array, windows: Windows) -> jax.Array:
    """im2col across the kernel's columns and kn2row, a shifted sum of products, down its rows.

    It makes `kw` copies of the image instead of `kh * kw`. For kn2row see Anderson, Vasudevan,
    Keane and Gregg (2017), "Low-memory GEMM-based convolution algorithms for deep neural networks".
    """
    height = windows.kernel[0]
    strips = jnp.concatenate(windows.along(1).taps(x, 0), -1)
    rows = _pixelwise(strips, weight.transpose(3, 1, 2, 0).reshape(-1, height * len(weight)))
    down = windows.along(0)._replace(image=(rows.shape[1], rows.shape[2]))
    shifted = [down.taps(row, 0)[i] for i, row in enumerate(jnp.split(rows, height, -1))]
    return functools.reduce(jnp.add, shifted)


def _pixelwise(x: jax.Array, matrix: jax.Array) -> jax.Array:
    return (x.reshape(-1, len(matrix)) @ matrix).reshape(*x.shape[:-1], matrix.shape[1])
