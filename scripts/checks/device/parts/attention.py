"""Attention and its gradients against dense matrices in float64, on the same rounded inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from scripts.benchmarks.kernel_calls import count_kernel_calls
from scripts.checks.device.parts import errors
from tests.support import attention_cases


class Case(NamedTuple):
    call: attention_cases.Case
    options: dict[str, Any]

    def trace(self) -> Any:
        return jax.jit(self.call.passes(**self.options)).trace(self.call.arrays, self.call.traced)


def case(sizes: Sequence[int], features: Sequence[str], dtype: str, options: Any) -> Case:
    return Case(attention_cases.case_of(sizes, features, dtype=dtype), options)


def check(sizes: Sequence[int], features: Sequence[str], dtype: str, options: Any) -> Any:
    """A gradient passes through two matmuls, so four rounded operands. It is allowed twice that."""
    call, _ = chosen = case(sizes, features, dtype, options)
    lowered = chosen.trace().lower()
    found = jax.device_get(lowered.compile()(call.arrays, call.traced))
    tolerance = 8 * (errors.TF32 if dtype == "float16" else errors.of_matmul(dtype))
    relative = attention_cases.errors(found, call.expected())
    return {
        "errors": {name: error / tolerance for name, error in relative.items()},
        "kernel_calls": count_kernel_calls(lowered),
    }
