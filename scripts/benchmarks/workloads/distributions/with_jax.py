"""The samplers of `jax.random`, and the timing that all JAX libraries' distributions share."""

import jax
import jax.numpy as jnp

from scripts.benchmarks.inputs import fingerprint
from scripts.benchmarks.workloads.distributions import inputs


def timed_closed_form(build, kl, family, op, shape):
    arrays = [jnp.asarray(x) for x in inputs.arguments(family, op, shape)]
    compiled = jax.jit(lambda arrays: inputs.evaluate(build, kl, op, arrays))

    def run():
        return compiled(arrays)

    return run, {"check": fingerprint(run())}


def timed_draws(draw, family, shape, with_gradient):
    """`draw(key, *parameters)`, or the gradient of its sum in the first parameter."""
    parameters = [jnp.asarray(x) for x in inputs.arguments(family, "sample", shape)]
    gradient = jax.grad(lambda *arguments: draw(*arguments).sum(), 1)
    compiled, key = jax.jit(gradient if with_gradient else draw), jax.random.key(0)

    def run():
        return compiled(key, *parameters)

    return run, {"check": inputs.moments(run(), family)}


def draws(size, family, event, with_gradient):
    shape, count = inputs.shape_and_count(size, family, event)
    draw = {
        "Gamma": lambda key, a, rate: jax.random.gamma(key, a) / rate,
        "Dirichlet": jax.random.dirichlet,
        "TruncatedNormal": lambda key, m, s, a, b: (
            m + s * jax.random.truncated_normal(key, (a - m) / s, (b - m) / s)
        ),
        "Poisson": jax.random.poisson,
        "Categorical": lambda key, x: jax.random.categorical(key, x, shape=(*count, *shape[:-1])),
    }[family]
    return timed_draws(draw, family, shape, with_gradient)
