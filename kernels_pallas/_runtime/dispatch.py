"""Choosing a back end, at trace time."""

import functools
import importlib
import math
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal, TypeAlias, get_args

import jax

from kernels_pallas._runtime import sharding

Implementation: TypeAlias = Literal["xla", "mosaic_gpu", "mosaic_tpu"]
"""The back ends that an operation's `implementation=` can name."""

_MOSAIC_GPU_JAX = (0, 11, 2)
_MIN_ROWS = 1024
_HOPPER = 9.0
_CHECKED_TPUS = ("TPU v5 lite", "TPU v6 lite")
_PLATFORMS = {"mosaic_gpu": "cuda", "mosaic_tpu": "tpu"}
_DTYPES = {
    "mosaic_gpu": ("float32", "bfloat16", "float16"),
    "mosaic_tpu": ("float32", "bfloat16"),  # TPUs cannot load float16.
}


def run(
    operation: Callable[..., Any],
    x: jax.Array,
    *others: Any,
    implementation: Implementation | None,
    pays: Callable[[Implementation], bool],
) -> Any:
    """Call `operation(back_end, x, *others)`.

    The default is the kernel of JAX's default device, if it suits `x` and `pays(kernel)`.
    """
    if (choice := requested(implementation)) is not None:
        check_serves(choice, x)
        return operation(choice if x.size != 0 else "xla", x, *others)
    kernel = _native_kernel()
    if kernel and not _refusal(kernel, x) and _suits(kernel, x) and pays(kernel):
        # The program may still be lowered for another platform than the default device's.
        native = {_PLATFORMS[kernel]: functools.partial(operation, kernel)}
        plain = functools.partial(operation, "xla")
        return jax.lax.platform_dependent(x, *others, default=plain, **native)
    return operation("xla", x, *others)


def requested(implementation: Implementation | None) -> Implementation | None:
    """The caller's choice, unless `PADDLEJAX_KERNELS=xla` switches the kernels off."""
    if implementation not in (None, *get_args(Implementation)):
        raise ValueError(
            f"implementation must be None or one of {get_args(Implementation)},"
            f" got {implementation!r}."
        )
    switch = os.environ.get("PADDLEJAX_KERNELS", "")
    if switch not in ("", "xla"):
        raise ValueError(f"PADDLEJAX_KERNELS must be 'xla' or unset, got {switch!r}.")
    return "xla" if switch else implementation


def check_serves(implementation: Implementation, x: jax.Array | jax.ShapeDtypeStruct) -> None:
    if implementation != "xla" and (reason := _refusal(implementation, x)):
        raise NotImplementedError(f"{implementation} {reason}. Pass implementation='xla'.")


def kernels_of(package: str, implementation: str) -> ModuleType:
    """Loaded on demand: Pallas is slow to import, and an older jax lacks what `gpu` uses."""
    return importlib.import_module(f"{package}.{implementation.removeprefix('mosaic_')}")


def default_device() -> Any:
    device = jax.config.jax_default_device
    if device is None or isinstance(device, str):
        return jax.local_devices(backend=device)[0]
    return device


def _native_kernel() -> Implementation | None:
    device = default_device()
    if device.device_kind in _CHECKED_TPUS:
        return "mosaic_tpu"
    try:
        return "mosaic_gpu" if float(getattr(device, "compute_capability", 0)) >= _HOPPER else None
    except ValueError:  # AMD cards give a name, such as "gfx942".
        return None


def _suits(kernel: Implementation, x: jax.Array) -> bool:
    """Whether there are enough rows to fill a chip, each on one device and well aligned."""
    if math.prod(x.shape[:-1]) < _MIN_ROWS or not sharding.rows_are_local(x):
        return False
    if kernel == "mosaic_gpu":
        return x.shape[-1] * x.dtype.itemsize % 16 == 0  # Else its loads are narrow.
    return x.shape[-2] % 16 == x.shape[-1] % 128 == 0  # Else XLA may copy `x` to another layout.


def _refusal(kernel: Implementation, x: jax.Array | jax.ShapeDtypeStruct) -> str | None:
    if kernel == "mosaic_gpu" and jax.__version_info__ < _MOSAIC_GPU_JAX:
        return f"needs jax {'.'.join(map(str, _MOSAIC_GPU_JAX))} or later, not {jax.__version__}"
    if x.dtype.name not in _DTYPES[kernel]:
        return f"takes {', '.join(_DTYPES[kernel])}, not {x.dtype}"
    if jax.export.is_symbolic_dim(x.size):
        return f"needs a fixed shape, not {x.shape}"
    return None
