"""The LKJ distribution, over the Cholesky factors of correlation matrices."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax._core.checks import check_choice, check_count
from paddlejax.distribution._arguments import POSITIVE, ROUNDING_ALLOWED, Numbers, Shape
from paddlejax.distribution._family import Family, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._sampling.gamma import gamma
from paddlejax.distribution._special.exact import divide
from paddlejax.distribution._special.logs import expm1
from paddlejax.distribution._special.stirling import log_half_step, log_rising


class LKJCholesky(Family):
    """The LKJ distribution, over the lower Cholesky factors `L` of correlation matrices.

    The matrix `L Lᵀ` has a density in proportion to `det(L Lᵀ)^(concentration - 1)`. With the
    Jacobian, and rows `i` counted from 0, the entries of `L` below the diagonal have the density

        p(L) = Π L[i, i]^(2 a - 2) Γ(a + b) / (π^b Γ(a))
        a = concentration + (dim - 1 - i) / 2,  b = i / 2

    The rows are independent unit vectors, and `L[i, i]²` is `Beta(a, b)`. Lewandowski, Kurowicka
    and Joe (2009), "Generating random correlation matrices based on vines and extended onion
    method".

    Args:
        dim: The number of rows and columns, at least 2.
        concentration: Positive, in the batch shape. 1 is uniform over correlation matrices, and
            more favours the identity. Under 1 the mode is NaN.
        sample_method: `"onion"` or `"cvine"`. Paddle's two methods aim at this one distribution, so
            both names give the same draws.

    >>> LKJCholesky(2, concentration=3.0).mode.tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    static_fields = ("dim", "sample_method")
    _constraints: ClassVar = {"concentration": POSITIVE}

    def __init__(
        self, dim: int = 2, concentration: Numbers = 1.0, sample_method: str = "onion"
    ) -> None:
        check_count("dim", dim, 2)
        check_choice("sample_method", sample_method, ("onion", "cvine"))
        (self.concentration,) = self._read(concentration=concentration)
        self.dim, self.sample_method = int(dim), sample_method

    @property
    def batch_shape(self) -> Shape:
        return self.concentration.shape

    @property
    def event_shape(self) -> Shape:
        return self.dim, self.dim

    @property
    @statistic
    def mean(self) -> Array:
        square, log_shortfall = self._diagonal_moments()
        return self._identity * (jnp.sqrt(square) * jnp.exp(log_shortfall))[..., None]

    @property
    @statistic
    def variance(self) -> Array:
        (a, b), (square, log_shortfall) = self._row_parameters(), self._diagonal_moments()
        below = jnp.tri(self.dim, k=-1, dtype=self.dtype) * divide(0.5, a + b)[..., None]
        return below - self._identity * (square * expm1(2 * log_shortfall))[..., None]

    @property
    @statistic
    def mode(self) -> Array:
        return jnp.where(self.concentration[..., None, None] >= 1, self._identity, jnp.nan)

    @statistic
    def entropy(self) -> Array:
        """The sum over the rows of `(a - 1) (ψ(a + b) - ψ(a)) + ln(π^b Γ(a) / Γ(a + b))`."""
        a, b = self._row_parameters()
        _, slope = jax.jvp(lambda a: log_rising(a, b), (a,), (a - 1,))
        return slope.sum(-1) + self._log_normalizer()

    @property
    def _identity(self) -> Array:
        return jnp.eye(self.dim, dtype=self.dtype)

    def _row_parameters(self) -> tuple[Array, Array]:
        """The square of each row's diagonal entry is `Beta(a, b)`."""
        b = jnp.arange(self.dim, dtype=self.dtype) / 2
        return self.concentration[..., None] + b[::-1], b

    def _diagonal_moments(self) -> tuple[Array, Array]:
        """For each diagonal entry `x`, `E[x²] = a / (a + b)` and `ln(E[x] / √E[x²])`."""
        a, b = self._row_parameters()
        return divide(a, a + b), log_half_step(a) - log_half_step(a + b)

    def _log_normalizer(self) -> Array:
        a, b = self._row_parameters()
        return (b * math.log(math.pi) - log_rising(a, b)).sum(-1)

    def _supports(self, x: Array) -> Array:
        lower = (jnp.triu(x, 1) == 0).all(-1) & (x.diagonal(0, -2, -1) > 0)
        return (lower & (abs((x**2).sum(-1) - 1) <= ROUNDING_ALLOWED)).all(-1)

    def _widened(self, x: Array, rounding: float) -> Array:
        length = jnp.sqrt(lax.stop_gradient(x**2).sum(-1, keepdims=True))
        return x / jnp.where(abs(length - 1) <= rounding, length, 1)

    def _stand_in(self) -> Array:
        return self._identity

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._scored_draw(key, shape)[0]

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        """The Bartlett decomposition of a Wishart matrix, with its rows scaled to unit length.

        Before scaling, the entries below the diagonal are standard normal, and the square of each
        diagonal entry is chi-squared with `2 a` degrees of freedom.
        """
        (normal_key, gamma_key), a = jax.random.split(key), self._row_parameters()[0]
        body, log_shrink = gamma((*shape, self.dim), gamma_key, a)
        # A diagonal entry that underflowed would leave the support.
        floor = math.log(jnp.finfo(self.dtype).tiny) + 16
        diagonal = jnp.sqrt(2 * body) * jnp.exp(jnp.maximum(log_shrink / 2, floor))
        below = jnp.tril(noise.normal(normal_key, shape + self.event_shape, self.dtype), -1)
        rows = below + self._identity * diagonal.at[..., 0].set(1)[..., None]
        odds = jnp.log((below[..., 1:, :] ** 2).sum(-1) / (2 * body[..., 1:])) - log_shrink[..., 1:]
        log_prob = ((1 - a[..., 1:]) * jax.nn.softplus(odds)).sum(-1) - self._log_normalizer()
        return rows * lax.rsqrt((rows**2).sum(-1, keepdims=True)), log_prob

    def _log_prob(self, x: Array) -> Array:
        powers = 2 * (self._row_parameters()[0] - 1)
        return (powers * jnp.log(x.diagonal(0, -2, -1)))[..., 1:].sum(-1) - self._log_normalizer()
