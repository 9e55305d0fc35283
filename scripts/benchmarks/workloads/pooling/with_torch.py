from typing import Any

import torch
from torch.nn import functional as F

from scripts.benchmarks.inputs import normal, samples
from scripts.benchmarks.torch_setup import to_numpy


def gradient(batch: int, name: str, shape: list[int], layout: str, sizes: list[int]) -> Any:
    """Channels last is torch's memory format of that name, and the moves are views."""
    channels = layout.index("C")
    x = torch.tensor(normal(batch, *shape)).movedim(channels, 1).requires_grad_()
    options = {"count_include_pad": False} if name.startswith("avg") else {}

    def run() -> list[torch.Tensor]:
        y = getattr(F, name)(x, *sizes, **options)
        return [y, *torch.autograd.grad(y, x, y)]

    return run, {"check": samples(*(to_numpy(y.movedim(1, channels)) for y in run()))}
