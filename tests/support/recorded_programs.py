"""The programs that real Paddle exported for the tests, and small ones that are built in memory."""

import functools
import itertools
import tempfile
from pathlib import Path

import jax
import numpy as np

from paddlejax import inference
from paddlejax.inference._program import Block, Op, Program, Value
from tests.support import store

FORMATS = ("pir", "legacy")


@functools.cache
def recorded(kind):
    return store.load(f"paddle_inference_{kind}")


def load(name, kind="pir", **options):
    with tempfile.TemporaryDirectory() as folder:
        for file, content in recorded(kind)[name]["files"].items():
            content.tofile(Path(folder, file))
        return inference.load(folder, **options)


def inputs(name):
    return tuple(recorded("pir")[name]["inputs"].values())


def run_once(function, *arguments):
    """Compiled with no optimisation of the machine code, which would take most of the time."""
    options = {"xla_backend_optimization_level": 0}
    return jax.jit(function, compiler_options=options)(*arguments)


def assert_close(ours, theirs, share=1e-5, label=""):
    """Within a share of the largest finite value."""
    assert np.shape(ours) == theirs.shape, label
    assert ours.dtype == jax.dtypes.canonicalize_dtype(theirs.dtype), label
    if theirs.dtype.kind != "f":
        return np.testing.assert_array_equal(ours, theirs, err_msg=label)
    largest = np.abs(theirs, where=np.abs(theirs) < 1e30, out=np.zeros_like(theirs)).max(initial=0)
    return np.testing.assert_allclose(ours, theirs, rtol=0, atol=share * largest, err_msg=label)


class Sketch:
    """Collects ops: `sketch.relu(x)` adds one and returns its result. Numbers become constants."""

    _numbers = itertools.count()

    def __init__(self):
        self.ops = []

    def __getattr__(self, name):
        def add(*operands, results=1, regions=(), **attributes):
            made = tuple(Value(f"v{next(self._numbers)}") for _ in range(results))
            slots = tuple(map(self._slot, operands))
            self.ops.append(Op(name, slots, made, attributes, regions))
            return made[0] if results == 1 else made

        return add

    def _slot(self, operand):
        if isinstance(operand, list):
            return self.full_int_array(value=tuple(operand))
        if isinstance(operand, int | float):
            dtype = np.dtype(np.float32 if isinstance(operand, float) else np.int64)
            return self.full(shape=(), value=operand, dtype=dtype)
        return operand

    def loop(self, condition, carries, body):
        """`body(sketch, *carries)` returns the condition and the new carries."""
        inner, arguments = Sketch(), tuple(Value(f"v{next(self._numbers)}") for _ in carries)
        results = tuple(body(inner, *arguments))
        block = Block(arguments, tuple(inner.ops), results)
        return getattr(self, "while")(condition, *carries, results=len(carries), regions=(block,))

    def model(self, inputs, results, weights=None, **options):
        weights = weights or {}
        program = Program(tuple(inputs), tuple(weights), tuple(self.ops), tuple(results))
        return inference.Model(program, {v.name: array for v, array in weights.items()}, **options)
