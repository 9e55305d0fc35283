"""The work of the kernel benchmark, its arrays, and how one contender is timed and checked."""

import math
import time
from typing import NamedTuple

import numpy as np

_ROUND_SECONDS = 0.2
_SAMPLES = 4096


class Case(NamedTuple):
    """`mask` is `"additive"`, `"padding"` or `"causal"`. A matmul's `shape` is `(m, k, n)`."""

    operation: str
    shape: tuple[int, ...]
    mask: str | None = None
    backward: bool = False

    @property
    def title(self):
        name = self.operation if self.mask is None else f"{self.mask} softmax"
        return f"{name}{' and gradient' * self.backward}, {' x '.join(map(str, self.shape))}"

    @property
    def values_moved(self):
        """If each pass reads its inputs and writes its outputs once. 0 for a matmul."""
        passes = {"copy": (2, 2), "softmax": (2, 5), "cross_entropy": (1, 3)}.get(self.operation)
        return passes[self.backward] * math.prod(self.shape) if passes else 0

    def arrays(self):
        """Those to differentiate, the others, and the result's cotangent."""
        *rows, length = self.shape
        if self.operation in ("fused_matmul_bias", "linear_cross_entropy"):
            learned = [_normal(*rows), _normal(rows[1], length) / np.float32(rows[1] ** 0.5)]
            rows = rows[:1]
        else:
            learned = [_normal(*self.shape)]
        if "cross_entropy" in self.operation:
            labels = np.random.default_rng(0).integers(length, size=rows)
            return learned, [labels], np.ones(rows, np.float32)
        if self.operation == "fused_matmul_bias":
            return learned, [_normal(length)], None
        cotangent = _normal(*self.shape, seed=1) if self.backward else None
        if self.mask == "additive":
            return learned, [_normal(rows[0], 1, rows[2], length, seed=2)], cotangent
        if self.mask == "padding":
            lengths = np.linspace(length // 2, length, rows[0]).reshape(-1, 1, 1, 1)
            return learned, [np.arange(length) < lengths], cotangent
        return learned, [], cotangent


def cases(on_cpu):
    """The first is the plain copy that the others are measured against."""
    batch = 8 if on_cpu else 64
    scores = (batch, 12, 512, 512)
    softmaxes = [(scores, "additive"), (scores, "padding"), (scores, "causal")]
    softmaxes += [((batch, 3, 1000, 1000), "padding"), ((batch // 4, 1, 4096, 4096), "causal")]
    long_rows = [(1, 1, 96 * batch, 32768), (1, 1, 64 * batch, 50257), (1, 1, 16 * batch, 262144)]
    softmaxes += [(shape, "padding") for shape in long_rows]
    return [
        Case("copy", scores),
        *(Case("softmax", *softmax) for softmax in softmaxes),
        *(Case("softmax", *softmaxes[i], backward=True) for i in (0, 2, 5)),
        *(Case("cross_entropy", (128 * batch, n), backward=True) for n in (32000, 50257)),
        Case("fused_matmul_bias", (256 * batch, 1024, 1024)),
        Case("linear_cross_entropy", (8192, 1024, 50257), backward=True),
    ]


def _normal(*shape, seed=0):
    """A long stretch of draws, repeated, which is much faster than drawing them all."""
    return np.resize(np.random.default_rng(seed).standard_normal(1_000_003, np.float32), shape)


class Contender:
    """Something to time: `wait(run())` gives a list of arrays, `pick(array, index)` floats."""

    def __init__(self, run, wait, pick, on_cpu):
        self._run, self._wait, self._pick = run, wait, pick
        self._calls = 1 if on_cpu else 10  # Queued, which hides the time to launch them.

    def first(self):
        """The seconds of the first call, and the same random entries of each result."""
        started = time.perf_counter()
        results = self._wait(self._run())
        seconds, random = time.perf_counter() - started, np.random.default_rng(0)
        index = [tuple(random.integers(n, size=_SAMPLES) for n in y.shape) for y in results]
        return seconds, list(map(self._pick, results, index))

    def round(self):
        seconds = []
        while sum(seconds) * self._calls < _ROUND_SECONDS:
            started = time.perf_counter()
            for _ in range(self._calls - 1):
                self._run()
            self._wait(self._run())
            seconds.append((time.perf_counter() - started) / self._calls)
        return seconds
