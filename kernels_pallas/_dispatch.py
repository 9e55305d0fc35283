"""Choosing a back end, at trace time."""

import os
from typing import Literal, TypeAlias, get_args

import jax

Implementation: TypeAlias = Literal["xla", "mosaic_gpu", "mosaic_tpu"]

MOSAIC_GPU_JAX = (0, 11, 2)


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


def has_mosaic_gpu() -> bool:
    return jax.__version_info__ >= MOSAIC_GPU_JAX


def compute_capability() -> float:
    """That of the default device, or 0 if it is no NVIDIA card."""
    device = jax.config.jax_default_device
    if device is None or isinstance(device, str):
        device = jax.local_devices(backend=device)[0]
    try:
        return float(getattr(device, "compute_capability", 0))
    except ValueError:  # AMD cards give a name, such as "gfx942".
        return 0
