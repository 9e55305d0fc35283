"""The pairs in which `p` has mass where `q` has none."""

import itertools

import jax.numpy as jnp
from jax import Array

from paddlejax import distribution
from paddlejax.distribution._family import ScalarFamily, cross_kl

_LINE = ["Cauchy", "Gumbel", "Laplace", "Normal", "StudentT"]
_HALF_LINE = [
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "InverseGamma",
    "LogNormal",
    "Weibull",
]
_INTERVAL = ["Beta", "ContinuousBernoulli", "Uniform"]


def _infinite(p: ScalarFamily, q: ScalarFamily) -> Array:
    return jnp.full(p.batch_shape, jnp.inf, p.dtype)


for wider, narrower in [(_LINE, _HALF_LINE + _INTERVAL), (_HALF_LINE, _INTERVAL)]:
    for names in itertools.product(wider, narrower):
        cross_kl(*(getattr(distribution, name) for name in names))(_infinite)


@cross_kl(distribution.Poisson, distribution.Bernoulli)
@cross_kl(distribution.Poisson, distribution.Binomial)
def _poisson_to_bounded(p: distribution.Poisson, q: ScalarFamily) -> Array:
    """At a rate of 0, the one count is 0."""
    return jnp.where(p.rate == 0, -q._log_prob(jnp.zeros_like(p.rate)), jnp.inf)
