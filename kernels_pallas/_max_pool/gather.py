"""Max pooling whose gradient is a gather. On a CPU, XLA's own scatters one value at a time.

With `argmax[i]` the kernel position of window `i`'s first maximum, the gradient at pixel `p` is

    d_x[p] = sum of d_y[i] over the windows i that read p at position argmax[i]

This is that sum by polyphase decomposition. Write `p = block * stride + phase`. The windows that
cover `p` are `i = block - shift` for a few fixed shifts, and the position at which they read it
depends on the shift and the phase alone. So each shift costs one dense comparison.
"""

import functools
import itertools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from kernels_pallas._windows import Windows

_MAX_TAPS = 25  # The program grows with the window.


def serves(windows: Windows, dtype: np.dtype) -> bool:
    small = math.prod(windows.kernel) <= _MAX_TAPS and windows.span == windows.kernel
    return small and jnp.issubdtype(dtype, jnp.floating)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def max_pool(x: jax.Array, windows: Windows) -> jax.Array:
    return functools.reduce(jnp.maximum, windows.taps(x, -jnp.inf))


@max_pool.defjvp
def _max_pool_jvp(
    windows: Windows, primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    y = max_pool(primals[0], windows)
    argmax = jnp.zeros_like(y, jnp.int8)
    for position, tap in reversed(list(enumerate(windows.taps(primals[0], jnp.nan)))):
        argmax = jnp.where(tap == y, position, argmax)
    return y, _at_argmax(tangents[0], argmax, windows)


def _at_argmax(tangent: jax.Array, argmax: jax.Array, windows: Windows) -> jax.Array:
    """The tangent at each window's maximum, written so that its transpose is the sum above."""
    fill = [(0, -size % stride) for size, stride in zip(windows.image, windows.stride, strict=True)]
    x = jnp.pad(tangent, [(0, 0), *fill, (0, 0)])
    block_axes, phase_axes = range(1, 2 * windows.rank, 2), range(2, 2 * windows.rank + 1, 2)
    # One axis at a time, which is all that a reshape may split on an explicit mesh.
    for axis, stride in zip(block_axes, windows.stride, strict=True):
        x = x.reshape(*x.shape[:axis], x.shape[axis] // stride, stride, *x.shape[axis + 1 :])
    argmax = jax.lax.optimization_barrier(argmax)  # Or XLA finds it again for every pixel.
    terms = []
    for shifts, positions in _positions(windows):
        moves = zip(shifts, x.shape[1:-1:2], windows.output, strict=True)
        edges = [(0, 0, 0), *((k, blocks - size - k, 0) for k, blocks, size in moves), (0, 0, 0)]
        shifted = jnp.expand_dims(jax.lax.pad(argmax, np.int8(_MAX_TAPS), edges), tuple(phase_axes))
        is_maximum = shifted == np.expand_dims(positions, (0, *block_axes, -1))
        term = jnp.where(is_maximum, x, 0).sum(phase_axes)
        back = [(-before, -after, 0) for before, after, _ in edges]
        terms.append(jax.lax.pad(term, np.zeros((), term.dtype), back))
    return functools.reduce(jnp.add, terms)


def _positions(windows: Windows) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Each shift from a window to a block, with each phase's row-major kernel position, or -1."""
    axes = list(zip(windows.kernel, windows.stride, windows.padding, strict=True))
    reach = [range(-before // s, (k - 1 - before) // s + 1) for k, s, (before, _) in axes]
    for shifts in itertools.product(*reach):
        positions = np.full(windows.stride, -1, np.int8)
        for flat, position in enumerate(np.ndindex(windows.kernel)):
            places = zip(position, shifts, axes, strict=True)
            phase = tuple(j - before - shift * s for j, shift, (_, s, (before, _)) in places)
            if all(0 <= p < stride for p, stride in zip(phase, windows.stride, strict=True)):
                positions[phase] = flat
        yield shifts, positions
