"""The arrays that every library gets, and the summaries by which their outputs are compared."""

import numpy as np

CLASSES = 10
LEARNING_RATE, MOMENTUM = 0.001, 0.9


def normal(*shape):
    return np.random.RandomState(0).standard_normal(shape).astype(np.float32)


def batch(size, side):
    """NCHW images and their labels."""
    return normal(size, 3, side, side), np.arange(size) % CLASSES


def logits_and_labels(rows, classes):
    return normal(rows, classes), np.random.RandomState(1).randint(0, classes, rows)


def fingerprint(array):
    """A positive number that depends on every entry and on its place."""
    values = np.abs(np.asarray(array, np.float64)).ravel()
    return float(values @ np.random.RandomState(2).uniform(size=values.size))


def resnet_blocks(depth):
    """`(inputs, outputs, stride)` of each block of each stage of ResNet-18 or 20."""
    widths, count = ((16, 32, 64), 3) if depth == 20 else ((64, 128, 256, 512), 2)
    first = [(widths[0], widths[0], 1)] + [(width // 2, width, 2) for width in widths[1:]]
    return [[block] + [(block[1], block[1], 1)] * (count - 1) for block in first]
