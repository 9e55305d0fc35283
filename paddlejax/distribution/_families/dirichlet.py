"""The Dirichlet distribution."""

import math
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import POSITIVE, ROUNDING_ALLOWED, Numbers, Shape, check_rank
from paddlejax.distribution._ends import inner_ends
from paddlejax.distribution._exponential_family import ExponentialFamily
from paddlejax.distribution._family import Family, closed_kl, statistic
from paddlejax.distribution._sampling.gamma import gamma, gamma_with_share, up_to_a_factor
from paddlejax.distribution._special.exact import (
    Point,
    clip,
    clip_finite,
    divide,
    divide_or_zero,
    finite_or_zero,
    flat,
    moderate_product_minus,
    rounded,
)
from paddlejax.distribution._special.logs import deviance
from paddlejax.distribution._special.masses import (
    dirichlet_score,
    gamma_entropy,
    gamma_log_density,
    log_scaled_share,
)
from paddlejax.distribution._special.simplex import (
    proportions,
    rescaled,
)
from paddlejax.distribution._special.stirling import (
    central_difference,
    digamma,
    digamma_remainder,
    factorial_remainder,
    remainder_divergence,
)


class Dirichlet(Family, ExponentialFamily):
    """The Dirichlet distribution, over vectors of `K` probabilities.

        p(x) = Γ(Σ a) Π x^(a - 1) / Γ(a)

    A draw is a vector of gamma variates over its sum, with their implicit gradients. A value counts
    as on the simplex if its sum is within 1e-4 of 1, or within its rounding if it has 16 bits. The
    mode is NaN if a concentration is under 1, and the mean if all are 1.

    Args:
        concentration: `a`, positive, of shape `[*batch, K]`.

    >>> Dirichlet([1.0, 1.0, 2.0]).mean.tolist()
    [0.25, 0.25, 0.5]
    """

    _constraints: ClassVar = {"concentration": POSITIVE}

    def __init__(self, concentration: Numbers) -> None:
        (self.concentration,) = self._read(concentration=concentration)
        check_rank(type(self).__name__, "concentration", self.concentration.shape, 1)

    @property
    def batch_shape(self) -> Shape:
        return self.concentration.shape[:-1]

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
        """`Σ G(a) - G(Σ a) - (K - 1) ψ(Σ a)`.

        `G(a) = a + ln Γ(a) + (1 - a) ψ(a)` is the entropy of `Gamma(a, 1)`.
        """
        total = self.concentration.sum(-1)
        whole = gamma_entropy(total) + (self.event_shape[0] - 1) * digamma(total)
        return flat(gamma_entropy, self.concentration).sum(-1) - whole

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
        return self._shares(*gamma(shape + self.event_shape, key, self.concentration))

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        a = self.concentration
        body, log_shrink, log_shares = gamma_with_share(shape + self.event_shape, key, a)
        return self._shares(body, log_shrink), dirichlet_score(a, log_shares, -1)

    def _shares(self, body: Array, log_shrink: Array) -> Array:
        return clip(
            proportions(up_to_a_factor(body, log_shrink, -1)).p, jnp.finfo(self.dtype).tiny, 1
        )

    def _inner_ends(self) -> Array:
        return inner_ends(0, 1, self.concentration.shape, self.dtype)

    def _log_prob(self, x: Array) -> Array:
        return _log_density(self.concentration, x)


def _over_classes(term: Callable[[Array, Array, Array], Array], a: Array, x: Array) -> Array:
    """`term(a, m - a, ln(m / a))` for each class, where `m` is `x` scaled to the sum of `a`."""

    def of_class(a: Array, total: Array, x: Array, scaled: Array, excess: Array) -> Array:
        return term(a, excess, log_scaled_share(a, total, x, scaled, excess))

    return flat(of_class, a, a.sum(-1, keepdims=True), x, *rescaled(x, a))


@jax.custom_jvp
def _log_density(a: Array, x: Array) -> Array:
    """The saddle-point form, with `A = Σ a`, `K` classes and `g` the `gamma_log_density`:

    ln p(x) = Σ g(a, A x) + S(A) + (K - 1) ln A
    """
    total = a.sum(-1)
    whole = factorial_remainder(total) + (a.shape[-1] - 1) * jnp.log(total)
    return _over_classes(gamma_log_density, a, x).sum(-1) + whole


@_log_density.defjvp
def _log_density_jvp(primals: Point, tangents: Point) -> tuple[Array, Array]:
    """`∂/∂a = ln x + ψ(A) - ψ(a) = ln(A x / a) + h'(A) - h'(a)`, and `∂/∂x = (a - 1) / x`."""
    (a, x), (da, dx) = primals, tangents
    own = _over_classes(lambda a, _, share: finite_or_zero(share) - digamma_remainder(a), a, x)
    # Scaling x to the simplex changes its logarithm by nothing, but does change the derivative.
    total_x = x.sum(-1, keepdims=True)
    by_a = (
        own + digamma_remainder(a.sum(-1, keepdims=True)) + (total_x - lax.stop_gradient(total_x))
    )
    return _log_density(a, x), (da * by_a + dx * clip_finite(divide_or_zero(a - 1, x))).sum(-1)


@closed_kl(Dirichlet)
def _kl(p: Dirichlet, q: Dirichlet) -> Array:
    """The Bregman divergence of the log-normaliser. For concentrations `a` of `p` and `b` of `q`:

        KL = ln Γ(Σa) - ln Γ(Σb) + Σ (ln Γ(b) - ln Γ(a) + (a - b) (ψ(a) - ψ(Σa)))
           = Σ D(b, a Σb / Σa) + Σ B(b, a) - B(Σb, Σa)

    The first line is in Penny (2001), "KL-divergences of Normal, Gamma, Dirichlet and Wishart
    densities". The second puts in `ln Γ(a) = a ln a - a + h(a)`, which leaves the deviance `D` and
    `B`, the Bregman divergence of `h`. If one class dwarfs the rest, its `B` cancels against that
    of the sums, so `central_difference` takes those two as a central difference.
    """
    (classes,) = p.event_shape
    a, b = (r.concentration.reshape(math.prod(p.batch_shape), classes) for r in (p, q))
    # The last axis is the one that gets vectorised, so a few classes go first.
    axis = -1 if jax.export.is_symbolic_dim(classes) or classes > 64 else 0
    if axis == 0:
        # Unless they are flat, XLA leaves the entries where they lie.
        a, b = (lax.optimization_barrier(x.T.ravel()).reshape(x.shape[::-1]) for x in (a, b))
    total = a.sum(axis, keepdims=True)
    scale = divide(b.sum(axis, keepdims=True), total)
    excess = moderate_product_minus(a, scale, b)
    # The excesses must sum to 0. What they do sum to is the rounding of the scale.
    excess -= lax.stop_gradient(a * rounded(excess.sum(axis, keepdims=True) / total))
    # The barrier keeps these products from becoming selections, which a CPU would not fuse.
    top = rounded((a > 0.75 * total).astype(a.dtype))
    b_top, a_top = ((top * x).sum(axis) for x in (b, a))
    of_rest = tuple(((1 - top) * x).sum(axis) for x in (b, a, b - a))
    start, end, length = central_difference((b_top, a_top, b_top - a_top), of_rest)
    # With no such class, the start is a point at which B is 0.
    start = (*(jnp.where(a_top > 0, x, 1) for x in start[:2]), start[2])
    at_start, at_end = flat(remainder_divergence, *map(jnp.stack, zip(start, end, strict=True)))
    each = deviance(b, a * scale, excess) + jnp.where(top, 0, remainder_divergence(b, a, b - a))
    return (rounded(each).sum(axis) + divide(at_start - at_end, length)).reshape(p.batch_shape)
