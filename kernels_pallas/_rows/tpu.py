"""How the Mosaic TPU kernels divide an array into blocks, and their two kinds of pass."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from kernels_pallas._runtime.sharding import output_like

_LANES = 128
_TILE_BYTES = 32  # A tile is 8 rows of float32, or 16 of bfloat16.
# 1 MiB of float32, which leaves room for double buffering and temporaries in a v5e's 16 MiB.
_BLOCK_VALUES = 2**18
_LONGEST_WHOLE_ROW = 16384
_STRIPS, _NARROWEST_STRIP = 8, 256


@dataclasses.dataclass(frozen=True)
class Blocks:
    """A grid of blocks over an array, with an axis for each of its own.

    With `last_column`, the last visible column of each row, which must rise by one from row to row,
    no block is read that lies wholly beyond it.
    """

    shape: tuple[int, ...]
    block: tuple[int, ...]
    last_column: jax.Array | None
    column_major: bool

    @classmethod
    def of(cls, x: jax.Array, last_column: jax.Array | None = None) -> Self:
        *leading, rows, length = x.shape
        tile = _TILE_BYTES // x.dtype.itemsize
        # Long rows go up to 128 at a time, in parts that are the wider the fewer the rows are.
        part = _BLOCK_VALUES // min(pl.next_power_of_2(rows), _LANES)
        width = length if length <= _LONGEST_WHOLE_ROW else min(part, _LONGEST_WHOLE_ROW)
        room = _BLOCK_VALUES // _round_up(width, _LANES) // tile * tile
        height = min(rows, room, room if last_column is None else _strip_width(length))
        block, room = [height, width], room // _round_up(height, tile)
        for size in reversed(leading):
            block.insert(0, min(size, room))
            room //= block[0]
        # XLA stores such an array with its last two axes swapped, and would copy it for us.
        column_major = length % _LANES != 0 and rows % _LANES == height % _LANES == 0
        return cls(x.shape, tuple(block), last_column, column_major and last_column is None)

    @property
    def hold_whole_rows(self) -> bool:
        return self.block[-1] == self.shape[-1]

    def positions(self, axis: int) -> jax.Array:
        """The index along an axis of each entry of the current block."""
        axis %= len(self.block)
        offsets = lax.broadcasted_iota(jnp.int32, self.block, axis)
        return pl.program_id(axis) * self.block[axis] + offsets

    def map(self, fn: Callable[..., jax.Array], *operands: Any, interpret: bool) -> jax.Array:
        """An array like the first operand, whose blocks are `fn(visible, *operand_blocks)`.

        Floats come in float32. A block holds arbitrary values where `visible` is False, and
        `visible` is None if there are no such places.
        """

        def write(arguments: Sequence[Any], result_ref: Any) -> None:
            result_ref[...] = self._stored(fn(*arguments)).astype(result_ref.dtype)

        return self._launch(write, [operands[0]], operands, interpret)[0]

    def fold(
        self, fn: Callable[..., Any], initial: Sequence[float], *operands: Any, interpret: bool
    ) -> Sequence[jax.Array]:
        """Float32 values for each row: `sums = fn(sums, visible, *operand_blocks)` along it."""

        def add(arguments: Sequence[Any], *sum_refs: Any) -> None:
            @pl.when(pl.program_id(len(self.shape) - 1) == 0)
            def start_rows() -> None:
                for ref, value in zip(sum_refs, initial, strict=True):
                    ref[...] = jnp.full(ref.shape, value, jnp.float32)

            sums = fn([self._read([ref]) for ref in sum_refs], *arguments)
            for ref, value in zip(sum_refs, sums, strict=True):
                ref[...] = self._stored(value)

        per_row = jax.ShapeDtypeStruct((*self.shape[:-1], 1), jnp.float32)
        return self._launch(add, [per_row] * len(initial), operands, interpret)

    def _launch(
        self, body: Callable[..., None], results: list[Any], operands: Any, interpret: bool
    ) -> Sequence[jax.Array]:
        arrays, structure = jax.tree.flatten(operands)
        specs = [self._reading_specs(array) for array in arrays]
        diagonal = [] if self.last_column is None else [self.last_column.ravel()[:1]]

        def kernel(diagonal_refs: list[Any], operand_refs: list[Any], *result_refs: Any) -> None:
            blocks = jax.tree.unflatten(structure, map(self._read, operand_refs))
            body([self._visible(*diagonal_refs), *blocks], *result_refs)

        # Two cores, because one cannot race.
        interpreter = pltpu.InterpretParams(detect_races=True, num_cores_or_threads=2)
        semantics: Any = ["parallel"] * (len(self.shape) - 1) + ["arbitrary"]
        stored = pl.pallas_call(
            kernel,
            out_shape=[output_like(arrays[0], self._order(y.shape), y.dtype) for y in results],
            grid_spec=pltpu.PrefetchScalarGridSpec(
                num_scalar_prefetch=1,
                grid=tuple(map(pl.cdiv, self.shape, self.block)),
                in_specs=[specs],
                out_specs=[self._spec(result.shape) for result in results],
            ),
            compiler_params=pltpu.CompilerParams(dimension_semantics=semantics),
            interpret=interpreter if interpret else False,
        )(
            diagonal,
            [[self._stored(x)] * len(strips) for x, strips in zip(arrays, specs, strict=True)],
        )
        return [self._stored(y) for y in stored]

    def _order(self, axes: Sequence[Any]) -> tuple[Any, ...]:
        return (*axes[:-2], axes[-1], axes[-2]) if self.column_major else tuple(axes)

    def _stored(self, array: jax.Array) -> jax.Array:
        """To or from the order of axes in memory."""
        return array.mT if self.column_major else array

    def _spec(self, shape: tuple[int, ...]) -> pl.BlockSpec:
        def index(*grid: Any) -> tuple[Any, ...]:
            return self._order([i if n > 1 else 0 for i, n in zip(grid[:-1], shape, strict=True)])

        return pl.BlockSpec(self._order(list(map(min, self.block, shape))), index)

    def _reading_specs(self, array: jax.Array) -> list[pl.BlockSpec]:
        """A block is not fetched if its index is that of the step before, which is how we skip."""
        if self.last_column is None or array.shape != self.shape:
            return [self._spec(array.shape)]
        if not self.hold_whole_rows:
            return [pl.BlockSpec(self.block, self._up_to_the_diagonal)]
        width = min(_strip_width(self.shape[-1]), self.shape[-1])
        return [
            pl.BlockSpec((*self.block[:-1], width), functools.partial(self._from_the_diagonal, j))
            for j in range(pl.cdiv(self.shape[-1], width))
        ]

    def _up_to_the_diagonal(self, *grid: Any) -> tuple[Any, ...]:
        *leading, i, j, (diagonal_ref,) = grid
        height, width = self.block[-2:]
        last_column = jnp.maximum(diagonal_ref[0] + (i + 1) * height - 1, 0)
        return (*leading, i, jnp.minimum(j, lax.div(last_column, jnp.int32(width))))

    def _from_the_diagonal(self, strip: int, *grid: Any) -> tuple[Any, ...]:
        *leading, i, _, (diagonal_ref,) = grid
        first_row = strip * _strip_width(self.shape[-1]) - diagonal_ref[0]
        first_row = jnp.clip(first_row, 0, self.shape[-2] - 1)
        return (*leading, jnp.maximum(i, lax.div(first_row, jnp.int32(self.block[-2]))), strip)

    def _read(self, strips: list[Any]) -> jax.Array:
        dtype = jnp.float32 if jnp.issubdtype(strips[0].dtype, jnp.floating) else jnp.int32
        block = jnp.concatenate([ref[...].astype(dtype) for ref in strips], -1)
        return self._stored(block)[..., : self.block[-1]]

    def _visible(self, diagonal_ref: Any = None) -> jax.Array | None:
        if diagonal_ref is not None:
            return self.positions(-1) <= diagonal_ref[0] + self.positions(-2)
        return self.positions(-1) < self.shape[-1] if self.shape[-1] % self.block[-1] else None


def _strip_width(length: int) -> int:
    """Whole rows are read in a few strips, so that those beyond the diagonal can be left out."""
    return max(_NARROWEST_STRIP, _round_up(pl.cdiv(length, _STRIPS), _LANES))


def _round_up(size: int, multiple: int) -> int:
    return pl.cdiv(size, multiple) * multiple
