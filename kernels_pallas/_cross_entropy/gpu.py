"""Cross-entropy in Mosaic GPU: a warpgroup for each row, which it reads once in each pass."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from kernels_pallas._cross_entropy import terms
from kernels_pallas._sharding import output_like

_THREADS = 128
_WIDEST_LOAD_BYTES = 16
_MAX_WINDOW = 2048  # 16 values a thread, so the running sums stay in registers.


class _Windows(NamedTuple):
    """A row cut into equal windows. If they do not divide it, the last overlaps the one before."""

    classes: int
    width: int
    vector: int

    @classmethod
    def of(cls, logits: jax.Array) -> "_Windows":
        classes = logits.shape[1]
        width = min(_MAX_WINDOW, 2 ** (classes.bit_length() - 1))
        # Every row, and the last window, must start on a multiple of the load's size.
        vector = math.gcd(classes, width // _THREADS, _WIDEST_LOAD_BYTES // logits.dtype.itemsize)
        return cls(classes, width, vector)

    @property
    def whole(self) -> int:
        return self.classes // self.width

    @property
    def last_start(self) -> int | None:
        return self.classes - self.width if self.classes % self.width else None

    @property
    def layout(self) -> Any:
        return plgpu.Layout.WG_STRIDED((self.width,), vec_size=self.vector)

    def load(self, ref: Any, row: jax.Array, start: Any) -> jax.Array:
        window = ref.at[row, pl.ds(start, self.width)]
        return plgpu.load(window, layout=self.layout, optimized=False).astype(jnp.float32)

    def columns(self, start: Any) -> jax.Array:
        return start + plgpu.broadcasted_iota(jnp.int32, (self.width,), 0, layout=self.layout)

    def full(self, value: float) -> jax.Array:
        return plgpu.layout_cast(jnp.full((self.width,), value, jnp.float32), self.layout)


def row_sums(
    logits: jax.Array, origin: jax.Array, *, smooth: bool, interpret: bool
) -> terms.RowSums:
    classes = logits.shape[1]
    logits = _at_least_one_window(logits)
    windows = _Windows.of(logits)

    def kernel(logits_ref: Any, origin_ref: Any, *sum_refs: Any) -> None:
        row = lax.axis_index("row")
        row_origin = origin_ref[row]

        def add_window(start: Any, lanes: terms.RowSums, fresh: Any = None) -> terms.RowSums:
            x = windows.load(logits_ref, row, start)
            offset = x - row_origin
            if fresh is not None:
                x, offset = jnp.where(fresh, x, -jnp.inf), jnp.where(fresh, offset, 0.0)
            # Each lane keeps its own maximum, so the loop needs no barrier and one exp a value.
            rise = x - lanes.maximum
            shrink = jnp.exp(-jnp.abs(rise))
            return terms.RowSums(
                jnp.maximum(lanes.maximum, x),
                jnp.where(rise > 0, lanes.sum_exp * shrink + 1, lanes.sum_exp + shrink),
                lanes.sum_offset + offset if smooth else lanes.sum_offset,
            )

        lanes = terms.RowSums(windows.full(terms.LOWEST), windows.full(0), windows.full(0))
        if classes < _THREADS:
            lanes = add_window(0, lanes, windows.columns(0) < classes)
        else:
            lanes = lax.fori_loop(
                0, windows.whole, lambda i, lanes: add_window(i * windows.width, lanes), lanes
            )
        if (start := windows.last_start) is not None:
            lanes = add_window(
                start, lanes, windows.columns(start) >= windows.whole * windows.width
            )

        maximum = lanes.maximum.max()
        sum_refs[0][row] = maximum
        sum_refs[1][row] = (lanes.sum_exp * jnp.exp(lanes.maximum - maximum)).sum()
        sum_refs[2][row] = lanes.sum_offset.sum() if smooth else jnp.float32(0)

    per_row = output_like(logits, origin.shape, jnp.float32)
    return terms.RowSums(*_launch(kernel, (per_row,) * 3, interpret, logits, origin))


def gradient(
    logits: jax.Array, targets: jax.Array, rows: terms.RowGradient, *, interpret: bool
) -> jax.Array:
    classes = logits.shape[1]
    logits = _at_least_one_window(logits)
    windows = _Windows.of(logits)

    def kernel(logits_ref: Any, targets_ref: Any, *refs: Any) -> None:
        *coefficient_refs, gradient_ref = refs
        row = lax.axis_index("row")
        target = targets_ref[row]
        coefficients = terms.RowGradient(*(ref[row] for ref in coefficient_refs))

        def write_window(start: Any) -> None:
            x = windows.load(logits_ref, row, start)
            values = terms.gradient_of(x, windows.columns(start), target, coefficients)
            gradient_ref[row, pl.ds(start, windows.width)] = values.astype(gradient_ref.dtype)

        pl.loop(0, windows.whole)(lambda i: write_window(i * windows.width))
        if windows.last_start is not None:
            write_window(windows.last_start)  # The overlap gets the same values again.

    result = output_like(logits, logits.shape, logits.dtype)
    return _launch(kernel, result, interpret, logits, targets, *rows)[:, :classes]


def _at_least_one_window(logits: jax.Array) -> jax.Array:
    missing = _THREADS - logits.shape[1]
    return jnp.pad(logits, ((0, 0), (0, missing))) if missing > 0 else logits


def _launch(
    kernel: Callable[..., None], out_type: Any, interpret: bool, logits: jax.Array, *others: Any
) -> Any:
    return plgpu.kernel(
        kernel,
        out_type=out_type,
        grid=(logits.shape[0],),
        grid_names=("row",),
        interpret=plgpu.InterpretGPUParams(detect_races=True) if interpret else None,
    )(logits, *others)
