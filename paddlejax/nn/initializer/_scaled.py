"""Initializers whose variance follows from a weight's fans."""

import dataclasses
import math
from typing import Any

from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.checks import check_choice, check_number
from paddlejax.nn.initializer._base import Initializer
from paddlejax.nn.initializer._random import Normal, Uniform

_LINEAR = (
    "linear",
    "sigmoid",
    *(name.format(n) for n in "123" for name in ("conv{}d", "conv{}d_transpose")),
    *(f"conv_transpose{n}d" for n in "123"),
)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a deviation that makes up for an activation. `param` is a leaky ReLU's slope.

    >>> calculate_gain("leaky_relu", 1.0)
    1.0
    """
    slope = 0.01 if param is None else check_number("param", param)
    gains = {"relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2))}
    gains |= {"tanh": 5 / 3, "selu": 3 / 4, **dict.fromkeys(_LINEAR, 1.0)}
    check_choice("nonlinearity", nonlinearity, gains)
    return gains[nonlinearity]


def fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """In Paddle a matrix is `[in, out]`, and anything larger is `[out, in, *window]`."""
    if len(shape) > 2:
        window = math.prod(shape[2:])
        return shape[1] * window, shape[0] * window
    return (shape[0], shape[-1]) if shape else (1, 1)


def _centred(std: float, is_uniform: bool) -> Initializer:
    return Uniform(-std * math.sqrt(3), std * math.sqrt(3)) if is_uniform else Normal(0.0, std)


@dataclasses.dataclass(frozen=True)
class _Xavier(Initializer):
    fan_in: float | None = None
    fan_out: float | None = None
    gain: float = 1.0
    name: str | None = None

    def values(self, key: Any, shape: tuple[int, ...], dtype: DTypeLike) -> ArrayLike:
        pairs = zip((self.fan_in, self.fan_out), fans(shape), strict=True)
        total = sum(own if given is None else given for given, own in pairs)
        std = self.gain * math.sqrt(2 / total) if total else 0.0
        return _centred(std, isinstance(self, XavierUniform)).values(key, shape, dtype)


class XavierNormal(_Xavier):
    """Normal, with a deviation of `gain * sqrt(2 / (fan_in + fan_out))`.

    Glorot and Bengio (2010), "Understanding the difficulty of training deep feedforward neural
    networks".

    Args:
        fan_in, fan_out: Default: a matrix's rows and columns, or for a convolution its input and
            output channels times the size of its window.
        gain: As from `calculate_gain`.

    >>> import jax
    >>> XavierNormal()(jax.random.key(0), (2, 2)).shape
    (2, 2)
    """


class XavierUniform(_Xavier):
    """Uniform, with the deviation of `XavierNormal`.

    Args:
        fan_in, fan_out, gain: As for `XavierNormal`.

    >>> import jax
    >>> bool(abs(XavierUniform(300, 300)(jax.random.key(0), (4,))).max() <= 0.1)
    True
    """


@dataclasses.dataclass(frozen=True)
class _Kaiming(Initializer):
    fan_in: float | None = None
    negative_slope: float = 0.0
    nonlinearity: str = "relu"
    mode: str = "fan_in"

    def __post_init__(self) -> None:
        calculate_gain(self.nonlinearity, self.negative_slope)
        check_choice("mode", self.mode, ("fan_in", "fan_out"))
        if self.mode == "fan_out" and self.fan_in is not None:
            raise ValueError('fan_in cannot be given with mode="fan_out".')

    def values(self, key: Any, shape: tuple[int, ...], dtype: DTypeLike) -> ArrayLike:
        fan = fans(shape)[self.mode == "fan_out"] if self.fan_in is None else self.fan_in
        std = calculate_gain(self.nonlinearity, self.negative_slope) / math.sqrt(fan or 1)
        return _centred(std, isinstance(self, KaimingUniform)).values(key, shape, dtype)


class KaimingNormal(_Kaiming):
    """Normal, with a deviation of `gain / sqrt(fan)`.

    He et al. (2015), "Delving Deep into Rectifiers".

    Args:
        fan_in: Default: as for `XavierNormal`.
        negative_slope, nonlinearity: The arguments of `calculate_gain`.
        mode: `"fan_in"` keeps the variance of the values, and `"fan_out"` that of the gradients.

    >>> import jax
    >>> KaimingNormal()(jax.random.key(0), (2, 2)).shape
    (2, 2)
    """


class KaimingUniform(_Kaiming):
    """Uniform, with the deviation of `KaimingNormal`.

    Args:
        fan_in, negative_slope, nonlinearity, mode: As for `KaimingNormal`.

    >>> import jax
    >>> bool(abs(KaimingUniform(600)(jax.random.key(0), (4,))).max() <= 0.1)
    True
    """
