"""A training step of ResNet-20 in NumPy and float64, which shares no code with the library.

Each layer returns its output, NCHW, and a function from that output's gradient to its input's.
"""

from collections.abc import Callable

import numpy as np

Arrays = dict[str, np.ndarray]
_Rounding = Callable[[np.ndarray], np.ndarray]
_Passes = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
_EPSILON = 1e-5
_PER_CHANNEL = (0, 2, 3)


def step(
    weights: Arrays, images: np.ndarray, labels: np.ndarray, rounded: _Rounding = np.asarray
) -> tuple[np.ndarray, Arrays]:
    """The logits, and the gradients of the mean cross-entropy. Matmuls take `rounded` operands."""
    net = _Net({key: array.astype(np.float64) for key, array in weights.items()}, rounded)
    x, back = net.convolve_and_normalise(images.astype(np.float64), "conv1", "bn1", 1)
    x, relu = _relu(x)
    tape = [back, relu]
    for stage in (1, 2, 3):
        for position in range(3):
            stride = 2 if stage > 1 and position == 0 else 1
            x, back = net.block(x, f"layer{stage}.{position}", stride)
            tape.append(back)
    features, fc = x.mean((2, 3)), net.weights["fc.weight"]
    logits = rounded(features) @ rounded(fc) + net.weights["fc.bias"]

    p = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    g = (p - np.eye(p.shape[1])[labels]) / len(labels)
    net.gradients |= {"fc.weight": rounded(features).T @ rounded(g), "fc.bias": g.sum(0)}
    g = (rounded(g) @ rounded(fc).T)[..., None, None] * np.ones_like(x) / x[0, 0].size
    for back in reversed(tape):
        g = back(g)
    return logits, net.gradients


def _relu(x: np.ndarray) -> _Passes:
    return np.maximum(x, 0), lambda g: g * (x > 0)


class _Net:
    def __init__(self, weights: Arrays, rounded: _Rounding) -> None:
        self.weights, self._rounded = weights, rounded
        self.gradients: Arrays = {}

    def block(self, x: np.ndarray, name: str, stride: int) -> _Passes:
        y, first = self.convolve_and_normalise(x, f"{name}.conv1", f"{name}.bn1", stride)
        y, inner = _relu(y)
        y, second = self.convolve_and_normalise(y, f"{name}.conv2", f"{name}.bn2", 1)
        names = f"{name}.downsample.0", f"{name}.downsample.1"
        x, shortcut = self.convolve_and_normalise(x, *names, 2) if stride > 1 else (x, np.asarray)
        y, outer = _relu(y + x)
        return y, lambda g: first(inner(second(outer(g)))) + shortcut(outer(g))

    def convolve_and_normalise(self, x: np.ndarray, conv: str, norm: str, stride: int) -> _Passes:
        x, first = self._convolve(x, f"{conv}.weight", stride)
        x, second = self._normalise(x, norm)
        return x, lambda g: first(second(g))

    def _convolve(self, x: np.ndarray, key: str, stride: int) -> _Passes:
        weight = self._rounded(self.weights[key])
        size, side = weight.shape[-1], x.shape[-1]
        padded = np.pad(self._rounded(x), 2 * [(0, 0)] + 2 * [(size // 2, size // 2)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))
        windows = windows[:, :, ::stride, ::stride]

        def back(g: np.ndarray) -> np.ndarray:
            g, of_padded = self._rounded(g), np.zeros_like(padded)
            self.gradients[key] = np.einsum("nohw,nchwij->ocij", g, windows, optimize=True)
            for i, j in np.ndindex(size, size):
                tap = np.einsum("nohw,oc->nchw", g, weight[..., i, j], optimize=True)
                of_padded[..., i : i + side : stride, j : j + side : stride] += tap
            inside = slice(size // 2, size // 2 + side)
            return of_padded[..., inside, inside]

        return np.einsum("nchwij,ocij->nohw", windows, weight, optimize=True), back

    def _normalise(self, x: np.ndarray, name: str) -> _Passes:
        gain, bias = (self.weights[f"{name}.{key}"][:, None, None] for key in ("weight", "bias"))
        deviation = np.sqrt(x.var(_PER_CHANNEL, keepdims=True) + _EPSILON)
        z = (x - x.mean(_PER_CHANNEL, keepdims=True)) / deviation

        def back(g: np.ndarray) -> np.ndarray:
            self.gradients[f"{name}.weight"] = (g * z).sum(_PER_CHANNEL)
            self.gradients[f"{name}.bias"] = g.sum(_PER_CHANNEL)
            mean, slope = (a.mean(_PER_CHANNEL, keepdims=True) for a in (g, g * z))
            return gain / deviation * (g - mean - z * slope)

        return gain * z + bias, back
