"""Running and batching a row-wise kernel.

All its operands and results have the rank of the first, at least 2, and broadcast against it.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax

from kernels_pallas._rows import shards
from kernels_pallas._runtime import interpreter, sharding


def call(kernel: Callable[..., Any], x: jax.Array, *others: Any, interpret: bool) -> Any:
    """`kernel(x, *others, interpret=)` on each device's rows."""
    kernel = functools.partial(kernel, interpret=interpret)

    def on_shard(*operands: Any) -> Any:
        operands = sharding.varying_like(operands, operands)
        results = interpreter.call(kernel, *operands) if interpret else kernel(*operands)
        return sharding.varying_like(operands, results)  # A GPU kernel's results forget it.

    return shards.map_over(on_shard, x, *others)


def as_more_rows(
    kernel: Callable[..., Any], size: int, batched: Any, *operands: Any, linear: bool = False
) -> Any:
    """A `Kernel`'s rule for `vmap`. An operand that the batch shares is not copied, but for two.

    The first gives the results their shape. A `linear` pass's last gives its cotangent's.
    """
    leading = list(jax.tree.map(lambda x, has: x if has else x[None], operands, batched))
    for i in (0, -1) if linear else (0,):
        if not batched[i]:
            leading[i] = jax.lax.broadcast(operands[i], (size,))
    return kernel(*leading)
