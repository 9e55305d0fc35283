"""The summed loss and its gradients in the kernel of `cpu.cc`."""

from typing import Any

from kernels_pallas._dtypes import widened
from kernels_pallas._runtime.dispatch import BackEnd
from kernels_pallas._runtime.native import library


def losses_and_gradients(*operands: Any, back_end: BackEnd, rows: int) -> Any:
    x, projection, targets, shares, smoothing = widened(operands)
    shapes = [None if array is None else array.shape for array in (targets, x, *projection)]
    inputs = x, *projection, targets, shares, smoothing
    losses, d_x, *others = library.call("linear_cross_entropy", shapes, *inputs, options=[rows])
    return losses, (d_x, type(projection)(*others))
