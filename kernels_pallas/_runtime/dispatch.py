"""Which back end an operation is traced for. `primitive` has the last word, when it is lowered."""

import importlib
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import jax

from kernels_pallas._runtime import sharding
from kernels_pallas._runtime.native import library

Implementation: TypeAlias = Literal["xla", "cpu", "mosaic_gpu", "mosaic_tpu", "cudnn"]
"""The back ends that an operation's `implementation=` can name. The last has attention only."""

PLATFORMS = {"cpu": "cpu", "mosaic_gpu": "cuda", "mosaic_tpu": "tpu", "cudnn": "cuda"}
_MOSAIC_GPU_JAX = (0, 11, 2)
_CPU_DTYPES = ("float32", "bfloat16", "float16", "bool")
_AMPERE, _HOPPER = 8.0, 9.0
_CHECKED_TPUS = ("TPU v5 lite", "TPU v6 lite")


class BackEnd(NamedTuple):
    """One other than XLA, which the caller either `named` or gets by default."""

    name: Implementation
    named: bool
    interpret: bool
    alone: bool = False  # Whether it gives way in any program for several devices.

    def kernels(self, package: str) -> ModuleType:
        """Loaded on demand: Pallas is slow to import, and an older jax lacks what `gpu` uses."""
        return importlib.import_module(f"{package}.{self.name.removeprefix('mosaic_')}")


def implementations() -> tuple[Implementation, ...]:
    """The back ends that run on the default device with no interpreter, the preferred one first.

    Every operation has these, so `"cudnn"` is never listed.
    If `"cpu"` is missing on a CPU, naming it in a call raises an error that says why.

    >>> implementations()[-1]
    'xla'
    """
    name = requested(None) or _native()
    return ("xla",) if name == "xla" or _unavailable(name) else (name, "xla")


def on_cpu(*operands: Any) -> bool:
    """Whether to trace an operation that has no `implementation=` for the CPU back end.

    Its arrays must have fixed sizes, hold something, fit in float32, and each lie whole on one
    device. Call this outside `jit`, which would remember the first answer.
    """
    arrays = jax.tree.leaves(operands)
    return (
        not any(jax.export.is_symbolic_dim(array.size) or not array.size for array in arrays)
        and all(array.dtype.name in _CPU_DTYPES for array in arrays)
        and all(map(sharding.is_local, arrays))
        and "cpu" in implementations()
    )


def choose(
    implementation: Implementation | None,
    interpret: bool,
    *,
    refusal: Callable[[Implementation], str | None],
    pays: Callable[[Implementation], bool],
    cudnn_first: bool = False,
) -> BackEnd | None:
    """The back end of one call, or None for XLA.

    Args:
        implementation: What the caller named. The default is the default device's own back end.
        interpret: Whether the caller asked for the back end's interpreter.
        refusal: Why a back end cannot serve the call, if so: the end of a sentence about it.
        pays: Whether a back end that serves the call should be its default.
        cudnn_first: Whether the operation is in cuDNN, which is then the default where it serves.
    """
    named = requested(implementation)
    name = named or _native()
    has_cudnn = cudnn_first and (compute_capability() or 0) >= _AMPERE
    if not named and has_cudnn and not refusal("cudnn") and pays("cudnn"):
        name = "cudnn"
    if name == "cudnn" and not cudnn_first:
        raise NotImplementedError("cudnn has attention only. Pass implementation='xla'.")
    if name == "xla":
        return None
    reason = _unavailable(name) or refusal(name)
    if reason and named:
        raise NotImplementedError(f"{name} {reason}. Pass implementation='xla'.")
    if not (named or (not reason and pays(name))):
        return None
    return BackEnd(name, bool(named), interpret and name != "cpu")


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


def default_device() -> Any:
    device = jax.config.jax_default_device
    if device is None or isinstance(device, str):
        return jax.local_devices(backend=device)[0]
    return device


def _native() -> Implementation:
    """Lowering is told the platform only, so the chip's generation is read from the device."""
    device = default_device()
    if device.device_kind == "cpu":
        return "cpu"
    if device.device_kind in _CHECKED_TPUS:
        return "mosaic_tpu"
    return "mosaic_gpu" if (compute_capability() or 0) >= _HOPPER else "xla"


def compute_capability() -> float | None:
    """That of the default device, if it is an NVIDIA GPU."""
    try:
        return float(default_device().compute_capability)
    except (AttributeError, ValueError):  # AMD cards give a name, such as "gfx942".
        return None


def _unavailable(name: Implementation) -> str | None:
    if name == "cpu":
        return library.unavailable()
    if name == "mosaic_gpu" and jax.__version_info__ < _MOSAIC_GPU_JAX:
        return f"needs jax {'.'.join(map(str, _MOSAIC_GPU_JAX))} or later, not {jax.__version__}"
    return None
