import functools
from typing import Any

import jax

from paddlejax.nn import functional as F
from scripts.benchmarks.inputs import normal, samples


def gradients(batch: int, name: str, image: list[int], weight: list[int], options: Any) -> Any:
    """The output, and the gradients of half its sum of squares."""

    @jax.jit
    def compiled(*arrays: jax.Array) -> list[jax.Array]:
        y, pull_back = jax.vjp(functools.partial(getattr(F, name), **dict(options)), *arrays)
        return [y, *pull_back(y)]

    run = functools.partial(
        compiled, *jax.device_put((normal(batch, *image), normal(*weight, seed=1)))
    )
    return run, {"check": samples(*run())}
