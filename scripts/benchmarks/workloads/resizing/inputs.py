"""The images to resize, and the result's cotangent if the gradient is timed too."""

import numpy as np

from scripts.benchmarks.inputs import normal


def images(
    batch: int, channels: int, sides: list[int], size: list[int], layout: str, backward: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    def shape(sides: list[int]) -> tuple[int, ...]:
        return (batch, channels, *sides) if layout == "NCHW" else (batch, *sides, channels)

    return normal(*shape(sides)), normal(*shape(size), seed=1) if backward else None
