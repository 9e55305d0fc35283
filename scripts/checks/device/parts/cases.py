"""A program with its inputs and its judge, which can be lowered without making any array."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from scripts.benchmarks.kernel_calls import count_kernel_calls

Errors = dict[str, float]


@dataclasses.dataclass(frozen=True)
class Input:
    """`shape_values` of standard normal draws, then rounded to `dtype`."""

    shape: Sequence[int]
    dtype: str
    shape_values: Callable[[np.ndarray], np.ndarray] = np.asarray

    def draw(self, random: np.random.Generator) -> np.ndarray:
        values = self.shape_values(random.standard_normal(self.shape, np.float32))
        return values.astype(jnp.dtype(self.dtype))


class Case(NamedTuple):
    """`judge(results, *inputs)` gets the same inputs as `function`, with floats in float64."""

    function: Callable[..., Any]
    inputs: Sequence[Input]
    judge: Callable[..., Errors]

    def trace(self) -> Any:
        shapes = (jax.ShapeDtypeStruct(tuple(x.shape), jnp.dtype(x.dtype)) for x in self.inputs)
        return jax.jit(self.function).trace(*shapes)

    def run(self) -> dict[str, Any]:
        random = np.random.default_rng(0)
        arrays = [x.draw(random) for x in self.inputs]
        lowered = self.trace().lower()
        results = jax.device_get(lowered.compile()(*arrays))
        wide = [
            x.astype(np.float64) if jnp.issubdtype(x.dtype, jnp.floating) else x for x in arrays
        ]
        return {"errors": self.judge(results, *wide), "kernel_calls": count_kernel_calls(lowered)}


def softmax(scores: np.ndarray) -> np.ndarray:
    """In NumPy. A row of `-inf` gives zeros."""
    weights = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e300))
    return weights / np.maximum(total(weights), 1e-300)


def total(x: np.ndarray) -> np.ndarray:
    return x.sum(-1, keepdims=True)
