"""PaddlePaddle's training toolbox as pure functions for JAX. Subpackages load on first use.

>>> import paddlejax
>>> float(paddlejax.distribution.Uniform(0.0, 4.0).cdf(1.0))
0.25
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paddlejax import (
        asp,
        distributed,
        distribution,
        inference,
        io,
        models,
        nn,
        optimizer,
        text,
        vision,
    )
    from paddlejax.io import load, save
    from paddlejax.nn import ParamAttr

__version__ = "0.2.0"
_HOMES = {"load": "io", "save": "io", "ParamAttr": "nn"}
__all__ = [
    "ParamAttr",
    "asp",
    "distributed",
    "distribution",
    "inference",
    "io",
    "load",
    "models",
    "nn",
    "optimizer",
    "save",
    "text",
    "vision",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
