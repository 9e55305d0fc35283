"""The von Mises distribution."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import NONNEGATIVE, REAL, Numbers, Shape
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._roots import quantile
from paddlejax.distribution._sampling.von_mises import von_mises
from paddlejax.distribution._special.arcs import circle_tails, half_sine, wrapped
from paddlejax.distribution._special.bessel import (
    bessel_divergence,
    circular_entropy,
    circular_variance,
    log_scaled_i0,
    mean_cosine,
)
from paddlejax.distribution._special.exact import clip
from paddlejax.distribution._special.split import Split


class VonMises(ScalarFamily):
    """The von Mises distribution of an angle, in radians.

        p(x) = exp(κ cos(x - loc)) / (2π I₀(κ))

    `log_prob` is periodic, so it takes any angle. Draws lie between -π and π, and `cdf` counts from
    -π. As in torch the moments are circular: the mean is `loc`, and the variance is
    `1 - E cos(x - loc)`. Draws have implicit gradients.

    Args:
        loc: The mean direction.
        concentration: `κ`, at least 0, where the angle is uniform. The two broadcast to the batch
            shape.

    >>> print(f"{VonMises(0.0, 1e6).variance:.4e}")  # 1 - I₁(κ) / I₀(κ) would have one digit.
    5.0000e-07
    """

    _constraints: ClassVar = {"loc": REAL, "concentration": NONNEGATIVE}

    def __init__(self, loc: Numbers, concentration: Numbers) -> None:
        self.loc, self.concentration = self._read(loc=loc, concentration=concentration)

    @property
    @statistic
    def mean(self) -> Array:
        return self.loc

    @property
    @statistic
    def variance(self) -> Array:
        return circular_variance(self.concentration)

    @property
    def mode(self) -> Array:
        return self.mean

    @statistic
    def entropy(self) -> Array:
        """`ln(2π I₀(κ)) - κ I₁(κ) / I₀(κ)`."""
        return circular_entropy(self.concentration)

    def _bounds(self) -> tuple[float, float]:
        return -math.pi, math.pi

    def _supports(self, x: Array) -> Array:
        return jnp.isfinite(x)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._scored_draw(key, shape)[0]

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        angle = von_mises(shape, key, self.concentration)
        mode, correction = wrapped(self.loc)
        x = mode + (angle + correction)
        turns = (x >= math.pi).astype(x.dtype) - (x < -math.pi)
        return x - 2 * math.pi * turns, self._log_density(jnp.sin(angle / 2))

    def _log_prob(self, x: Array) -> Array:
        return self._log_density(half_sine(x, self.loc))

    def _log_density(self, sine: Array) -> Array:
        """With `cos θ - 1 = -2 sin²(θ / 2)`, given that sine."""
        kappa = self.concentration
        return -2 * (kappa * sine) * sine - (log_scaled_i0(kappa) + math.log(2 * math.pi))

    def _tails(self, x: Array) -> Split:
        return circle_tails(self.loc, self.concentration, x)

    def _icdf(self, level: Array) -> Array:
        x = quantile(self._tails, Split.of(level), level + self.loc)
        x = jnp.where(level == 0, -math.pi, jnp.where(level == 1, math.pi, x))
        return clip(x, -math.pi, math.pi)


@closed_kl(VonMises)
def _kl(p: VonMises, q: VonMises) -> Array:
    """For concentrations `a` of `p` and `b` of `q`, `A = I₁(a) / I₀(a)` and `d = p.loc - q.loc`:

        KL = ln(I₀(b) / I₀(a)) + A (a - b cos d)
           = (ln I₀(b) - ln I₀(a) - (b - a) A) + 2 A b sin²(d / 2)

    The first term is the Bregman divergence of `ln I₀`, so neither is negative.
    """
    a, b, sine = p.concentration, q.concentration, half_sine(p.loc, q.loc)
    return bessel_divergence(b, a) + 2 * mean_cosine(a) * (b * sine) * sine
