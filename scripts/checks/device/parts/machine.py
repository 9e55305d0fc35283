"""What a run ran on."""

import contextlib
import importlib.metadata
import os
import platform
import time
from typing import Any

import jax

import paddlejax

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "torch", "triton")


def describe(wanted: str) -> dict[str, Any]:
    device = jax.devices()[0]
    if device.platform != wanted:
        raise RuntimeError(f"this jax has no {wanted}, and only --rehearse runs without one")
    versions = {"Python": platform.python_version(), "paddlejax": paddlejax.__version__}
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    machine = {
        "device": device.device_kind,
        "compute_capability": getattr(device, "compute_capability", None),
        "runtime": device.client.platform_version,
        "cores": os.cpu_count(),
        "date": time.strftime("%Y-%m-%d", time.gmtime()),
        "versions": versions,
    }
    return {"errors": {}, "machine": machine}
