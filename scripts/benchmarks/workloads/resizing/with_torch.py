from typing import Any

import torch
from torch.nn import functional as F

from scripts.benchmarks import inputs as common
from scripts.benchmarks import torch_setup
from scripts.benchmarks.workloads.resizing import inputs


def interpolate(
    batch: int, channels: int, sides: Any, size: Any, mode: str, layout: str, backward: bool
) -> Any:
    """NHWC is torch's channels-last format, and the permutations are views."""
    there, back = ((0, 3, 1, 2), (0, 2, 3, 1)) if layout == "NHWC" else ((0, 1, 2, 3),) * 2
    arrays = inputs.images(batch, channels, sides, size, layout, backward)
    x, cotangent = (None if a is None else torch.tensor(a).permute(there) for a in arrays)
    x.requires_grad_(backward)
    function = torch_setup.compiled(lambda x: F.interpolate(x, size, mode=mode))

    def run() -> list[torch.Tensor]:
        y = function(x)
        return [y, *(torch.autograd.grad(y, x, cotangent) if backward else ())]

    return run, {"check": common.samples(*(torch_setup.to_numpy(y.permute(back)) for y in run()))}
