import functools
from typing import Any

import jax

from paddlejax.nn import functional as F
from scripts.benchmarks.inputs import normal, samples


def gradient(batch: int, name: str, shape: list[int], layout: str, sizes: list[int]) -> Any:
    """The output, and the gradient of half its sum of squares."""

    @jax.jit
    def compiled(x: jax.Array) -> list[jax.Array]:
        y, pull_back = jax.vjp(lambda x: getattr(F, name)(x, *sizes, data_format=layout), x)
        return [y, *pull_back(y)]

    run = functools.partial(compiled, jax.device_put(normal(batch, *shape)))
    return run, {"check": samples(*run())}
