"""The arrays that every library gets, and the summaries by which their outputs are compared."""

from typing import NamedTuple

import numpy as np

CLASSES = 10
LEARNING_RATE, MOMENTUM = 0.001, 0.9
_SAMPLES = 4096


class Settings(NamedTuple):
    """How a workload runs. All but `precision` are for the fused operations alone."""

    precision: str = "float32"  # Of a matmul's operands on an accelerator; or "tf32", "bfloat16".
    dtype: str = "float32"
    implementation: str | None = None
    interpret: bool = False


settings = Settings()  # Those of the present workload. The worker sets them.


def normal(*shape, seed=0):
    """A long stretch of draws, repeated, which is much faster than drawing them all."""
    return np.resize(np.random.RandomState(seed).standard_normal(1_000_003).astype("f"), shape)


def batch(size, side):
    """NCHW images and their labels."""
    return normal(size, 3, side, side), np.arange(size) % CLASSES


def samples(*arrays):
    """The same random entries of each array, whatever library made it: `[arrays, samples]`."""
    random = np.random.RandomState(0)
    picks = [
        np.ravel(a)[random.randint(np.size(a), size=_SAMPLES)] for a in map(np.asarray, arrays)
    ]
    return np.stack(picks, dtype=np.float64)


def fingerprint(array):
    """A positive number that depends on every entry and on its place."""
    values = np.abs(np.asarray(array, np.float64)).ravel()
    return float(values @ np.random.RandomState(2).uniform(size=values.size))
