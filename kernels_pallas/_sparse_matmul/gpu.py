"""A few rows in Mosaic GPU, from plain loads and selects, at the speed of memory.

A block of threads takes some outputs, a thread a few adjacent ones, and a share of the inputs. XLA
adds up the shares.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from kernels_pallas._runtime.sharding import output_like

_THREADS, _WIDEST_LOAD_BYTES = 128, 16
_ROWS = 4  # At a time.
_BLOCKS = 1024  # Several for each multiprocessor, so that loads are always in flight.
_FEWEST_EIGHTS = 4  # In a share, or its sums would weigh as much as its weights.


def product(x: jax.Array, values: jax.Array, positions: jax.Array, *, interpret: bool) -> jax.Array:
    (eights, outputs), height = positions.shape, min(_ROWS, len(x))
    if outputs < _THREADS:
        wider = (
            jnp.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, _THREADS - outputs)])
            for a in (values, positions)
        )
        return product(x, *wider, interpret=interpret)[:, :outputs]
    most = min(
        _WIDEST_LOAD_BYTES // values.dtype.itemsize, 2 ** (outputs // _THREADS).bit_length() // 2
    )
    vector = math.gcd(outputs, most)
    width = _THREADS * vector
    layout = plgpu.Layout.WG_STRIDED((width,), vec_size=vector)
    strips, bands = pl.cdiv(outputs, width), pl.cdiv(len(x), height)
    depth = max(_FEWEST_EIGHTS, pl.cdiv(eights * strips * bands, _BLOCKS))
    shares = pl.cdiv(eights, depth)

    def kernel(x_ref: Any, values_ref: Any, positions_ref: Any, y_ref: Any) -> None:
        block = lax.axis_index("block")
        rest, strip = lax.div(block, jnp.int32(strips)), lax.rem(block, jnp.int32(strips))
        band, share = lax.div(rest, jnp.int32(shares)), lax.rem(rest, jnp.int32(shares))
        own = pl.ds(jnp.minimum(strip * width, outputs - width), width)  # The last may overlap.

        def add(t: Any, sums: list[jax.Array]) -> list[jax.Array]:
            places = plgpu.load(positions_ref.at[t, own], layout=layout, optimized=False)
            places = places.astype(jnp.int32)
            for j in range(4):
                value = plgpu.load(values_ref.at[j, t, own], layout=layout, optimized=False)
                is_odd, is_late = ((places & (bit << 2 * j)) != 0 for bit in (1, 2))
                for row in range(height):
                    run = [x_ref[band * height + row, 8 * t + j // 2 * 4 + p] for p in range(4)]
                    early, late = (
                        jnp.where(is_odd, run[1], run[0]),
                        jnp.where(is_odd, run[3], run[2]),
                    )
                    picked = jnp.where(is_late, late, early)
                    sums = [
                        *sums[:row],
                        sums[row] + picked * value.astype(jnp.float32),
                        *sums[row + 1 :],
                    ]
            return sums

        zeros = [plgpu.layout_cast(jnp.zeros(width, jnp.float32), layout)] * height
        sums = lax.fori_loop(share * depth, jnp.minimum((share + 1) * depth, eights), add, zeros)
        for row, total in enumerate(sums):
            y_ref[share, band * height + row, pl.ds(strip * width, width)] = total

    rows = jnp.pad(x.astype(jnp.float32), [(0, bands * height - len(x)), (0, 0)])
    y = plgpu.kernel(
        kernel,
        out_type=output_like(x, (shares, len(rows), strips * width), jnp.float32),
        grid=(bands * shares * strips,),
        grid_names=("block",),
        interpret=plgpu.InterpretGPUParams(detect_races=True) if interpret else None,
    )(rows, values, positions.view(jnp.int8))[:, : len(x)].sum(0)
    whole = (strips - 1) * width
    return jnp.concatenate([y[:, :whole], y[:, strips * width - (outputs - whole) :]], 1)
