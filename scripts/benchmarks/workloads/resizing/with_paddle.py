from typing import Any

import paddle

from scripts.benchmarks import inputs as common
from scripts.benchmarks.workloads.resizing import inputs


def interpolate(
    batch: int, channels: int, sides: Any, size: Any, mode: str, layout: str, backward: bool
) -> Any:
    array, cotangent = inputs.images(batch, channels, sides, size, layout, backward)
    x = paddle.to_tensor(array, stop_gradient=not backward)
    cotangents = [paddle.to_tensor(cotangent)] if backward else None

    def run() -> list[paddle.Tensor]:
        y = paddle.nn.functional.interpolate(x, size, mode=mode, data_format=layout)
        return [y, *(paddle.grad(y, x, cotangents) if cotangents else ())]

    return run, {"check": common.samples(*(result.numpy() for result in run()))}
