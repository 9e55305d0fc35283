"""How the Mosaic GPU kernels divide an array: whole rows among blocks, and a row into windows."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from kernels_pallas._rows import running

_WARPS, _WARP_THREADS = 4, 32
_WIDEST_LOAD_BYTES = 16
_HELD_VALUES = 64  # Of a row, in each thread's registers.
_WINDOW_VALUES = 8  # Of a window, in each thread: one load of bfloat16.


@dataclasses.dataclass(frozen=True)
class Windows:
    """A block's rows, cut into equal windows. If they do not divide a row, the last overlaps."""

    shape: tuple[int, ...]
    height: int  # A short row gets one warp, which keeps its loads wide. A long one gets all four.
    width: int
    vector: int

    @classmethod
    def of(cls, x: jax.Array) -> Self:
        rows, length = x.shape[-2:]
        height = _WARPS if rows % _WARPS == 0 and length <= _HELD_VALUES * _WARP_THREADS else 1
        threads = _WARPS // height * _WARP_THREADS
        values = _WINDOW_VALUES if length <= _HELD_VALUES * threads else 2 * _WINDOW_VALUES
        width = max(threads, min(values * threads, 2 ** (length.bit_length() - 1)))
        # Every row, and the last window, must start on a multiple of the load's size.
        vector = math.gcd(length, width // threads, _WIDEST_LOAD_BYTES // x.dtype.itemsize)
        return cls(x.shape, height, width, vector)

    @property
    def length(self) -> int:
        return self.shape[-1]

    @property
    def fit_in_registers(self) -> bool:
        return self.length * self.height <= _HELD_VALUES * _WARPS * _WARP_THREADS

    @property
    def starts(self) -> list[int]:
        last = max(0, self.length - self.width)
        return [min(start, last) for start in range(0, self.length, self.width)]

    def launch(
        self, kernel: Callable[..., None], out_type: Any, *operands: Any, interpret: bool
    ) -> Any:
        """Call `kernel(*operand_refs, result_refs)` in each block. Both may be pytrees."""
        arrays, structure = jax.tree.flatten(operands)
        results, result_structure = jax.tree.flatten(out_type)

        def flat_kernel(*refs: Any) -> None:
            result_refs = jax.tree.unflatten(result_structure, refs[len(arrays) :])
            kernel(*jax.tree.unflatten(structure, refs[: len(arrays)]), result_refs)

        padded_results = plgpu.kernel(
            flat_kernel,
            out_type=[result.update(shape=self._padded_shape(result)) for result in results],
            grid=(math.prod(self.shape[:-1]) // self.height,),
            grid_names=("block",),
            interpret=plgpu.InterpretGPUParams(detect_races=True) if interpret else None,
        )(*map(self._padded, arrays))
        pairs = zip(padded_results, results, strict=True)
        return jax.tree.unflatten(result_structure, [y[..., : like.shape[-1]] for y, like in pairs])

    def fold(self, add: Callable[[Any, Any], Any], carry: Any) -> Any:
        """`carry = add(start, carry)` for each window. Only the last `start` may be an `int`."""
        if whole := self.length // self.width:
            index = jnp.int32(0), jnp.int32(whole)
            carry = lax.fori_loop(*index, lambda i, carry: add(i * self.width, carry), carry)
        return add(self.starts[-1], carry) if self.length % self.width else carry

    def for_each(self, write: Callable[[Any], None]) -> None:
        self.fold(lambda start, _: write(start), None)  # An overlap gets the same values again.

    def once(self, start: Any, values: jax.Array, neutral: float) -> jax.Array:
        """The values, with `neutral` for padding and for those that an earlier window held."""
        if not (self.length % self.width and isinstance(start, int) and start == self.starts[-1]):
            return values
        if self.length < self.width:
            return jnp.where(self.columns(start) < self.length, values, neutral)
        seen = self.length - self.length % self.width
        return jnp.where(self.columns(start) >= seen, values, neutral)

    def load(self, ref: Any, start: Any = 0, needed: jax.Array | None = None) -> jax.Array:
        """A window of an operand, broadcast, with floats in float32. Zeros unless `needed`."""

        def read() -> jax.Array:
            index = self._index(ref, start)
            ranges = [isinstance(i, pl.Slice) for i in index[-len(self._shape) :]]
            kept = tuple(axis for axis, is_range in enumerate(ranges) if is_range)
            if not kept:
                return self._spread(ref[index], kept)
            layout = self._layout if all(ranges) else self._layout.reduce(ranges.index(False))
            return self._spread(plgpu.load(ref.at[index], layout=layout, optimized=False), kept)

        x = read() if needed is None else lax.cond(needed, read, lambda: self.full(0, ref.dtype))
        return x.astype(jnp.float32) if jnp.issubdtype(x.dtype, jnp.floating) else x

    def load_last_row(self, ref: Any) -> jax.Array:
        """The scalar that a per-row operand holds for the last row of the block."""
        index = self._index(ref, 0)
        return ref[tuple(i.start + i.size - 1 if isinstance(i, pl.Slice) else i for i in index)]

    def store(self, ref: Any, start: Any, values: jax.Array) -> None:
        """Write a window, or a value for each row."""
        if self.length == 1 and values.shape == self._shape:  # The rest of it is padding.
            values = self.once(start, values, 0.0).sum(-1)
        index, values = self._index(ref, start), values.astype(ref.dtype)
        if values.ndim and hasattr(plgpu, "store"):  # Since jax 0.12, which needs it for warps.
            plgpu.store(ref.at[index], values, optimized=False)
        else:
            ref[index] = values

    def columns(self, start: Any) -> jax.Array:
        axis = len(self._shape) - 1
        return start + plgpu.broadcasted_iota(jnp.int32, self._shape, axis, layout=self._layout)

    def full(self, value: float, dtype: Any = jnp.float32) -> jax.Array:
        return self._spread(jnp.asarray(value, dtype), ())

    def across(self, per_row: jax.Array) -> jax.Array:
        """Repeat a value for each row over a window."""
        return self._spread(per_row, tuple(range(per_row.ndim)))

    def empty_lanes(self) -> tuple[jax.Array, jax.Array]:
        return self.full(running.LOWEST), self.full(0)

    def join_lanes(self, maximum: jax.Array, sum_exp: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each row's maximum and sum of exponentials, after `running.add_to_lanes`."""
        highest = maximum.max(-1)
        return highest, (sum_exp * jnp.exp(maximum - self.across(highest))).sum(-1)

    @property
    def _shape(self) -> tuple[int, ...]:
        return (self.width,) if self.height == 1 else (self.height, self.width)

    @property
    def _layout(self) -> Any:
        if self.height == 1:
            return plgpu.Layout.WG_STRIDED(self._shape, vec_size=self.vector)
        tiling = plgpu.Tiling(((_WARPS, _WARP_THREADS * self.vector), (self.vector,)))
        return plgpu.Layout.TILED(tiling, warp_dims=(-3,), lane_dims=(-2,), vector_dim=-1)

    def _spread(self, values: jax.Array, axes: tuple[int, ...]) -> jax.Array:
        return plgpu.layout_cast(lax.broadcast_in_dim(values, self._shape, axes), self._layout)

    def _index(self, ref: Any, start: Any) -> tuple[Any, ...]:
        """Where this block's window lies in an operand, which is 0 along axes that broadcast."""
        rest = lax.axis_index("block") * self.height
        index: list[Any] = [pl.ds(start, self.width)]
        for size in reversed(self.shape[1:-1]):
            index.insert(0, lax.rem(rest, jnp.int32(size)))
            rest = lax.div(rest, jnp.int32(size))
        index.insert(0, rest)
        if self.height > 1:
            index[-2] = pl.ds(index[-2], self.height)
        return tuple(i if size > 1 else 0 for i, size in zip(index, ref.shape, strict=True))

    def _padded_shape(self, array: Any) -> tuple[int, ...]:
        has_columns = array.shape[-1] > 1
        return (*array.shape[:-1], max(self.length, self.width) if has_columns else 1)

    def _padded(self, array: jax.Array) -> jax.Array:
        missing = self._padded_shape(array)[-1] - array.shape[-1]
        return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)]) if missing else array
