"""The beta distribution."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import POSITIVE, Numbers, Shape
from paddlejax.distribution._exponential_family import ExponentialFamily
from paddlejax.distribution._family import ScalarFamily, closed_kl, statistic
from paddlejax.distribution._quantiles import continuous_quantile
from paddlejax.distribution._sampling.gamma import gamma, gamma_with_share, up_to_a_factor
from paddlejax.distribution._special.exact import (
    Point,
    clip,
    clip_finite,
    divide,
    divide_or_zero,
    finite_or_zero,
    product_minus,
    rounded,
)
from paddlejax.distribution._special.logs import deviance
from paddlejax.distribution._special.masses import (
    beta_excess,
    dirichlet_score,
    gamma_entropy,
    gamma_log_density,
    log_scaled_share,
)
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._special.stirling import (
    central_difference,
    digamma,
    digamma_remainder,
    factorial_remainder,
    remainder_divergence,
)
from paddlejax.distribution._special.tails import beta_tails


class Beta(ScalarFamily, ExponentialFamily):
    """The beta distribution on `[0, 1]`.

        p(x) = x^(alpha - 1) (1 - x)^(beta - 1) Γ(alpha + beta) / (Γ(alpha) Γ(beta))

    A draw is `X / (X + Y)` for gamma variates of shapes `alpha` and `beta`, with their implicit
    gradients. The mode is NaN if both parameters are under 1, and 1/2 if both are 1.

    Args:
        alpha: The positive concentration that favours 1.
        beta: The one that favours 0. The two broadcast to the batch shape.

    >>> print(f"{Beta(2.0, 6.0).mean:.4f}")
    0.2500
    """

    _constraints: ClassVar = {"alpha": POSITIVE, "beta": POSITIVE}

    def __init__(self, alpha: Numbers, beta: Numbers) -> None:
        self.alpha, self.beta = self._read(alpha=alpha, beta=beta)

    @property
    @statistic
    def mean(self) -> Array:
        return _share(self.alpha, self.beta)

    @property
    @statistic
    def variance(self) -> Array:
        a, b = self.alpha, self.beta
        return divide(_share(a, b) * _share(b, a), a + b + 1)

    @property
    @statistic
    def mode(self) -> Array:
        a, b = self.alpha, self.beta
        inside = (a > 1) & (b > 1)
        peak = _share(jnp.where(inside, a - 1, 1), jnp.where(inside, b - 1, 1))
        end = jnp.where((a < 1) & (b < 1), jnp.nan, (1 + jnp.sign(a - b)) / 2)
        return jnp.where(inside, peak, end)

    @statistic
    def entropy(self) -> Array:
        """`G(alpha) + G(beta) - G(alpha + beta) - ψ(alpha + beta)`.

        `G(a) = a + ln Γ(a) + (1 - a) ψ(a)` is the entropy of `Gamma(a, 1)`.
        """
        a, b = self.alpha, self.beta
        return gamma_entropy(a) + gamma_entropy(b) - gamma_entropy(a + b) - digamma(a + b)

    @property
    def natural_parameters(self) -> Point:
        return self.alpha, self.beta

    def log_normalizer(self, *natural: Array) -> Array:
        a, b = natural
        return lax.lgamma(a) + lax.lgamma(b) - lax.lgamma(a + b)

    @property
    def mean_carrier_measure(self) -> Array:
        return 2 * digamma(self.alpha + self.beta) - digamma(self.alpha) - digamma(self.beta)

    def _bounds(self) -> tuple[float, float]:
        return 0, 1

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._first_share(*gamma((2, *shape), key, self._both(shape)))

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        both = self._both(shape)
        body, log_shrink, log_shares = gamma_with_share(both.shape, key, both)
        return self._first_share(body, log_shrink), dirichlet_score(both, log_shares, 0)

    def _both(self, shape: Shape) -> Array:
        return jnp.stack([jnp.broadcast_to(x, shape) for x in (self.alpha, self.beta)])

    def _first_share(self, body: Array, log_shrink: Array) -> Array:
        first, second = up_to_a_factor(body, log_shrink, 0)
        info = jnp.finfo(self.dtype)
        return clip(_share(first, second), info.tiny, 1 - info.epsneg)

    def _log_prob(self, x: Array) -> Array:
        return _log_density(*jnp.broadcast_arrays(self.alpha, self.beta, x))

    def _icdf(self, level: Array) -> Array:
        """Above 1/2 it solves for `1 - x`, whose digits the gradient needs."""
        upper = level > lax.stop_gradient(self)._cdf(jnp.full_like(level, 0.5))
        a, b = self.alpha, self.beta
        mirrored = self._replace(alpha=jnp.where(upper, b, a), beta=jnp.where(upper, a, b))
        x = continuous_quantile(mirrored._tails, Split.of(level).flipped(upper), 1)
        return jnp.where(upper, 1 - x, x)

    def _tails(self, x: Array) -> Split:
        return beta_tails(self.alpha, self.beta, Split.of(x))


def _share(a: Array, b: Array) -> Array:
    """`a / (a + b)`. Near 1 it comes from its complement, whose derivatives do not cancel."""
    lesser = divide(jnp.where(a < b, a, b), a + b)
    return jnp.where(a < b, lesser, 1 - lesser)


def _scaled_point(a: Array, b: Array, x: Array) -> tuple[Array, Array, Array]:
    """`(a + b) x - a`, and the logarithms of `x` and of `1 - x` over their means."""
    total, y = a + b, rounded(1 - x)
    upper = x > 0.5
    nearer = beta_excess(jnp.where(upper, b, a), jnp.where(upper, a, b), jnp.where(upper, y, x))
    excess = jnp.where(upper, -nearer, nearer)
    return (
        excess,
        log_scaled_share(a, total, x, total * x, excess),
        log_scaled_share(b, total, y, total * y, -excess),
    )


@jax.custom_jvp
def _log_density(a: Array, b: Array, x: Array) -> Array:
    """The saddle-point form, with `A = a + b` and `g` the `gamma_log_density`:

    ln p(x) = g(a, A x) + g(b, A (1 - x)) + S(A) + ln A
    """
    excess, log_x, log_y = _scaled_point(a, b, x)
    whole = factorial_remainder(a + b) + jnp.log(a + b)
    return gamma_log_density(a, excess, log_x) + gamma_log_density(b, -excess, log_y) + whole


@_log_density.defjvp
def _log_density_jvp(primals: Point, tangents: Point) -> tuple[Array, Array]:
    """The score: `∂/∂a = ln x + ψ(A) - ψ(a) = ln(A x / a) + h'(A) - h'(a)`, and likewise in `b`.

    `∂/∂x = (a - 1) / x - (b - 1) / (1 - x)`, over one denominator where the terms are large.
    """
    (a, b, x), (da, db, dx) = primals, tangents
    excess, log_x, log_y = _scaled_point(a, b, x)
    whole = digamma_remainder(a + b)
    by_a = finite_or_zero(log_x) + (whole - digamma_remainder(a))
    by_b = finite_or_zero(log_y) + (whole - digamma_remainder(b))
    direct = divide_or_zero(a - 1, x) - divide_or_zero(b - 1, 1 - x)
    by_x = jnp.where((a < 2) | (b < 2), direct, divide_or_zero(2 * x - 1 - excess, x * (1 - x)))
    return _log_density(a, b, x), da * by_a + db * by_b + dx * clip_finite(by_x)


@closed_kl(Beta)
def _kl(p: Beta, q: Beta) -> Array:
    return beta_kl(p.alpha, p.beta, q.alpha, q.beta)


def beta_kl(p_alpha: Array, p_beta: Array, q_alpha: Array, q_beta: Array) -> Array:
    """The Dirichlet's divergence for two classes, with no class axis. `dirichlet._kl` derives it.

    For concentrations `a` of `p` and `b` of `q`:

        KL = Σ D(b, a Σb / Σa) + Σ B(b, a) - B(Σb, Σa)
    """
    (a, a_rest), (b, b_rest) = (
        (jnp.where(p_alpha > p_beta, alpha, beta), jnp.where(p_alpha > p_beta, beta, alpha))
        for alpha, beta in [(p_alpha, p_beta), (q_alpha, q_beta)]
    )
    scale = divide(b + b_rest, a + a_rest)
    excess = product_minus(a_rest, scale, b_rest)
    excess -= lax.stop_gradient((excess + product_minus(a, scale, b)) * (a_rest / (a + a_rest)))
    shares = deviance(b, a * scale, -excess) + deviance(b_rest, a_rest * scale, excess)
    rest = b_rest, a_rest, b_rest - a_rest
    start, end, length = central_difference((b, a, b - a), rest)
    top = divide(remainder_divergence(*start) - remainder_divergence(*end), length)
    return shares + remainder_divergence(*rest) + top
