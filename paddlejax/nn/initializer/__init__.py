"""Paddle's initializers, with its fans and defaults.

Each is a JAX initializer, `(key, shape, dtype) -> array`, so a layer takes it as `weight_attr` or
inside a `ParamAttr`. As in Paddle, calling one on a parameter fills that in place.

>>> from paddlejax import nn
>>> norm = nn.LayerNorm(2)
>>> nn.initializer.Constant(0.5)(norm.weight)
>>> norm.weight[...].tolist()
[0.5, 0.5]
"""

from paddlejax.nn.initializer._base import Initializer
from paddlejax.nn.initializer._fixed import Assign, Bilinear, Constant, Dirac
from paddlejax.nn.initializer._random import Normal, Orthogonal, TruncatedNormal, Uniform
from paddlejax.nn.initializer._scaled import (
    KaimingNormal,
    KaimingUniform,
    XavierNormal,
    XavierUniform,
    calculate_gain,
)

__all__ = [
    "Assign",
    "Bilinear",
    "Constant",
    "Dirac",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
]
