"""Exponential families as a user would write them: the textbook's `η` and `A`, and nothing else."""

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

from paddlejax.distribution import ExponentialFamily


def _family(name, natural, log_normalizer, vector=False):
    def __init__(self, **parameters):
        vars(self).update(parameters)

    def batch_shape(self):
        shape = jnp.broadcast_shapes(*map(jnp.shape, vars(self).values()))
        return shape[:-1] if vector else shape

    members = {
        "__init__": __init__,
        "batch_shape": property(batch_shape),
        "natural_parameters": property(lambda self: natural(**vars(self))),
        "log_normalizer": lambda self, *eta: log_normalizer(*eta),
    }
    return type(name, (ExponentialFamily,), members)


Normal = LogNormal = _family(
    "Normal",
    lambda loc, scale: (loc / scale**2, -0.5 / scale**2),
    lambda a, b: -(a**2) / (4 * b) - jnp.log(-2 * b) / 2,
)
Exponential = _family("Exponential", lambda rate: (-rate,), lambda eta: -jnp.log(-eta))
Gamma = _family(
    "Gamma",
    lambda concentration, rate: (concentration - 1, -rate),
    lambda a, b: gammaln(a + 1) - (a + 1) * jnp.log(-b),
)
Beta = _family(
    "Beta",
    lambda alpha, beta: (alpha - 1, beta - 1),
    lambda a, b: gammaln(a + 1) + gammaln(b + 1) - gammaln(a + b + 2),
)
Dirichlet = _family(
    "Dirichlet",
    lambda concentration: (concentration - 1,),
    lambda eta: gammaln(eta + 1).sum(-1) - gammaln((eta + 1).sum(-1)),
    vector=True,
)
Bernoulli = _family("Bernoulli", lambda probs: (jnp.log(probs / (1 - probs)),), jax.nn.softplus)
Categorical = _family(
    "Categorical", lambda logits: (logits,), lambda eta: jax.nn.logsumexp(eta, -1), vector=True
)
Poisson = _family("Poisson", lambda rate: (jnp.log(rate),), jnp.exp)
Geometric = _family(
    "Geometric", lambda probs: (jnp.log1p(-probs),), lambda eta: -jnp.log1p(-jnp.exp(eta))
)
