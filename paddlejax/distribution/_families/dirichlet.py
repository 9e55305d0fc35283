"""The Dirichlet distribution."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import POSITIVE, ROUNDING_ALLOWED, Numbers, Shape, check_rank
from paddlejax.distribution._exponential_family import ExponentialFamily, Point
from paddlejax.distribution._family import Family, closed_kl, statistic
from paddlejax.distribution._sampling.gamma import gamma_proportions
from paddlejax.distribution._special.exact import divide, divide_or_zero, finite_or_zero
from paddlejax.distribution._special.masses import (
    gamma_entropy,
    gamma_log_density,
    log_scaled_share,
)
from paddlejax.distribution._special.simplex import proportion_deviance, proportions, rescaled
from paddlejax.distribution._special.stirling import (
    digamma,
    digamma_remainder,
    factorial_remainder,
    remainder_divergence,
)


class Dirichlet(Family, ExponentialFamily):
    """A distribution over probability vectors, with the classes on the last axis.

    A value counts as on the simplex if its sum is within 1e-4 of 1, or within its rounding if it
    has 16 bits. The mode is NaN if a concentration is under 1, and the mean if all are 1.
    """

    _constraints: ClassVar = {"concentration": POSITIVE}

    def __init__(self, concentration: Numbers):
        (self.concentration,) = self._read(concentration=concentration)
        check_rank(type(self).__name__, "concentration", self.concentration.shape, 1)

    @property
    def event_shape(self) -> Shape:
        return self.concentration.shape[-1:]

    @property
    @statistic
    def mean(self) -> Array:
        return proportions(self.concentration).p

    @property
    @statistic
    def variance(self) -> Array:
        share = proportions(self.concentration)
        return divide(share.p * share.q, self.concentration.sum(-1, keepdims=True) + 1)

    @property
    @statistic
    def mode(self) -> Array:
        surplus = self.concentration - 1
        flat = (surplus == 0).all(-1, keepdims=True)
        peak = proportions(jnp.where(flat, 1, abs(surplus))).p
        return jnp.where((surplus >= 0).all(-1, keepdims=True), peak, jnp.nan)

    @statistic
    def entropy(self) -> Array:
        return dirichlet_entropy(self.concentration, -1)

    @property
    def natural_parameters(self) -> Point:
        return (self.concentration,)

    def log_normalizer(self, *natural: Array) -> Array:
        return lax.lgamma(natural[0]).sum(-1) - lax.lgamma(natural[0].sum(-1))

    @property
    def mean_carrier_measure(self) -> Array:
        a = self.concentration
        return (digamma(a.sum(-1, keepdims=True)) - digamma(a)).sum(-1)

    def _supports(self, x: Array) -> Array:
        return (x >= 0).all(-1) & (abs(x.sum(-1) - 1) <= ROUNDING_ALLOWED)

    def _widened(self, x: Array, rounding: float) -> Array:
        total = x.sum(-1, keepdims=True)
        return x / lax.stop_gradient(jnp.where(abs(total - 1) <= rounding, total, 1))

    def _stand_in(self) -> float:
        return 1 / self.event_shape[0]

    def _draw(self, key: Array, shape: Shape) -> Array:
        draws = gamma_proportions(key, shape + self.event_shape, self.concentration, -1)
        return jnp.maximum(proportions(draws).p, jnp.finfo(self.dtype).tiny)

    def _log_prob(self, x: Array) -> Array:
        return _log_density(self.concentration, x)


def dirichlet_entropy(a: Array, axis: int) -> Array:
    total = a.sum(axis)
    whole = gamma_entropy(total) + (a.shape[axis] - 1) * digamma(total)
    return gamma_entropy(a).sum(axis) - whole


def dirichlet_kl(a: Array, b: Array, axis: int) -> Array:
    """`KL(Dirichlet(a) || Dirichlet(b))`.

    It is the deviance of the proportions, plus each class's `remainder_divergence`, less that of
    the sums. Where one class dwarfs the rest, its term and the sums' nearly cancel. Their
    difference is then read off a longer secant through the same midpoint.
    """
    positions = lax.broadcasted_iota(jnp.int32, a.shape, axis % a.ndim)
    top = positions == a.argmax(axis, keepdims=True)
    a_top, b_top, d_top = (jnp.where(top, x, 0).sum(axis) for x in (a, b, b - a))
    a_rest, b_rest, d_rest = (jnp.where(top, 0, x).sum(axis) for x in (a, b, b - a))
    share = jnp.maximum(a_rest / a_top, b_rest / b_top)
    shortest = 2 * float(jnp.finfo(a.dtype).eps) ** (1 / 3)
    stretch = lax.stop_gradient(shortest / jnp.clip(share, 1e-30, shortest))

    def along(t: Array) -> Array:
        return remainder_divergence(b_top + t * b_rest, a_top + t * a_rest, d_top + t * d_rest)

    lesser = jnp.where(top, 0, remainder_divergence(b, a, b - a))
    both = divide(along((1 - stretch) / 2) - along((1 + stretch) / 2), stretch)
    return proportion_deviance(b, a, axis) + lesser.sum(axis) + both


def _scaled_point(a: Array, x: Array) -> tuple[Array, Array]:
    """`m - a` and `ln(m / a)`, where `m` is `x` scaled to the sum of `a`."""
    a, x = jnp.broadcast_arrays(a, x)
    scaled, excess = rescaled(x, a)
    return excess, log_scaled_share(a, a.sum(-1, keepdims=True), x, scaled, excess)


@jax.custom_jvp
def _log_density(a: Array, x: Array) -> Array:
    total = a.sum(-1)
    whole = factorial_remainder(total) + (a.shape[-1] - 1) * jnp.log(total)
    return gamma_log_density(a, *_scaled_point(a, x)).sum(-1) + whole


@_log_density.defjvp
def _log_density_jvp(primals: Point, tangents: Point) -> tuple[Array, Array]:
    (a, x), (da, dx) = primals, tangents
    # Scaling x to the simplex changes its logarithm by nothing, but not the derivative of that.
    total_x = x.sum(-1, keepdims=True)
    log_share = finite_or_zero(_scaled_point(a, x)[1]) + (total_x - lax.stop_gradient(total_x))
    by_a = log_share + (digamma_remainder(a.sum(-1, keepdims=True)) - digamma_remainder(a))
    return _log_density(a, x), (da * by_a + dx * divide_or_zero(a - 1, x)).sum(-1)


@closed_kl(Dirichlet)
def _kl(p: Dirichlet, q: Dirichlet) -> Array:
    return dirichlet_kl(p.concentration, q.concentration, -1)
