"""Resizing in the kernel of `cpu.cc`.

It is linear, and its transpose is the same kernel with the taps transposed.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.mlir import ir

from kernels_pallas._dtypes import widened
from kernels_pallas._resize import xla
from kernels_pallas._resize.taps import Taps
from kernels_pallas._runtime.dispatch import BackEnd
from kernels_pallas._runtime.native import library
from kernels_pallas._runtime.primitive import Kernel

_CPU = BackEnd("cpu", named=False, interpret=False)
_SINGLE = Taps.of(1, np.zeros((1, 1), int), np.ones((1, 1)))
_LONG_RUN = 64  # Of floats after a lone axis, which then does better as the height.


@functools.partial(jax.jit, static_argnums=(1, 2))
def resize(x: jax.Array, first: int, sides: tuple[Taps, ...]) -> jax.Array:
    return _linear(widened(x), first, sides).astype(x.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _linear(x: jax.Array, first: int, sides: tuple[Taps, ...]) -> jax.Array:
    return _KERNEL(x, back_end=_CPU, first=first, sides=sides)


@_linear.defjvp
def _linear_jvp(first: int, sides: tuple[Taps, ...], primals: Any, tangents: Any) -> Any:
    tangent = _KERNEL(tangents[0], back_end=_CPU, first=first, sides=sides)
    return _linear(primals[0], first, sides), tangent


def _transpose(d_y: jax.Array, *, back_end: BackEnd, first: int, sides: tuple[Taps, ...]) -> Any:
    return _linear(d_y, first, tuple(taps.transposed for taps in sides))


def _batch(call: Callable[..., Any], size: int, batched: Any, x: jax.Array) -> jax.Array:
    merged = call(jax.lax.collapse(x, 0, 2))
    return merged.reshape(*x.shape[:2], *merged.shape[1:])


def _tuned(
    x: jax.Array, *, back_end: BackEnd, first: int, sides: tuple[Taps, ...], convolves: bool
) -> jax.Array:
    """A program that `convolves` holds its images with their channels last, whatever their shape.

    There, moving the channels last costs nothing, since XLA cancels it against the neighbouring
    layers' moves, and not moving them costs many times the resizing. Elsewhere it is the reverse.
    """
    if convolves and first + len(sides) == x.ndim:
        moved = jnp.moveaxis(x, first - 1, -1)
        y = _tuned(moved, back_end=back_end, first=first - 1, sides=sides, convolves=True)
        return jnp.moveaxis(y, -1, first - 1)
    if convolves and all(taps.only_repeats for taps in sides):  # It fuses with a following sum.
        return xla.resize(x, first=first, sides=sides)
    return native(x, first, sides)


def native(x: jax.Array, first: int, sides: tuple[Taps, ...]) -> jax.Array:
    """The bare calls of the library, for use while a kernel is lowered."""
    if len(sides) == 3:  # The depth goes apart, while the planes are small.
        if sides[0].new_size < sides[0].size:
            return native(native(x, first, sides[:1]), first + 1, sides[1:])
        return native(native(x, first + 1, sides[1:]), first, sides[:1])
    before, after = x.shape[:first], x.shape[first + len(sides) :]
    pair = sides
    if len(sides) == 1:
        pair = (*sides, _SINGLE) if math.prod(after) >= _LONG_RUN else (_SINGLE, *sides)
    images = x.reshape(math.prod(before), *(taps.size for taps in pair), math.prod(after))
    shape = len(images), *(taps.new_size for taps in pair), images.shape[-1]
    tables = [a for t in pair for a in (t.starts, t.pixels, t.weights.astype(np.float32))]
    (y,) = library.call("resize", [shape], images, *tables)
    return y.reshape(*before, *(taps.new_size for taps in sides), *after)


class _Resize(Kernel):
    def _lower(self, platform: str | None, context: Any, *values: Any, **options: Any) -> Any:
        convolves = _has_convolution(context.module_context.module)
        return super()._lower(platform, context, *values, convolves=convolves, **options)


def _has_convolution(program: Any) -> bool:
    """Whether one has been lowered into this module so far, as XLA's own or as a CPU kernel."""
    found = False

    def visit(operation: Any) -> Any:
        nonlocal found
        name = operation.name
        if name == "stablehlo.custom_call" and "mhlo.backend_config" in operation.attributes:
            name = str(operation.attributes["mhlo.backend_config"])
        found = "convolution" in name
        return ir.WalkResult.INTERRUPT if found else ir.WalkResult.ADVANCE

    program.operation.walk(visit)
    return found


_KERNEL = _Resize("resize", xla.resize, batch=_batch, tuned=_tuned, transpose=_transpose)
