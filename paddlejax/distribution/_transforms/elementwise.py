"""Transforms of each entry by itself."""

import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import (
    NONZERO,
    REAL,
    Numbers,
    Shape,
    common_shape,
    parameters,
)
from paddlejax.distribution._ends import inward, unbounded
from paddlejax.distribution._special.exact import divide
from paddlejax.distribution._special.logs import log_ratio
from paddlejax.distribution._special.split import Split, logit
from paddlejax.distribution._transforms.base import Transform


class _OntoInterval(Transform):
    _image: ClassVar[tuple[float, float]]
    _rises = True

    def _into_image(self, y: Array) -> tuple[Array, Array]:
        side = (y >= self._image[1]).astype(jnp.int32) - (y <= self._image[0])
        return jnp.where(side == 0, y, 0.5), side

    def _map_ends(self, ends: Array) -> Array:
        return inward(self.forward(ends))


class AbsTransform(Transform):
    """`|x|`. As in Paddle, the inverse and its log-determinant are pairs, for `-y` and `y`.

    >>> [float(x) for x in AbsTransform().inverse(2.0)]
    [-2.0, 2.0]
    """

    @property
    def _injective(self) -> bool:
        return False

    def _forward(self, x: Array) -> Array:
        return abs(x)

    def _inverse(self, y: Array) -> Any:
        return -y, y

    def _inverse_log_det_jacobian(self, y: Array) -> Any:
        return jnp.zeros_like(y), jnp.zeros_like(y)

    def _map_ends(self, ends: Array) -> Array:
        least = jnp.maximum(jnp.maximum(ends[0], -ends[1]), 0)
        return inward(jnp.stack([least, abs(ends).max(0)]))


class AffineTransform(Transform):
    """`y = loc + scale * x`, with the log-determinant `ln |scale|`.

    Args:
        loc: The shift. It broadcasts against `scale` and the input.
        scale: The factor, of either sign. 0 is refused, or under `jit` gives NaN.

    >>> float(AffineTransform(1.0, 2.0).forward(3.0))
    7.0
    """

    def __init__(self, loc: Numbers, scale: Numbers) -> None:
        constraints = {"loc": REAL, "scale": NONZERO}
        self.loc, self.scale = parameters(type(self).__name__, constraints, loc=loc, scale=scale)

    @property
    def _affine(self) -> bool:
        return True

    @property
    def _valid_scale(self) -> Array:
        return jnp.where(REAL.holds(self.loc), _nonzero(self.scale), jnp.nan)

    def _forward(self, x: Array) -> Array:
        return self.loc + self._valid_scale * x

    def _inverse(self, y: Array) -> Array:
        return divide(y - self.loc, self._valid_scale)

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        return jnp.log(abs(self._valid_scale)) + jnp.zeros_like(x)

    def _forward_shape(self, shape: Shape) -> Shape:
        return common_shape(type(self).__name__, input=shape, scale=self.scale.shape)

    _inverse_shape = _forward_shape

    def _bound_to(self, shape: Shape) -> Self:
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape), self)


class ExpTransform(_OntoInterval):
    """`y = exp(x)`, with the log-determinant `x`.

    >>> float(ExpTransform().forward_log_det_jacobian(3.0))
    3.0
    """

    _image = 0, math.inf

    def _forward(self, x: Array) -> Array:
        return jnp.exp(x)

    def _inverse(self, y: Array) -> Array:
        return jnp.log(y)

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        return x


class PowerTransform(_OntoInterval):
    """`y = x ** power` for `x > 0`, with the log-determinant `ln |power| + (power - 1) ln x`.

    Args:
        power: The exponent, which broadcasts against the input. 0 is refused, or under `jit` gives
            NaN.

    >>> print(f"{PowerTransform(2.0).forward(3.0):.4f}")
    9.0000
    """

    _image = 0, math.inf
    _rises = False

    def __init__(self, power: Numbers) -> None:
        (self.power,) = parameters(type(self).__name__, {"power": NONZERO}, power=power)

    def _forward(self, x: Array) -> Array:
        return x ** _nonzero(self.power)

    def _inverse(self, y: Array) -> Array:
        return y ** (1 / _nonzero(self.power).astype(y.dtype))

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        flat = (x == 0) & (self.power == 1)
        growth = (self.power - 1) * jnp.log(jnp.where(flat, 1, abs(x)))
        return jnp.log(abs(_nonzero(self.power))) + growth

    def _map_ends(self, ends: Array) -> Array:
        # Over both signs a power is not monotonic.
        inner = inward(self.forward(ends))
        return jnp.where(ends[0] >= 0, inner, unbounded(inner.shape[1:], inner.dtype))

    def _forward_shape(self, shape: Shape) -> Shape:
        return common_shape(type(self).__name__, input=shape, power=self.power.shape)

    _inverse_shape = _forward_shape

    def _bound_to(self, shape: Shape) -> Self:
        return self._replace(power=jnp.broadcast_to(self.power, shape))


class SigmoidTransform(_OntoInterval):
    """The logistic function `y = 1 / (1 + exp(-x))`, whose inverse is the logit.

    The log-determinant `ln y + ln(1 - y)` is computed as `-softplus(-x) - softplus(x)`, which stays
    finite where `y` rounds to 0 or 1.

    >>> float(SigmoidTransform().forward(0.0))
    0.5
    """

    _image = 0, 1

    def _forward(self, x: Array) -> Array:
        return Split.from_logit(x).p

    def _inverse(self, y: Array) -> Array:
        return logit(Split.of(y))

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        odds = Split.from_logit(x)
        return odds.log_p + odds.log_q


class SoftplusTransform(_OntoInterval):
    """`y = ln(1 + exp(x))`, whose inverse is `y + ln(1 - exp(-y))` and whose slope is `sigmoid(x)`.

    >>> print(f"{SoftplusTransform().inverse(1e-30):.4f}")  # ln(1e-30)
    -69.0776
    """

    _image = 0, math.inf

    def _forward(self, x: Array) -> Array:
        return -Split.from_logit(x).log_q

    def _inverse(self, y: Array) -> Array:
        return y - self._inverse_log_det_jacobian(y)

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        return Split.from_logit(x).log_p

    def _inverse_log_det_jacobian(self, y: Array) -> Array:
        return -Split.from_log(-y).log_q


class TanhTransform(_OntoInterval):
    """`y = tanh(x)`, whose inverse is `ln((1 + y) / (1 - y)) / 2`.

    The log-determinant is `ln(1 - y²)`. From `|x| = 1` on it is computed as
    `2 (ln 2 - |x| - ln(1 + exp(-2 |x|)))`, which stays finite where `y` rounds to 1.

    >>> print(f"{TanhTransform().forward_log_det_jacobian(50.0):.3f}")  # ln 4 - 100
    -98.614
    """

    _image = -1, 1

    def _forward(self, x: Array) -> Array:
        return jnp.tanh(x)

    def _inverse(self, y: Array) -> Array:
        return log_ratio(1 + y, 1 - y, 2 * y) / 2

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        near = abs(x) < 1
        inner = jnp.log1p(-(jnp.tanh(jnp.where(near, x, 0)) ** 2))
        return jnp.where(near, inner, 2 * (math.log(2) - abs(x) - jnp.log1p(jnp.exp(-2 * abs(x)))))


def _nonzero(parameter: Array) -> Array:
    return jnp.where(NONZERO.holds(parameter), parameter, jnp.nan)
