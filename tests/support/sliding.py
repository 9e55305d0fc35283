"""Convolution and pooling by brute force, in NumPy, with channels last and any number of axes."""

import itertools

import numpy as np


def starts(size, kernel, stride, dilation, padding):
    """The first pixel of each window that fits along one axis."""
    candidates = range(-padding[0], size + padding[1], stride)
    return [start for start in candidates if start + (kernel - 1) * dilation < size + padding[1]]


def pixels(windows):
    """`[*output, kernel positions]`: the flat index of each pixel read, or -1 in padding."""
    firsts = [starts(*axis) for axis in zip(*windows, strict=True)]
    flat = {pixel: index for index, pixel in enumerate(np.ndindex(windows.image))}
    read = [
        flat.get(tuple(s + j * d for s, j, d in zip(first, at, windows.dilation, strict=True)), -1)
        for first in itertools.product(*firsts)
        for at in np.ndindex(windows.kernel)
    ]
    return np.reshape(read, (*map(len, firsts), -1))


def patches(x, windows, fill=0):
    """`[batch, *output, kernel positions, channels]`, in float64."""
    rows = np.float64(x).reshape(len(x), -1, x.shape[-1])
    return np.append(rows, np.full_like(rows[:, :1], fill), 1)[:, pixels(windows)]


def scattered(values, windows):
    """The transpose of `patches`."""
    rows = np.zeros((len(values), np.prod(windows.image) + 1, values.shape[-1]))
    np.add.at(rows, (slice(None), pixels(windows)), values)
    return rows[:, :-1].reshape(len(values), *windows.image, -1)


def _by_position(weight):
    """`[kernel positions, in, out]`."""
    return np.float64(weight).reshape(*weight.shape[:2], -1).T


def convolution(x, weight, windows):
    return np.tensordot(patches(x, windows), _by_position(weight), 2)


def input_gradient(d_y, weight, windows):
    return scattered(np.tensordot(d_y, _by_position(weight), (-1, -1)), windows)


def weight_gradient(x, d_y, windows):
    sums = np.tensordot(patches(x, windows), d_y, [range(d_y.ndim - 1)] * 2)
    return sums.T.reshape(d_y.shape[-1], x.shape[-1], *windows.kernel)
