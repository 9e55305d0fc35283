"""The public function: checks, and the choice of back end."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._rows import serving
from kernels_pallas._runtime import dispatch, interpreter, sharding
from kernels_pallas._runtime.dispatch import BackEnd, Implementation
from kernels_pallas._runtime.fused import one_at_a_time
from kernels_pallas._runtime.primitive import Kernel
from kernels_pallas._sparse_matmul import packing, xla
from kernels_pallas._sparse_matmul.packing import Packed24

# Beyond so many rows, a decoding kernel's arithmetic outweighs the bytes that it saves.
_MOST_ROWS = {"cpu": math.inf, "mosaic_gpu": 4, "mosaic_tpu": 128}


def sparse_matmul(
    x: ArrayLike,
    packed: Packed24,
    *,
    implementation: Implementation | None = None,
    interpret: bool = False,
) -> jax.Array:
    """`x @ unpack_2_4(packed)`, from half the weights and with half the multiplications.

    Sums are in at least float32. Derivatives, in `x` and in the values, are those of the dense
    product. An `x` that is not finite may spoil fewer outputs, since the zeros are skipped.

    Args:
        x: `[..., inputs]`.
        packed: From `pack_2_4`.
        implementation: `"xla"`, `"cpu"`, `"mosaic_gpu"` or `"mosaic_tpu"`. None picks by device
            and shape. The last two are for the few rows of decoding.
        interpret: Run a kernel in its back end's interpreter, on the CPU, with race checks.

    Returns:
        `[..., outputs]`, in the common dtype of the two.

    >>> from kernels_pallas import pack_2_4
    >>> packed = pack_2_4(jnp.array([[0.0], [5.0], [0.0], [7.0]]))
    >>> sparse_matmul(jnp.array([9.0, 1.0, 9.0, 2.0]), packed).tolist()
    [19.0]
    """
    packing.check(packed)
    x, values, positions = map(jnp.asarray, (x, packed.values, packed.positions))
    if x.shape[-1:] != packed.shape[:1]:
        raise ValueError(f"x must be [..., {packed.inputs}] for this matrix, got {x.shape}.")
    x, rows = x.astype(jnp.result_type(x, values)), math.prod(x.shape[:-1])
    is_local = all(map(sharding.is_local, (x, values)))

    def refusal(name: Implementation) -> str | None:
        whole = None if is_local else "needs arrays that lie whole on a device, as in shard_map"
        return serving.refusal(name, x) or serving.refusal(name, values) or whole

    back_end = dispatch.choose(
        implementation, interpret, refusal=refusal, pays=lambda name: rows <= _MOST_ROWS[name]
    )
    if back_end is None or 0 in (rows, *packed.shape):
        return xla.product(x, values, positions)
    return _fused(x, values, positions, back_end=back_end._replace(alone=True))


@functools.partial(jax.jit, static_argnames="back_end")
def _fused(x: jax.Array, values: jax.Array, positions: jax.Array, *, back_end: BackEnd) -> Any:
    return _kernel(x, values, positions, back_end=back_end)


def _tuned(x: jax.Array, values: jax.Array, positions: jax.Array, *, back_end: BackEnd) -> Any:
    """A back end gets a matrix of rows with whole eights of inputs, and gives float32."""
    kernel = functools.partial(back_end.kernels(__package__).product, interpret=back_end.interpret)
    rows = jnp.pad(x.reshape(-1, x.shape[-1]), [(0, 0), (0, 8 * len(positions) - x.shape[-1])])
    operands = rows, values, positions
    y = interpreter.call(kernel, *operands) if back_end.interpret else kernel(*operands)
    return sharding.varying_like(x, y.astype(x.dtype).reshape(*x.shape[:-1], y.shape[1]))


def _batch(call: Callable[..., Any], size: int, batched: Any, *operands: Any) -> Any:
    return one_at_a_time(call, size, batched, *operands) if any(batched[1:]) else call(*operands)


_kernel = Kernel("sparse_matmul", xla.product, tuned=_tuned, batch=_batch)
