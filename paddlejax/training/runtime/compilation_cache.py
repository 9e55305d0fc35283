"""Keeping compiled programs between runs of the command."""

import contextlib
import os
from pathlib import Path

import jax


def enable_compilation_cache() -> None:
    """JAX's own variables come first. Where nothing can be written, each run just compiles."""
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        # Drawing the weights takes dozens of short compilations.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or not jax.config.jax_enable_compilation_cache:
        return
    with contextlib.suppress(OSError, RuntimeError):  # The second says that there is no home.
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "paddlejax"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
