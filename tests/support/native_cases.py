"""Seeded random calls of each operation of the CPU back end, at odd sizes and some empty ones."""

import jax
import jax.numpy as jnp
import numpy as np

import kernels_pallas as K
from kernels_pallas import _internal as kernels
from kernels_pallas._internal import Windows
from tests.support import attention_cases

SMOOTH = (None, "silu")


class Draws:
    def __init__(self, seed):
        self.seed, self.random = seed, np.random.default_rng(seed)

    def pick(self, *values):
        return values[self.random.integers(len(values))]

    def size(self, most):
        return int(self.random.integers(1, most + 1))

    def batch(self, most):
        return 0 if self.seed % 16 == 15 else self.size(most)

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def maybe(self, *shape):
        return self.pick(None, self.normal(*shape))

    def windows(self, side, kernel):
        rank = self.pick(1, 2, 2, 2)
        axes = [(self.size(kernel), self.pick(1, 1, 2, 3), self.pick(1, 1, 2)) for _ in range(rank)]
        padding = tuple((self.size(k) - 1, self.size(k) - 1) for k, _, _ in axes)
        image = tuple((k - 1) * d + self.size(side) for k, _, d in axes)
        return Windows(image, *zip(*axes, strict=True), padding)

    def norm(self, channels):
        moments = self.pick(None, (self.normal(channels), np.exp(self.normal(channels))))
        weight, bias, scale, offset = (
            self.normal(self.pick(1, channels, channels)) for _ in "wbso"
        )
        return kernels.Norm(
            moments, weight, bias, np.float32(0.01), self.pick(None, (scale, offset))
        )


def _convolution(draws, windows, batch, inputs, outputs, groups, activations):
    x = draws.normal(batch, *windows.image, inputs * groups)
    weight = draws.normal(outputs * groups, inputs, *windows.kernel)
    norm = draws.norm(len(weight)) if batch and draws.pick(True, False) else None
    residual = norm and draws.maybe(batch, *windows.output, len(weight))
    # Before the batch's own mean is taken off, a bias has no gradient but rounding errors.
    bias = None if norm and not norm.moments else draws.maybe(len(weight))
    activation = draws.pick(*activations)

    def apply(x, weight, bias, norm, residual):
        layer = kernels.Convolution(x, weight, bias, windows, groups)
        if not norm:
            return layer.output()
        # The gradient in epsilon is a sum that cancels, so only `batch_norm` compares it.
        return layer.normalized(norm._replace(epsilon=np.float32(0.01)), residual, activation)

    return apply, (x, weight / np.float32(np.sqrt(weight[0].size)), bias, norm, residual)


def dense(draws):
    sizes = draws.batch(4), draws.size(draws.pick(5, 70)), draws.size(draws.pick(20, 140))
    return _convolution(draws, draws.windows(draws.pick(6, 24), 4), *sizes, 1, SMOOTH)


def grouped(draws):
    sizes = draws.batch(4), draws.size(9), draws.size(20), 1 + draws.size(5)
    return _convolution(draws, draws.windows(20, 3), *sizes, SMOOTH)


def wide(draws):
    """At a multiple of 128 channels, pixels are copied apart."""
    shape = draws.pick((128, draws.size(20), 1), (draws.size(20), 128, 1), (1, 1, 128))
    return _convolution(draws, draws.windows(9, 3), draws.batch(3), *shape, SMOOTH)


def depthwise(draws):
    return _convolution(
        draws, draws.windows(20, 5), draws.batch(4), 1, 1, 1 + draws.size(70), SMOOTH
    )


def mobile(draws):
    """Depthwise, with rows of three or five adjacent taps; or over one long sequence."""
    kernel, stride = draws.pick(3, 5), (draws.pick(1, 2), draws.pick(1, 2))
    image, padding = (draws.size(12), draws.size(30)), ((kernel // 2,) * 2,) * 2
    windows = Windows(image, (kernel, kernel), stride, (1, 1), padding)
    if draws.seed % 4 == 3:
        windows = Windows((900,), *(field[:1] for field in windows[1:]))
    return _convolution(draws, windows, 1, 1, 1, 60 + draws.size(30), SMOOTH)


def three_by_three(draws):
    """Large enough for Winograd's method, with either size of tile."""
    side, width = draws.pick((4, 150), (12, 90), (30, 40))
    image = 2 + draws.size(side), 2 + draws.size(side)
    padding = draws.pick(((1, 1), (1, 1)), ((0, 2), (3, 0)))
    windows = Windows.square(image, 3)._replace(padding=padding)
    sizes = 6 + draws.size(12), 16 + draws.size(width), 16 + draws.size(width)
    return _convolution(draws, windows, *sizes, 1, SMOOTH)


def batch_norm(draws):
    shape = 2 + draws.size(draws.pick(9, 900)), draws.size(90)
    activation = list(kernels.ACTIVATIONS)[draws.seed % len(kernels.ACTIVATIONS)]
    operands = 3 * draws.normal(*shape) + 5, draws.norm(shape[-1]), draws.maybe(*shape)
    return lambda *operands: kernels.batch_norm(*operands, activation), operands


def layer_norm(draws):
    length = 31 + draws.size(draws.pick(20, 2000))
    affine = draws.normal(length), draws.normal(length), np.float32(0.01)
    return kernels.layer_norm, (draws.normal(draws.batch(70), length) + 100, *affine)


def max_pool(draws):
    windows = draws.windows(24, 4)
    windows = windows._replace(dilation=(1,) * windows.rank)
    x = draws.normal(draws.batch(9), *windows.image, draws.size(70)).round(draws.pick(0, 5))
    return lambda x: kernels.max_pool(x, windows), (x,)


def average_pool(draws):
    windows = draws.windows(24, draws.pick(4, 14))
    divisors = tuple(tuple(draws.size(5) for _ in range(count)) for count in windows.output)
    x = draws.normal(draws.batch(9), *windows.image, draws.size(70))
    return lambda x: kernels.average_pool(x, windows, divisors), (x,)


def resize(draws):
    """Bands of random weights, some of them zero, along one to three sides."""

    def taps(most):
        size, new_size, count = draws.size(most), draws.size(most), draws.pick(1, 2, 2, 5)
        pixels = np.arange(new_size)[:, None] * size // new_size + np.arange(count) - 1
        weights = draws.normal(new_size, count).round(draws.pick(0, 3))
        weights[0] = 1
        return kernels.Taps.of(size, pixels.clip(0, size - 1), weights)

    axes = tuple(map(taps, [[300], [70, 70], [90, 6], [9, 12, 20]][draws.seed % 4]))
    sides, channels = [axis.size for axis in axes], draws.size(draws.pick(7, 80))
    first = draws.pick(1, 2)
    x = draws.normal(draws.batch(3), *([*sides, channels] if first == 1 else [channels, *sides]))
    return lambda x: kernels.resize(x, first, axes), (x,)


def recurrence(draws):
    cell, reverse = draws.pick(kernels.LSTM_CELL, kernels.GRU_CELL), draws.pick(False, True)
    steps, batch, features, width = draws.size(9), draws.batch(20), draws.size(30), draws.size(70)
    gates = cell.gates * width
    matrices = draws.normal(gates, features) / 4, draws.normal(gates, width) / 8
    weights = kernels.Weights(*matrices, draws.maybe(gates), draws.maybe(gates))
    state = tuple(draws.normal(batch, width) for _ in range(cell.states))
    real = draws.pick(None, jnp.asarray(draws.normal(steps, batch, 1) > -0.5))
    operands = draws.normal(steps, batch, features), weights, state
    return lambda *operands: kernels.recur(cell, reverse, *operands, real), operands


def softmax(draws):
    x = 4 * draws.normal(draws.batch(3), draws.size(4), draws.size(60), 31 + draws.size(900))
    if draws.seed % 3 == 0:
        return lambda x: K.causal_softmax(x, scale=0.7), (x[..., : 31 + draws.size(40)],)
    mask = draws.normal(*(draws.pick(size, size, 1) for size in x.shape))
    mask = mask > 0 if draws.seed % 3 == 1 else np.where(mask > -1, mask, -np.inf)
    return lambda x: K.masked_softmax(x, mask, scale=0.7), (x,)


def attention(draws):
    queries = draws.size((2, 40, 90, 600)[draws.seed % 4])
    options = {"widths": (1, 7, 16, 40), "most": 1 if queries > 90 else 3}
    case = attention_cases.random_case(draws.seed, queries, 1 + draws.size(400), **options)
    others = case.traced | case.fixed | {"mask": case.traced.get("mask", case.arrays.get("mask"))}
    operands = [case.arrays[name][: draws.batch(1) * 3] for name in ("query", "key", "value")]
    return lambda *x: K.attention(*x, **(others if len(x[0]) else {})), operands


def two_in_four(weight):
    runs = np.pad(weight, [(0, -len(weight) % 4), (0, 0)]).reshape(-1, 4, weight.shape[1])
    is_kept = np.abs(runs) > np.sort(np.abs(runs), 1)[:, 1:2]
    return (
        np.where(is_kept, runs, 0).astype(weight.dtype).reshape(-1, weight.shape[1])[: len(weight)]
    )


def sparse_matmul(draws):
    rows, inputs = draws.batch((3, 12, 70, 400)[draws.seed % 4]), draws.size(300)
    weight = two_in_four(draws.normal(inputs, draws.size(draws.pick(20, 700))))
    weight = weight.astype(jnp.bfloat16) if draws.seed % 3 == 1 else weight
    return lambda x: K.sparse_matmul(x, K.pack_2_4(weight)), (draws.normal(rows, inputs),)


def _labels(draws, rows, classes):
    return np.where(draws.normal(rows) > 1, -100, draws.random.integers(classes, size=rows))


def cross_entropy(draws):
    rows, classes = draws.batch(40), 15 + draws.size((3000, 16)[draws.seed % 2])
    options = {"labels": _labels(draws, rows, classes), "label_smoothing": draws.pick(0.0, 0.1)}
    return lambda x: K.softmax_cross_entropy(x, **options), (4 * draws.normal(rows, classes),)


def linear_cross_entropy(draws):
    rows, features = draws.batch(130), draws.size(40)
    classes = draws.size(700) if draws.seed % 8 else 90_001  # That takes several blocks of rows.
    rows += 100 * (classes > 700)
    options = {"label_smoothing": draws.pick(0.0, 0.1), "reduction": draws.pick("mean", "sum")}
    labels = _labels(draws, rows, classes)
    operands = (
        draws.normal(rows, features),
        draws.normal(features, classes) / 4,
        draws.maybe(classes),
    )
    return lambda x, w, bias: K.linear_cross_entropy(x, w, labels, bias=bias, **options), operands


OPERATIONS = {
    make.__name__: make
    for make in (
        *(dense, grouped, wide, depthwise, mobile, three_by_three, batch_norm, layer_norm),
        *(max_pool, average_pool, resize, recurrence, softmax, attention, sparse_matmul),
        *(cross_entropy, linear_cross_entropy),
    )
}


def case(name, seed):
    """A function that gives the results, alone and with the gradients, and its operands."""
    apply, operands = OPERATIONS[name](Draws(seed))

    def with_gradients(*operands):
        results, pull_back = jax.vjp(apply, *operands)
        draws = Draws(seed + 1000)
        cotangents = jax.tree.map(lambda x: jnp.asarray(draws.normal(*x.shape), x.dtype), results)
        return apply(*operands), results, pull_back(cotangents)

    return with_gradients, operands
