"""Initializers that draw nothing."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.checks import check_count
from paddlejax.nn.initializer._base import Initializer


@dataclasses.dataclass(frozen=True)
class Constant(Initializer):
    """The same `value` everywhere.

    >>> Constant(2.0)(None, (2,)).tolist()
    [2.0, 2.0]
    """

    is_random = False
    value: float = 0.0

    def values(self, key: Any, shape: tuple[int, ...], dtype: DTypeLike) -> ArrayLike:
        return jnp.full(shape, self.value)


@dataclasses.dataclass(frozen=True, eq=False)
class Assign(Initializer):
    """A given array or list, with as many values as the parameter.

    >>> Assign([1, 2])(None, (2, 1)).tolist()
    [[1.0], [2.0]]
    """

    is_random = False
    value: Any
    name: str | None = None

    def values(self, key: Any, shape: tuple[int, ...], dtype: DTypeLike) -> ArrayLike:
        given = jnp.asarray(self.value)
        sizes, wanted = ([size for size in sizes if size != 1] for sizes in (given.shape, shape))
        if sizes != wanted and given.shape != (math.prod(shape),):
            raise ValueError(f"Assign holds shape {given.shape}, for a parameter of shape {shape}.")
        return given.reshape(shape)


@dataclasses.dataclass(frozen=True)
class Dirac(Initializer):
    """A convolution's weight that passes on as many channels of each group as it can, unchanged.

    >>> Dirac()(None, (1, 1, 3)).tolist()
    [[[0.0, 1.0, 0.0]]]
    """

    is_random = False
    groups: int = 1
    name: str | None = None

    def __post_init__(self) -> None:
        check_count("groups", self.groups)

    def values(self, key: Any, shape: tuple[int, ...], dtype: DTypeLike) -> ArrayLike:
        if len(shape) < 3 or shape[0] % self.groups:
            raise ValueError(
                f"Dirac needs a convolution's weight whose outputs groups={self.groups} divides,"
                f" got shape {shape}."
            )
        weight: Any = np.zeros(shape, dtype)
        identity = np.eye(shape[0] // self.groups, shape[1])
        centre = [size // 2 for size in shape[2:]]
        weight[:, :, *centre] = np.tile(identity, (self.groups, 1))
        return weight


@dataclasses.dataclass(frozen=True)
class Bilinear(Initializer):
    """A transposed convolution's weight that upsamples bilinearly, by `f = ceil(size / 2)`.

    Along each side the kernel is `1 - |i - (size - 1) / 2| / f`. Long, Shelhamer and Darrell
    (2015), "Fully Convolutional Networks for Semantic Segmentation".

    >>> Bilinear()(None, (1, 1, 3, 3))[0, 0, 1].tolist()
    [0.5, 1.0, 0.5]
    """

    is_random = False

    def values(self, key: Any, shape: tuple[int, ...], dtype: DTypeLike) -> ArrayLike:
        if len(shape) != 4 or shape[2] != shape[3]:
            raise ValueError(f"Bilinear needs a 2-D convolution's square kernel, got {shape}.")
        side = 1 - abs(np.arange(shape[2]) - (shape[2] - 1) / 2) / math.ceil(shape[2] / 2)
        return np.broadcast_to(np.outer(side, side), shape)
