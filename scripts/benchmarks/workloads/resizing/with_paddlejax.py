import functools
from typing import Any

from paddlejax.nn import functional as F
from scripts.benchmarks.workloads.fused.with_jax import timed
from scripts.benchmarks.workloads.resizing import inputs


def interpolate(
    batch: int, channels: int, sides: Any, size: Any, mode: str, layout: str, backward: bool
) -> Any:
    x, cotangent = inputs.images(batch, channels, sides, size, layout, backward)
    function = functools.partial(F.interpolate, size=size, mode=mode, data_format=layout)
    return timed(function, ([x], [], cotangent))
