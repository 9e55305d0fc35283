"""The multivariate normal distribution."""

import functools
import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from paddlejax._core.checks import working_dtype
from paddlejax.distribution._arguments import (
    POSITIVE,
    REAL,
    Constraint,
    Numbers,
    Shape,
    as_floats,
    check_rank,
    common_shape,
    only_one,
)
from paddlejax.distribution._distribution import expanded
from paddlejax.distribution._family import Family, closed_kl, statistic
from paddlejax.distribution._sampling import noise
from paddlejax.distribution._sharding import on_any_mesh
from paddlejax.distribution._special.logs import HALF_LOG_2PI, ratio_deviance

_HELD = ("scale_tril", "_covariance", "_precision")
_matmul = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)


def _is_factor(x: Any) -> Any:
    above = np.triu(np.ones(x.shape[-2:], bool), 1)
    entries = REAL.holds(x) & (~above | (x == 0))
    return entries.all((-2, -1)) & POSITIVE.holds(x.diagonal(0, -2, -1)).all(-1)


def _is_symmetric(x: Any) -> Any:
    size = abs(x.diagonal(0, -2, -1)) ** 0.5
    return (abs(x - x.mT) <= 1e-3 * size[..., None] * size[..., None, :]).all((-2, -1))


_FACTOR = Constraint(_is_factor, "lower triangular and finite, with a positive diagonal")
_SYMMETRIC = Constraint(_is_symmetric, "symmetric and finite")
_DEFINITE = Constraint(
    jax.jit(lambda x: _is_factor(on_any_mesh(_cholesky, (x, 0)))), "positive definite"
)


class MultivariateNormal(Family):
    """A normal vector of `K` entries. Give `loc` and exactly one of the three matrices.

    With the covariance `L Lᵀ`, a draw is `loc + L z` for a standard normal `z`, and

        ln p(x) = -|L⁻¹ (x - loc)|² / 2 - Σ ln L[i, i] - K ln(2π) / 2

    All three matrices can be read back, whichever was given. One that the batch shares is held and
    solved with once. As a pytree, though, the distribution has a copy for each member, so that
    `vmap` and `scan` can slice it. So pass `jit` the arguments, and build it inside.

    Args:
        loc: The mean, `[*batch, K]`. It broadcasts against the matrix.
        covariance_matrix: `[*batch, K, K]`, symmetric and positive definite.
        precision_matrix: The inverse of the covariance, in the same shape.
        scale_tril: Its Cholesky factor `L`, lower triangular with a positive diagonal.

    >>> MultivariateNormal([0.0, 0.0], scale_tril=[[2.0, 0.0], [1.0, 3.0]]).variance.tolist()
    [4.0, 10.0]
    """

    _constraints: ClassVar = {"loc": REAL, "scale_tril": _FACTOR}
    static_fields = ("_shares", "_is_packed")
    # A matrix that members share is held once, with axes of length 1.
    _shares = _is_packed = False

    def __init__(
        self,
        loc: Numbers,
        covariance_matrix: Numbers | None = None,
        precision_matrix: Numbers | None = None,
        scale_tril: Numbers | None = None,
    ) -> None:
        owner = type(self).__name__
        kind, given = only_one(
            owner,
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )
        center, matrix = as_floats(owner, loc=loc, **{kind: given})
        check_rank(owner, kind, matrix.shape, 2)
        size = matrix.shape[-1]
        if matrix.shape[-2] != size or center.shape[-1:] not in [(), (1,), (size,)]:
            raise ValueError(
                f"{owner}: {kind} must be square and as wide as loc; "
                f"got shapes {matrix.shape} and {center.shape}."
            )
        REAL.check(owner, "loc", center)
        for constraint in [_FACTOR] if kind == "scale_tril" else [_SYMMETRIC, _DEFINITE]:
            constraint.check(owner, kind, matrix)
        batch = common_shape(owner, loc=center.shape[:-1], **{kind: matrix.shape[:-2]})
        factor = matrix if kind == "scale_tril" else _factorize(matrix, kind == "precision_matrix")
        self.loc = jnp.broadcast_to(center, (*batch, size))
        padded = (1,) * (len(batch) + 2 - matrix.ndim) + matrix.shape
        self.scale_tril, source = (jnp.broadcast_to(x, padded) for x in (factor, matrix))
        # The factor is rounded. The KL divergence of a close pair needs what it was made from.
        self._covariance = source if kind == "covariance_matrix" else None
        self._precision = source if kind == "precision_matrix" else None
        if padded[:-2] != batch:
            self._shares = True

    @property
    def scale_tril(self) -> Array:
        """The lower Cholesky factor of the covariance, `[*batch, K, K]`."""
        return self._for_each_member(self._factor)

    @scale_tril.setter
    def scale_tril(self, factor: Array) -> None:
        vars(self)["scale_tril"] = factor

    @property
    def dtype(self) -> np.dtype:
        return working_dtype(jnp.result_type(self.loc, self._factor, float))

    @property
    def batch_shape(self) -> Shape:
        return self.loc.shape[:-1]

    @property
    def event_shape(self) -> Shape:
        return self.loc.shape[-1:]

    @property
    @statistic
    def covariance_matrix(self) -> Array:
        return _matmul(self._lower, self._lower.mT)

    @property
    @statistic
    def precision_matrix(self) -> Array:
        inverse = _inverse(self._lower)
        return _matmul(inverse.mT, inverse)

    @property
    @statistic
    def mean(self) -> Array:
        return self.loc

    @property
    @statistic
    def variance(self) -> Array:
        return (self._lower**2).sum(-1)

    @property
    def mode(self) -> Array:
        return self.mean

    @statistic
    def entropy(self) -> Array:
        """`K ln(2πe) / 2 + Σ ln L[i, i]`."""
        return (jnp.log(self._diagonal) + (0.5 + HALF_LOG_2PI)).sum(-1)

    @property
    def _lower(self) -> Array:
        """The factor, with no gradient for the zeros above its diagonal."""
        return jnp.tril(self._factor)

    @property
    def _diagonal(self) -> Array:
        return self._factor.diagonal(0, -2, -1)

    @property
    def _factor(self) -> Array:
        return vars(self)["scale_tril"]

    def _for_each_member(self, matrix: Any) -> Any:
        if matrix is None or not self._shares:
            return matrix
        return jnp.broadcast_to(matrix, self.batch_shape + matrix.shape[-2:])

    def _packed(self) -> Self:
        return self._replace(_is_packed=True)

    def _flatten(self) -> tuple[list[Any], Any]:
        if self._is_packed or not self._shares:
            return super()._flatten()
        whole = self._replace(**{name: self._for_each_member(vars(self)[name]) for name in _HELD})
        del whole._shares
        return whole._flatten()

    def _supports(self, x: Array) -> Array:
        return jnp.isfinite(x).all(-1)

    def _stand_in(self) -> float:
        return 0.0

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._scored_draw(key, shape)[0]

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        z = noise.normal(key, shape + self.event_shape, self.dtype)
        x = self.loc + jnp.einsum("...ij,...j->...i", self._lower, z, precision="highest")
        return x, self._log_density(z)

    def _log_prob(self, x: Array) -> Array:
        return self._log_density(_whitened(self._factor, x - self.loc))

    def _log_density(self, z: Array) -> Array:
        return -(z / 2 * z).sum(-1) - (jnp.log(self._diagonal) + HALF_LOG_2PI).sum(-1)


@expanded.register
def _expanded(normal: MultivariateNormal, batch_shape: Shape) -> MultivariateNormal:
    if normal.batch_shape == batch_shape:
        return normal
    new_axes = range(len(batch_shape) - len(normal.batch_shape))
    held = {name: vars(normal)[name] for name in _HELD}
    held = jax.tree.map(lambda matrix: lax.expand_dims(matrix, new_axes), held)
    loc = jnp.broadcast_to(normal.loc, batch_shape + normal.event_shape)
    return normal._replace(loc=loc, _shares=True, **held)


def _whitened(lower: Array, vectors: Array) -> Array:
    """`L⁻¹ v`. The vectors that share a factor become the columns of one triangular system."""
    lower = lax.expand_dims(lower, range(vectors.ndim + 1 - lower.ndim))
    shared = [axis for axis, size in enumerate(lower.shape[:-2]) if size == 1]
    last = list(range(-len(shared), 0))
    columns = jnp.moveaxis(vectors, shared, last)
    own = columns.shape[: columns.ndim - len(shared)]
    z = _solve(lower.squeeze(shared), columns.reshape(*own, math.prod(columns.shape[len(own) :])))
    return jnp.moveaxis(z.reshape(columns.shape), last, shared)


def _cholesky(matrix: Array) -> Array:
    return jnp.tril(jnp.linalg.cholesky(matrix))


def _solve(lower: Array, right: Array) -> Array:
    batch = jnp.broadcast_shapes(lower.shape[:-2], right.shape[:-2])
    lower, right = (jnp.broadcast_to(x, batch + x.shape[-2:]) for x in (lower, right))
    with jax.default_matmul_precision("highest"):
        return lax.linalg.triangular_solve(lower, right, left_side=True, lower=True)


def _inverse(lower: Array) -> Array:
    return _solve(lower, jnp.broadcast_to(jnp.eye(lower.shape[-1], dtype=lower.dtype), lower.shape))


def _cholesky_of_inverse(matrix: Array) -> Array:
    # With its rows and columns reversed, a lower factor of the precision is an upper one.
    return _inverse(jnp.flip(_cholesky(jnp.flip(matrix, (-2, -1))), (-2, -1)).mT)


@functools.partial(jax.jit, static_argnums=1)
def _factorize(matrix: Array, is_precision: bool) -> Array:
    """The lower Cholesky factor of the covariance, without inverting a precision matrix first."""
    factor = on_any_mesh(_cholesky_of_inverse if is_precision else _cholesky, (matrix, 0))
    return factor * jnp.where(_is_symmetric(matrix), 1, jnp.nan)[..., None, None].astype(
        matrix.dtype
    )


@closed_kl(MultivariateNormal)
def _kl(p: MultivariateNormal, q: MultivariateNormal) -> Array:
    """In coordinates that whiten `q`, where `N = Lq⁻¹ (Lp - Lq)` and `z = Lq⁻¹ (p.loc - q.loc)`:

        KL = (|I + N|² + |z|² - K) / 2 - ln det(I + N)
           = |N|² / 2 + |z|² / 2 + Σ φ(Lp[i, i] / Lq[i, i])

    `|N|` is the Frobenius norm and `φ(r) = r - 1 - ln r`, so no term of the second line is
    negative. `N` is `stretch` below.
    """
    stretch = _solve(q._factor, p._lower - q._lower)
    stretch += lax.stop_gradient(_rounding_of_factors(p, q, stretch))
    shift = _whitened(q._factor, p.loc - q.loc)
    squares = (stretch / 2 * stretch).sum((-2, -1)) + (shift / 2 * shift).sum(-1)
    growth = stretch.diagonal(0, -2, -1) * q._diagonal
    return squares + ratio_deviance(*jnp.broadcast_arrays(p._diagonal, q._diagonal, growth)).sum(-1)


def _rounding_of_factors(p: MultivariateNormal, q: MultivariateNormal, stretch: Array) -> Array:
    """One step of iterative refinement for a small `N`, which the factors' rounding dominates.

    The difference of the covariances `C`, or of the precisions, as they were given, has the digits:

        N + Nᵀ = Lq⁻¹ (Cp - Cq) Lq⁻ᵀ - N Nᵀ

    `N` is lower triangular, so the right side determines it. Returns the correction to `N`.
    """
    if p._covariance is not None and q._covariance is not None:
        fresh = [_is_product(r._covariance, r._lower, r._lower.mT) for r in (p, q)]
        whole = _solve(q._factor, _solve(q._factor, p._covariance - q._covariance).mT)
    elif p._precision is not None and q._precision is not None:
        identity = jnp.eye(p.event_shape[0], dtype=p.dtype)
        fresh = [_is_product(identity, r._lower.mT, r._precision, r._lower) for r in (p, q)]
        change = _matmul(_matmul(p._lower.mT, q._precision - p._precision), q._lower)
        whole = change + _matmul(stretch, change)
    else:
        return jnp.zeros_like(stretch)
    both = (whole + whole.mT) / 2 - _matmul(stretch, stretch.mT)
    error = jnp.tril(both, -1) + jnp.tril(jnp.triu(both)) / 2 - stretch
    # An optimizer that updates the leaves moves the factor, and leaves the given matrix behind.
    usable = (abs(stretch) < 0.05) & fresh[0] & fresh[1]
    return jnp.where(usable.all((-2, -1), keepdims=True), error, 0)


def _is_product(matrix: Any, *factors: Any) -> Array:
    """For each entry, whether it is that of the factors' product, but for rounding."""
    product, size = (functools.reduce(_matmul, x) for x in (factors, map(abs, factors)))
    scale = jnp.sqrt(size.diagonal(0, -2, -1))
    return (
        abs(product - matrix)
        <= 8 * jnp.finfo(size.dtype).eps * scale[..., None] * scale[..., None, :]
    )
