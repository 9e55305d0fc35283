"""The multivariate normal distribution with a diagonal covariance."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from paddlejax.distribution._arguments import POSITIVE, REAL, Numbers, Shape, check_rank
from paddlejax.distribution._distribution import kl_divergence, register_kl
from paddlejax.distribution._families.multivariate_normal import MultivariateNormal
from paddlejax.distribution._families.normal import Normal
from paddlejax.distribution._family import Family, closed_kl, statistic
from paddlejax.distribution._special.exact import divide


class StructuredNormal(Family):
    """A normal vector that is held in less than a full matrix."""

    loc: Array

    @property
    def batch_shape(self) -> Shape:
        return self.loc.shape[:-1]

    @property
    def event_shape(self) -> Shape:
        return self.loc.shape[-1:]

    @property
    @statistic
    def mean(self) -> Array:
        return self.loc

    @property
    def mode(self) -> Array:
        return self.mean

    @property
    def scale_tril(self) -> Array:
        """The lower Cholesky factor of the covariance, `[*batch, K, K]`."""
        raise NotImplementedError

    def _supports(self, x: Array) -> Array:
        return jnp.isfinite(x).all(-1)

    def _stand_in(self) -> float:
        return 0.0

    def _matrix(self, diagonal: Array) -> Array:
        return jnp.where(jnp.eye(self.event_shape[0], dtype=bool), diagonal[..., None], 0)


class MultivariateNormalDiag(StructuredNormal):
    """A vector of `K` independent normal entries.

    It draws and scores as `Independent(Normal(loc, scale_diag), 1)` does. It also has the three
    matrices of `MultivariateNormal`, and a KL divergence with that and the low-rank family.

    Args:
        loc: The mean, `[*batch, K]`.
        scale_diag: The standard deviations, positive. The two broadcast against each other.

    >>> MultivariateNormalDiag([0.0, 0.0], [2.0, 3.0]).covariance_matrix.tolist()
    [[4.0, 0.0], [0.0, 9.0]]
    """

    _constraints: ClassVar = {"loc": REAL, "scale_diag": POSITIVE}

    def __init__(self, loc: Numbers, scale_diag: Numbers) -> None:
        self.loc, self.scale_diag = self._read(loc=loc, scale_diag=scale_diag)
        check_rank(type(self).__name__, "loc or scale_diag", self.loc.shape, 1)

    @property
    def variance(self) -> Array:
        return self.stddev**2

    @property
    @statistic
    def stddev(self) -> Array:
        return self.scale_diag

    @property
    @statistic
    def scale_tril(self) -> Array:
        return self._matrix(self.scale_diag)

    @property
    @statistic
    def covariance_matrix(self) -> Array:
        return self._matrix(self.scale_diag**2)

    @property
    @statistic
    def precision_matrix(self) -> Array:
        return self._matrix(divide(1.0, self.scale_diag) ** 2)

    @statistic
    def entropy(self) -> Array:
        """`Σ ln(2πe scale²) / 2`."""
        return self._entries._normal_entropy().sum(-1)

    @property
    def _entries(self) -> Normal:
        return Normal(self.loc, self.scale_diag)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._entries._draw(key, shape + self.event_shape)

    def _scored_draw(self, key: Array, shape: Shape) -> tuple[Array, Array]:
        x, log_prob = self._entries._scored_draw(key, shape + self.event_shape)
        return x, log_prob.sum(-1)

    def _log_prob(self, x: Array) -> Array:
        return self._entries._log_prob(x).sum(-1)


@closed_kl(MultivariateNormalDiag)
def _kl(p: MultivariateNormalDiag, q: MultivariateNormalDiag) -> Array:
    return kl_divergence(p._entries, q._entries).sum(-1)


@jax.jit
def _dense(normal: StructuredNormal) -> MultivariateNormal:
    return MultivariateNormal(normal.loc, scale_tril=normal.scale_tril)


register_kl(StructuredNormal, MultivariateNormal)(lambda p, q: kl_divergence(_dense(p), q))
register_kl(MultivariateNormal, StructuredNormal)(lambda p, q: kl_divergence(p, _dense(q)))
