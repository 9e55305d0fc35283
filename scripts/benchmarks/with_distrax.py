"""The workloads in distrax, under `jit`. See `with_paddle` for their form."""

import distrax

from scripts.benchmarks import with_jax


def closed_form(family, op, shape):
    build, kl = getattr(distrax, family), distrax.Distribution.kl_divergence
    return with_jax.timed_closed_form(build, kl, family, op, shape)


def draws(family, shape, count, with_gradient):
    def draw(key, *parameters):
        return getattr(distrax, family)(*parameters).sample(seed=key, sample_shape=count)

    return with_jax.timed_draws(draw, family, shape, with_gradient)
