"""The multivariate normal distribution whose covariance is a diagonal plus a low-rank matrix.

In units of `√D`, the covariance is `I + U Uᵀ`. Woodbury's identity works with the capacitance
matrix `C = I + Uᵀ U`, and forming that squares the condition number. So all here comes from the QR
factorisation of `U` stacked on `I`, in which `Rᵀ R = C`:

    [U; I] = [Q₁; Q₂] R,  (I + U Uᵀ)⁻¹ = I - Q₁ Q₁ᵀ,  Q₂ = R⁻¹
"""

import functools
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import (
    POSITIVE,
    REAL,
    Numbers,
    Shape,
    as_floats,
    check_rank,
    common_shape,
)
from paddlejax.distribution._distribution import kl_divergence, register_kl
from paddlejax.distribution._families.diagonal_normal import (
    MultivariateNormalDiag,
    StructuredNormal,
)
from paddlejax.distribution._family import closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._special.exact import divide, not_negative
from paddlejax.distribution._special.logs import HALF_LOG_2PI, log1p_gap, ratio_deviance

_einsum = functools.partial(jnp.einsum, precision=lax.Precision.HIGHEST)


class _Basis(NamedTuple):
    """`Q₁`, `Q₂` and `ln det R`."""

    upper: Array
    lower: Array
    log_det: Array

    def squares(self, y: Array) -> Array:
        """`yᵀ (I + U Uᵀ)⁻¹ y`, as the squared residual of `[y; 0]` off the columns of `Q`."""
        along = _einsum("...kr,...k->...r", self.upper, y)
        residual = y - _einsum("...kr,...r->...k", self.upper, along)
        # As a `dot`, a batch of matrices this small is slow on a CPU.
        latent = (self.lower * along[..., None, :]).sum(-1)
        return (residual**2).sum(-1) + (latent**2).sum(-1)


class LowRankMultivariateNormal(StructuredNormal):
    """A normal vector of `K` entries with the covariance `W Wᵀ + D`, as in factor analysis.

    A draw is `loc + W z + √D e`, for standard normal `z` and `e`. Densities, entropies and KL
    divergences cost `K R²` for each member of the batch, and form no `K` by `K` matrix.

    Args:
        loc: The mean, `[*batch, K]`.
        cov_factor: `W`, `[*batch, K, R]`.
        cov_diag: The diagonal of `D`, `[*batch, K]`, positive. The batch axes of the three
            broadcast against each other.

    >>> LowRankMultivariateNormal([0.0, 0.0], [[1.0], [2.0]], [1.0, 1.0]).covariance_matrix.tolist()
    [[2.0, 2.0], [2.0, 5.0]]
    """

    _constraints: ClassVar = {"loc": REAL, "cov_factor": REAL, "cov_diag": POSITIVE}

    def __init__(self, loc: Numbers, cov_factor: Numbers, cov_diag: Numbers) -> None:
        owner = type(self).__name__
        given = as_floats(owner, loc=loc, cov_factor=cov_factor, cov_diag=cov_diag)
        center, factor, diagonal = given
        check_rank(owner, "cov_factor", factor.shape, 2)
        size = factor.shape[-2]
        for (name, constraint), value in zip(self._constraints.items(), given, strict=True):
            if value is not factor and value.shape[-1:] not in [(), (1,), (size,)]:
                raise ValueError(
                    f"{owner}: {name} needs an entry for each row of cov_factor; "
                    f"got shapes {value.shape} and {factor.shape}."
                )
            constraint.check(owner, name, value)
        batch = common_shape(
            owner, loc=center.shape[:-1], cov_factor=factor.shape[:-2], cov_diag=diagonal.shape[:-1]
        )
        self.loc, self.cov_diag = (jnp.broadcast_to(x, (*batch, size)) for x in (center, diagonal))
        self.cov_factor = jnp.broadcast_to(factor, batch + factor.shape[-2:])

    @property
    @statistic
    def variance(self) -> Array:
        return (self.cov_factor**2).sum(-1) + self.cov_diag

    @property
    @statistic
    def covariance_matrix(self) -> Array:
        product = _einsum("...ir,...jr->...ij", self.cov_factor, self.cov_factor)
        return product + self._matrix(self.cov_diag)

    @property
    @statistic
    def precision_matrix(self) -> Array:
        scaled = self._basis.upper / self._noise[..., None]
        return self._matrix(1 / self.cov_diag) - _einsum("...ir,...jr->...ij", scaled, scaled)

    @property
    @statistic
    def scale_tril(self) -> Array:
        """The transpose of `R` in the QR factorisation of `Wᵀ` stacked on `√D`."""
        stacked = jnp.concatenate([self.cov_factor.mT, self._matrix(self._noise)], -2)
        lower = _qr(stacked)[1].mT
        return jnp.tril(lower * jnp.sign(lower.diagonal(0, -2, -1))[..., None, :])

    @statistic
    def entropy(self) -> Array:
        """`K ln(2πe) / 2 + Σ ln D / 2 + ln det C / 2`, by the matrix determinant lemma."""
        return (jnp.log(self.cov_diag) / 2 + (0.5 + HALF_LOG_2PI)).sum(-1) + self._basis.log_det

    @property
    def _noise(self) -> Array:
        return jnp.sqrt(self.cov_diag)

    @property
    def _basis(self) -> _Basis:
        *batch, size, rank = self.cov_factor.shape
        identity = jnp.broadcast_to(jnp.eye(rank, dtype=self.dtype), (*batch, rank, rank))
        q, r = _qr(jnp.concatenate([self.cov_factor / self._noise[..., None], identity], -2))
        log_det = jnp.log(abs(r.diagonal(0, -2, -1))).sum(-1)
        return _Basis(q[..., :size, :], q[..., size:, :], log_det)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._scored_draw(key, shape)[0]

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        size, rank = self.cov_factor.shape[-2:]
        own_key, shared_key = jax.random.split(key)
        own = noise.normal(own_key, (*shape, size), self.dtype)
        shared = noise.normal(shared_key, (*shape, rank), self.dtype)
        gap = _einsum("...kr,...r->...k", self.cov_factor, shared) + self._noise * own
        # The draw's residual off Q is that of [e; -z], since [U z; z] lies in the span of Q.
        basis = self._basis
        along = _einsum("...kr,...k->...r", basis.upper, own)
        along -= _einsum("...sr,...s->...r", basis.lower, shared)
        squares = (own**2).sum(-1) + (shared**2).sum(-1) - (along**2).sum(-1)
        return self.loc + gap, self._log_density(squares, basis)

    def _log_prob(self, x: Array) -> Array:
        basis = self._basis
        return self._log_density(basis.squares(divide(x - self.loc, self._noise)), basis)

    def _log_density(self, squares: Array, basis: _Basis) -> Array:
        return -squares / 2 - basis.log_det - (jnp.log(self.cov_diag) / 2 + HALF_LOG_2PI).sum(-1)

    def _of_rank(self, rank: int) -> "LowRankMultivariateNormal":
        widths = [(0, 0)] * self.loc.ndim + [(0, rank - self.cov_factor.shape[-1])]
        return self._replace(cov_factor=jnp.pad(self.cov_factor, widths))


def _qr(matrix: Array) -> tuple[Array, Array]:
    with jax.default_matmul_precision("highest"):
        return lax.linalg.qr(matrix, full_matrices=False)


@closed_kl(LowRankMultivariateNormal)
def _kl(p: LowRankMultivariateNormal, q: LowRankMultivariateNormal) -> Array:
    """In the units of `q`, with its `Q` and `C`, the factor `U` of `p`, and `r = p.D / q.D`:

        2 KL = |p.loc - q.loc|² + Σ φ(r) - Σ r Q₁² + |U|² + ln det C - ln det p.C

    `|·|²` is the quadratic form of the inverse covariance of `q`, summed over columns. For a close
    pair the last four terms cancel to first order. Then let `Δ` be the change of the factor,
    `V = Δ Q₂`, `g = (r - 1) / r`, and `I + N = Q₂ᵀ p.C Q₂`. They equal terms of the second order:

        |Δ|² - Σ V² + Σ g (2 Q₁ V + V² - (r - 1) Q₁²) + (tr N - ln det(I + N))
        N = Q₁ᵀ V + Vᵀ Q₁ + Vᵀ V - (Q₁ + V)ᵀ g (Q₁ + V)
    """
    rank = max(p.cov_factor.shape[-1], q.cov_factor.shape[-1])
    p, q = p._of_rank(rank), q._of_rank(rank)
    basis, unit, growth = q._basis, q._noise[..., None], p.cov_diag - q.cov_diag
    upper, stretch = basis.upper, divide(growth, q.cov_diag)[..., None]
    change, shrink = (p.cov_factor - q.cov_factor) / unit, divide(growth, p.cov_diag)[..., None]
    v = _einsum("...ks,...sr->...kr", change, basis.lower)
    n = _einsum("...kr,...ks->...rs", 2 * upper + v, v)
    n -= _einsum("...kr,...ks->...rs", shrink * (upper + v), upper + v)
    n = (n + n.mT) / 2
    close = ((n**2).sum((-2, -1)) < 0.25) & (abs(shrink) < 1).all((-2, -1))
    wide = close[..., None, None]

    columns = jnp.moveaxis(jnp.where(wide, change, p.cov_factor / unit), -1, 0)
    shift = divide(p.loc - q.loc, q._noise)
    squares = basis.squares(jnp.concatenate([columns, shift[None]])).sum(0)
    second_order = shrink * ((2 * upper + v) * v - stretch * upper**2) - v**2
    entries = jnp.where(wide, second_order, -(1 + stretch) * upper**2).sum((-2, -1))
    log_dets = jnp.where(
        close, _log_det_gap(jnp.where(wide, n, 0)), 2 * (basis.log_det - p._basis.log_det)
    )
    diagonals = ratio_deviance(p.cov_diag, q.cov_diag, growth).sum(-1)
    return not_negative(squares + entries + log_dets + diagonals) / 2


def _log_det_gap(n: Array) -> Array:
    """`tr N - ln det(I + N)`, for a small `N`. With `T` below the diagonal of its Cholesky factor:

    Σ T² + Σ φ(1 + g),  g[i] = N[i, i] - Σ T[i, j]²
    """
    with jax.default_matmul_precision("highest"):
        factor = jnp.linalg.cholesky(jnp.eye(n.shape[-1], dtype=n.dtype) + n)
    below = (jnp.tril(factor, -1) ** 2).sum(-1)
    return (below + log1p_gap(n.diagonal(0, -2, -1) - below)).sum(-1)


@jax.jit
def _low_rank(normal: MultivariateNormalDiag) -> LowRankMultivariateNormal:
    return LowRankMultivariateNormal(
        normal.loc, jnp.zeros_like(normal.loc)[..., None], normal.variance
    )


register_kl(MultivariateNormalDiag, LowRankMultivariateNormal)(
    lambda p, q: kl_divergence(_low_rank(p), q)
)
register_kl(LowRankMultivariateNormal, MultivariateNormalDiag)(
    lambda p, q: kl_divergence(p, _low_rank(q))
)
