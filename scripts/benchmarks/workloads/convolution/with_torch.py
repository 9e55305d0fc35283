from typing import Any

import torch
from torch.nn import functional as F

from scripts.benchmarks.inputs import normal, samples
from scripts.benchmarks.torch_setup import to_numpy


def gradients(batch: int, name: str, image: list[int], weight: list[int], options: Any) -> Any:
    function = getattr(F, f"conv_transpose{name[4:6]}" if name.endswith("transpose") else name)
    arrays = normal(batch, *image), normal(*weight, seed=1)
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]

    def run() -> list[torch.Tensor]:
        y = function(*tensors, **dict(options))
        return [y, *torch.autograd.grad(y, tensors, y)]

    return run, {"check": samples(*map(to_numpy, run()))}
