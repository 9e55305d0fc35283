"""Convolution by oneDNN, which jaxlib holds but uses only under flags for a whole program.

So one convolution is compiled alone under those flags, and the call that XLA wrote for it is put
into the caller's program. Where XLA writes no such call, the convolution stays as it is.
"""

import functools
import os
import platform
import re
from typing import NamedTuple

import jax
import jax.extend.backend
import jax.numpy as jnp

from kernels_pallas._convolution import xla
from kernels_pallas._convolution.cpu import chunks
from kernels_pallas._windows import Windows

_TARGET = "__onednn$convolution"
_FLAGS = {
    "xla_cpu_use_onednn": True,
    "xla_cpu_experimental_onednn_custom_call": True,
    "xla_cpu_experimental_ynn_fusion_type": "",
}
# Nothing but the call, on the two parameters in their order, with every array row-major.
_LONE_CALL = re.compile(
    r"ENTRY .*\n"
    r" *(\S+) = \S+\{3,2,1,0\} parameter\(0\).*\n"
    r" *(\S+) = \S+\{3,2,1,0\} parameter\(1\).*\n"
    r" *\S+ = \(\S+\{3,2,1,0\}, u8\[(?P<scratch>\d+)\]\{0\}\) custom-call\(\1, \2\),"
    rf' custom_call_target="{re.escape(_TARGET)}".* backend_config=(?P<config>.*)\n'
    r" *ROOT \S+ = \S+ get-tuple-element\("
)
_IMAGES_A_CHUNK = 8


class _Call(NamedTuple):
    config: str
    scratch_bytes: int


def is_available() -> bool:
    if os.environ.get("PADDLEJAX_ONEDNN") == "0" or platform.machine() not in ("x86_64", "AMD64"):
        return False
    return _call((1, 8, 8, 8), (3, 3, 8, 8), Windows.square((8, 8), 3)) is not None


def output(x: jax.Array, weight: jax.Array, windows: Windows) -> jax.Array:
    return _convolved(x, weight.transpose(2, 3, 1, 0), windows)


def input_gradient(d_y: jax.Array, weight: jax.Array, windows: Windows) -> jax.Array:
    return _convolved(d_y, jnp.flip(weight, (2, 3)).transpose(2, 3, 0, 1), windows.backwards())


def weight_gradient(x: jax.Array, d_y: jax.Array, windows: Windows) -> jax.Array:
    """A convolution of `x` with `d_y`, in which the images take the place of the channels:

        d_weight[o, c, j] = sum over n, i of x[n, j + i * stride - before, c] * d_y[n, i, o]

    The channels go into the rows, which makes those long enough for oneDNN's kernels.
    """
    (height, width), channels = windows.image, x.shape[-1]
    vertical, (left, right) = windows.padding
    swapped = Windows(
        image=(height, width * channels),
        kernel=windows.output,
        stride=(1, 1),
        dilation=(windows.stride[0], windows.stride[1] * channels),
        padding=(vertical, (left * channels, right * channels)),
    )

    def of_chunk(x: jax.Array, d_y: jax.Array) -> jax.Array:
        rows = x.transpose(1, 2, 3, 0).reshape(1, *swapped.image, len(x))
        return _convolved(rows, d_y.transpose(1, 2, 0, 3), swapped)

    shifts = chunks.summed(of_chunk, _IMAGES_A_CHUNK, x, d_y)
    shifts = shifts.reshape(swapped.output[0], -1, channels, d_y.shape[-1])
    return shifts[: windows.kernel[0], : windows.kernel[1]].transpose(3, 2, 0, 1)


def _convolved(x: jax.Array, filters: jax.Array, windows: Windows) -> jax.Array:
    crops = any(side < 0 for sides in windows.padding for side in sides)
    call = None if crops else _call(x.shape, filters.shape, windows)
    if call is None:
        return _plain(x, filters, windows)
    y = jax.ShapeDtypeStruct((len(x), *windows.output, filters.shape[-1]), x.dtype)
    scratch = jax.ShapeDtypeStruct((call.scratch_bytes,), jnp.uint8)
    return jax.ffi.ffi_call(
        _TARGET, (y, scratch), custom_call_api_version=1, legacy_backend_config=call.config
    )(x, filters)[0]


def _plain(x: jax.Array, filters: jax.Array, windows: Windows) -> jax.Array:
    return jax.lax.conv_general_dilated(
        x,
        filters,
        windows.stride,
        windows.padding,
        rhs_dilation=windows.dilation,
        dimension_numbers=xla.dimension_numbers(2, spatial_first=True),
    )


@functools.cache
def _call(x: tuple[int, ...], filters: tuple[int, ...], windows: Windows) -> _Call | None:
    # Not through JAX's cache on disk: the scratch space depends on this process's threads.
    backend = jax.extend.backend.get_backend("cpu")
    device = backend.local_devices()[0]
    operands = (jax.ShapeDtypeStruct(shape, jnp.float32) for shape in (x, filters))
    traced = jax.jit(_plain, static_argnums=2).trace(*operands, windows)
    program = traced.lower(lowering_platforms=("cpu",)).as_text()
    options = jax.extend.backend.get_compile_options(
        1, 1, device_assignment=[[device.id]], env_options_overrides=_FLAGS
    )
    try:
        compiled = backend.compile_and_load(program, [device], options)
    except jax.errors.JaxRuntimeError:  # This XLA does not know the flags.
        return None
    found = _LONE_CALL.search(compiled.hlo_modules()[0].to_string())
    return _Call(found["config"], int(found["scratch"])) if found else None


# A new backend may have more threads, and oneDNN aborts the process if its scratch is too small.
jax.extend.backend.register_backend_cache(_call, "paddlejax's oneDNN calls")
