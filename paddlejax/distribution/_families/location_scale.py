"""What the families with a `loc` and a `scale` share."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import POSITIVE, REAL, Numbers, Shape
from paddlejax.distribution._family import ScalarFamily, statistic
from paddlejax.distribution._special.exact import divide, product_minus, two_sum


class LocationScale(ScalarFamily):
    _constraints: ClassVar = {"loc": REAL, "scale": POSITIVE}

    def __init__(self, loc: Numbers, scale: Numbers, name: str | None = None) -> None:
        self.loc, self.scale = self._read(loc=loc, scale=scale)
        self.name = name or type(self).__name__

    @property
    def variance(self) -> Array:
        return self.stddev**2

    @property
    @statistic
    def mode(self) -> Array:
        return self.loc

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        standard = self._replace(loc=jnp.zeros_like(self.loc), scale=jnp.ones_like(self.scale))
        z = standard._draw(key, shape)
        return self._draw(key, shape), standard._log_prob(z) - jnp.log(self.scale)

    def _standardized(self, x: Array) -> Array:
        return divide(x - self.loc, self.scale)

    def _standardized_error(self, x: Array) -> Array:
        """What rounding takes from `_standardized`, for a tail that would magnify it."""
        gap, dropped = two_sum(x, -self.loc)
        residue = dropped - product_minus(self._standardized(x), self.scale, gap)
        return lax.stop_gradient(divide(residue, self.scale))

    def _placed(self, z: Array) -> Array:
        return self.loc + self.scale * z
