"""What the command line uses of `training`. Names that need JAX load it on first use."""

import importlib
from typing import TYPE_CHECKING, Any

from paddlejax.training import settings
from paddlejax.training.results.run_folder import weights_file
from paddlejax.training.runtime.errors import Stopped, UserError

if TYPE_CHECKING:
    from paddlejax.training.predict import predict
    from paddlejax.training.prune import prune
    from paddlejax.training.runtime.compilation_cache import enable_compilation_cache
    from paddlejax.training.train import train

__all__ = [
    "Stopped",
    "UserError",
    "enable_compilation_cache",
    "predict",
    "prune",
    "settings",
    "train",
    "weights_file",
]
_HOMES = {
    "enable_compilation_cache": "runtime.compilation_cache",
    "predict": "predict",
    "prune": "prune",
    "train": "train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"paddlejax.training.{_HOMES[name]}"), name)
