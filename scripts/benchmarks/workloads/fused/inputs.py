"""For each workload: the arrays to differentiate, the others, and the result's cotangent."""

import numpy as np

from scripts.benchmarks.inputs import normal


def softmax(batch, heads, queries, keys, mask, backward):
    shape = batch, heads, queries, keys
    lengths = np.linspace(keys // 2, keys, batch).reshape(-1, 1, 1, 1)
    masks = {
        "additive": lambda: [normal(batch, 1, queries, keys, seed=2)],
        "padding": lambda: [np.arange(keys) < lengths],
        "causal": list,
    }
    return [normal(*shape)], masks[mask](), normal(*shape, seed=1) if backward else None


def attention(batch, length, heads, width, kind, backward):
    """Packed rows hold eight documents, and a window is an eighth of the length."""
    shape = batch, length, heads, width
    query = normal(batch, 1 if kind == "one query" else length, heads, width)
    others = {
        "ragged": [np.linspace(length // 2, length - 1, batch).astype(np.int32)],
        "packed": [np.tile(np.arange(length, dtype=np.int32) * 8 // length, (batch, 1))],
    }
    learned = [query, normal(*shape, seed=1), normal(*shape, seed=2)]
    return learned, others.get(kind, []), normal(*query.shape, seed=3) if backward else None


def cross_entropy(rows, classes):
    return [normal(rows, classes)], [_labels(rows, classes)], np.ones(rows, np.float32)


def matmul_bias(rows, width, outputs):
    return [normal(rows, width), _weight(width, outputs)], [normal(outputs)], None


def sparse_matmul(rows, width, outputs):
    return [normal(rows, width)], [_two_in_four(_weight(width, outputs))], None


def linear_cross_entropy(rows, width, classes):
    learned = [normal(rows, width), _weight(width, classes)]
    return learned, [_labels(rows, classes)], np.ones(rows, np.float32)


def mean_linear_cross_entropy(*shape):
    return *linear_cross_entropy(*shape)[:2], np.ones((), np.float32)


def _weight(width, outputs):
    return normal(width, outputs, seed=1) / np.float32(width**0.5)


def _two_in_four(weight):
    """Each run keeps one of the six pairs, at random."""
    pairs = np.array([p for p in np.ndindex(2, 2, 2, 2) if sum(p) == 2], bool)
    chosen = np.random.RandomState(0).randint(6, size=(len(weight) // 4, weight.shape[1]))
    return weight * pairs[chosen].swapaxes(1, 2).reshape(weight.shape)


def _labels(rows, classes):
    return np.random.RandomState(1).randint(classes, size=rows)
