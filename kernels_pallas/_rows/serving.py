"""Which arrays the row-wise kernels take, and which of them they take well."""

import math

import jax

from kernels_pallas._rows import shards
from kernels_pallas._runtime.dispatch import Implementation

_MIN_ROWS = 1024
_SHORTEST_CPU_ROW = 32  # A shorter one spends its time summing across lanes.
_DTYPES = {
    "cpu": ("float32", "bfloat16", "float16"),
    "mosaic_gpu": ("float32", "bfloat16", "float16"),
    "mosaic_tpu": ("float32", "bfloat16"),  # TPUs cannot load float16.
}


def refusal(back_end: Implementation, x: jax.Array | jax.ShapeDtypeStruct) -> str | None:
    if x.dtype.name not in _DTYPES[back_end]:
        return f"takes {', '.join(_DTYPES[back_end])}, not {x.dtype}"
    if jax.export.is_symbolic_dim(x.size):
        return f"needs a fixed shape, not {x.shape}"
    return None


def suits(
    back_end: Implementation,
    x: jax.Array,
    mask: jax.Array | None = None,
    shortest_cpu_row: int = _SHORTEST_CPU_ROW,
) -> bool:
    """Whether there are enough rows to fill a chip, each on one device and well aligned."""
    if shards.may_split_rows(x, mask):
        return False
    if back_end == "cpu":  # XLA would widen 16 bits in a pass of their own.
        return x.dtype == "float32" and x.shape[-1] >= shortest_cpu_row
    if math.prod(x.shape[:-1]) < _MIN_ROWS:
        return False
    if back_end == "mosaic_gpu":
        return x.shape[-1] * x.dtype.itemsize % 16 == 0  # Else its loads are narrow.
    return x.shape[-2] % 16 == x.shape[-1] % 128 == 0  # Else XLA may copy `x` to another layout.
