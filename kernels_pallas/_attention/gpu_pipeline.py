"""The loop that the three Mosaic GPU kernels share, with a job for each warpgroup.

A block of threads keeps 128 tokens of one head in shared memory, 64 for each of two warpgroups that
compute. While one is in its softmax, the other has the tensor cores. A third copies the tokens that
pass by into a ring of buffers with TMA, ahead of the two. Shah et al. (2024), "FlashAttention-3".
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from kernels_pallas._runtime.sharding import output_like

HEIGHT = 64  # Of a `wgmma`.
_CONSUMERS = 2
RESIDENT = _CONSUMERS * HEIGHT
_RING_BYTES, _MOST_STAGES = 128 * 1024, 4
_CONSUMER_REGISTERS, _PRODUCER_REGISTERS = 240, 24  # Together, all of a multiprocessor's.
_TILES = plgpu.Layout.WGMMA


class Tile(NamedTuple):
    """A warpgroup's resident tokens against a block of the passing ones."""

    resident: Sequence[Any]  # In shared memory, `[HEIGHT, width]`.
    passing: Sequence[Any]  # The same, `[size, width]`.
    is_whole: bool  # Whether all its scores are visible.
    start: tuple[Any, ...]  # Its example, query head, and first token on each side.

    @property
    def shape(self) -> tuple[int, int]:
        return HEIGHT, self.passing[0].shape[0]

    def positions(self, axis: int) -> jax.Array:
        offsets = plgpu.broadcasted_iota(jnp.int32, self.shape, axis, layout=_TILES)
        return self.start[2 + axis] + offsets

    def load(self, ref: Any) -> jax.Array:
        """Its part of an array that broadcasts to `[batch, heads, resident, passing]`."""
        whole = *self.start[:2], *map(pl.ds, self.start[2:], self.shape)
        index = tuple(i if size > 1 else 0 for i, size in zip(whole, ref.shape, strict=True))
        axes = tuple(axis for axis in (0, 1) if ref.shape[2 + axis] > 1)
        if not axes:
            return spread(ref[index], self.shape, ())
        layout = _TILES if len(axes) == 2 else _TILES.reduce(1 - axes[0])
        return spread(plgpu.load(ref.at[index], layout=layout, optimized=False), self.shape, axes)


def spread(x: Any, shape: tuple[int, ...], axes: tuple[int, ...] = (0,)) -> jax.Array:
    """Broadcast to a tile, or to a value for each of its rows."""
    layout = _TILES if len(shape) == 2 else _TILES.reduce(1)
    return plgpu.layout_cast(lax.broadcast_in_dim(x, shape, axes), layout)


def times_transposed(a: Any, b: Any) -> jax.Array:
    """`a @ b.T`, of two buffers in shared memory."""

    def multiply(ref: Any) -> jax.Array:
        plgpu.wgmma(ref, a, b.transpose((1, 0)))
        return ref[...]

    return pl.run_scoped(multiply, plgpu.ACC((HEIGHT, b.shape[0]), jnp.float32))


def plus_product(total: jax.Array, a: jax.Array, b: Any) -> jax.Array:
    """`total + a @ b`, with `b` in shared memory."""
    narrow = a.astype(b.dtype)
    return pl.run_state(lambda ref: plgpu.wgmma(ref, narrow, b))(plgpu.ACC.init(total))


def sweep(
    start: Callable[[], Any],
    step: Callable[[Any, Tile, Any], Any],
    finish: Callable[[Any], tuple[Sequence[jax.Array], Sequence[jax.Array]]],
    *,
    resident: Sequence[jax.Array],
    passing: Sequence[jax.Array],
    others: Any,
    reach: tuple[jax.Array, jax.Array],
    results: tuple[int, int],
    interpret: bool,
) -> list[jax.Array]:
    """`finish` of `state = step(state, tile, refs of others)`, over each tile that may be seen.

    Args:
        start, step, finish: The last gives tiles `[HEIGHT, width]`, and vectors `[HEIGHT]`.
        resident, passing: `[batch, length, heads, width]`, in whole blocks.
        others: A pytree of arrays for `Tile.load`.
        reach: As `Masks.reach` gives it, with the resident side first.
        results: The numbers of tiles and of vectors.
        interpret: Run in the interpreter.

    Returns:
        For each tile an array like the resident ones, and for each vector `[batch, heads, length]`.
    """
    batch, length, heads, width = resident[0].shape
    blocks, passing_blocks = reach[0].shape[2:]
    size, passing_heads = passing[0].shape[1] // passing_blocks, passing[0].shape[2]
    # Resident queries share a key head, and resident keys are passed by several query heads.
    sharing, passed_by = max(1, heads // passing_heads), max(1, passing_heads // heads)
    order, counts = _schedule(*reach, heads, passed_by)
    dtype = resident[0].dtype
    stages = min(_MOST_STAGES, _RING_BYTES // (len(passing) * size * width * dtype.itemsize))
    arrays, structure = jax.tree.flatten((resident, passing, others, order, counts))
    types = [output_like(resident[0], resident[0].shape, dtype)] * results[0]
    types += [output_like(resident[0], (batch, heads, length), jnp.float32)] * results[1]

    def kernel(*refs: Any) -> None:
        resident, passing, others, order, counts = jax.tree.unflatten(
            structure, refs[: len(arrays)]
        )
        *outputs, held, ring, arrived, filled, freed = refs[len(arrays) :]
        rest, block = _divide(lax.axis_index("block"), blocks)
        example, head = _divide(rest, heads)
        block = blocks - 1 - block  # If causal, the last queries take longest.
        entry = example if order.shape[0] > 1 else 0, head if order.shape[1] > 1 else 0, block
        whole_steps, steps = counts[*entry, 0], counts[*entry, 1]
        group = lax.axis_index("warpgroup")

        def source(i: Any) -> tuple[Any, Any]:
            """The head and the first token of a step's passing block."""
            member, passing_block = _divide(order[*entry, i], passing_blocks)
            return _divide(head, sharing)[0] * passed_by + member, passing_block * size

        @pl.when(group == _CONSUMERS)
        def _produce() -> None:
            plgpu.set_max_registers(_PRODUCER_REGISTERS, action="decrease")

            @pl.loop(jnp.int32(0), steps)
            def _(i: Any) -> None:
                stage, (their_head, first) = _divide(i, stages)[1], source(i)
                pl.when(i >= stages)(lambda: plgpu.barrier_wait(freed.at[stage]))
                for array, buffers in zip(passing, ring, strict=True):
                    tokens = array.at[example, pl.ds(first, size), their_head]
                    plgpu.copy_gmem_to_smem(tokens, buffers.at[stage], filled.at[stage])

        @pl.when(group < _CONSUMERS)
        def _consume() -> None:
            plgpu.set_max_registers(_CONSUMER_REGISTERS, action="increase")
            top = block * RESIDENT + group * HEIGHT
            own, tokens = [buffers.at[group] for buffers in held], pl.ds(top, HEIGHT)
            for array, buffer in zip(resident, own, strict=True):
                plgpu.copy_gmem_to_smem(array.at[example, tokens, head], buffer, arrived.at[group])
            plgpu.barrier_wait(arrived.at[group])

            def visit(is_whole: bool, i: Any, state: Any) -> Any:
                stage, (their_head, first) = _divide(i, stages)[1], source(i)
                plgpu.barrier_wait(filled.at[stage])
                corner = example, their_head if passed_by > 1 else head, top, first
                # Still `group`, but ptxas cannot tell, so it keeps no descriptors in registers.
                mine = group + lax.shift_right_logical(first, jnp.int32(31))
                kept, passed = [x.at[mine] for x in held], [x.at[stage] for x in ring]
                tile = Tile(kept, passed, is_whole, corner)
                state = step(state, tile, others)
                pl.when(i + stages < steps)(lambda: plgpu.barrier_arrive(freed.at[stage]))
                return state

            whole, masked = (functools.partial(visit, is_whole) for is_whole in (True, False))
            state = lax.fori_loop(jnp.int32(0), whole_steps, whole, start())
            tiles, vectors = finish(lax.fori_loop(whole_steps, steps, masked, state))
            for buffer, tile in zip(own, tiles, strict=False):
                buffer[...] = tile.astype(dtype)
            plgpu.commit_smem()
            for buffer, output in zip(own, outputs[: len(tiles)], strict=False):
                plgpu.copy_smem_to_gmem(buffer, output.at[example, tokens, head])
            for vector, output in zip(vectors, outputs[len(tiles) :], strict=True):
                output[example, head, tokens] = vector
            plgpu.wait_smem_to_gmem(0)

    swizzled = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)  # type: ignore[abstract]
    return plgpu.kernel(
        kernel,
        out_type=types,
        scratch_types=(
            [plgpu.SMEM((_CONSUMERS, HEIGHT, width), dtype, transforms=swizzled) for _ in resident],
            [plgpu.SMEM((stages, size, width), dtype, transforms=swizzled) for _ in passing],
            plgpu.Barrier(num_arrivals=len(resident), num_barriers=_CONSUMERS),
            plgpu.Barrier(num_arrivals=len(passing), num_barriers=stages),
            plgpu.Barrier(num_arrivals=_CONSUMERS, num_barriers=stages),
        ),
        grid=(batch * heads * blocks,),
        grid_names=("block",),
        num_threads=_CONSUMERS + 1,
        thread_name="warpgroup",
        compiler_params=plgpu.CompilerParams(approx_math=True),
        interpret=plgpu.InterpretGPUParams(detect_races=True) if interpret else None,
    )(*arrays)


def _schedule(some: jax.Array, every: jax.Array, heads: int, passed_by: int) -> Any:
    """For each resident block, the passing ones in turn, and how many are whole and are seen.

    Whole ones come first, so that their loop has no masks. Each is `member * blocks + block`, where
    `member` counts the query heads that share a resident key head.
    """
    rank = jnp.where(some, jnp.where(every, 0, 1), 2)
    if passed_by > 1:
        batch, own_heads, *blocks = rank.shape
        own_heads = heads if own_heads > 1 else 1
        rank = jnp.broadcast_to(rank, (batch, own_heads * passed_by, *blocks))
        rank = lax.collapse(rank.reshape(batch, own_heads, passed_by, *blocks).swapaxes(2, 3), 3)
    counts = jnp.stack([(rank <= most).sum(-1) for most in (0, 1)], -1)
    return jnp.argsort(rank).astype(jnp.int32), counts.astype(jnp.int32)


def _divide(a: Any, b: int) -> tuple[Any, Any]:
    return lax.div(a, jnp.int32(b)), lax.rem(a, jnp.int32(b))
