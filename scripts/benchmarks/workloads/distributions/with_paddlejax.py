from paddlejax import distribution
from scripts.benchmarks.workloads.distributions import inputs, with_jax


def closed_form(size, family, op, event):
    shape = size, *event
    build = inputs.builder(distribution, family)
    return with_jax.timed_closed_form(build, distribution.kl_divergence, family, op, shape)


def draws(size, family, event, with_gradient):
    shape, count = inputs.shape_and_count(size, family, event)

    def draw(key, *parameters):
        built = inputs.builder(distribution, family)(*parameters)
        return (built.rsample if with_gradient else built.sample)(key, count)

    return with_jax.timed_draws(draw, family, shape, with_gradient)
