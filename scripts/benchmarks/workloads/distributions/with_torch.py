import functools

import torch

from scripts.benchmarks.inputs import fingerprint
from scripts.benchmarks.torch_setup import to_numpy
from scripts.benchmarks.workloads.distributions import inputs

torch.distributions.Distribution.set_default_validate_args(False)


def _distribution(family, *parameters):
    if family == "MultivariateNormalDiag":
        return torch.distributions.Independent(torch.distributions.Normal(*parameters), 1)
    temperature = torch.tensor(inputs.TEMPERATURE)
    return inputs.builder(torch.distributions, family, temperature)(*parameters)


def closed_form(size, family, op, event):
    shape = size, *event
    build, kl = functools.partial(_distribution, family), torch.distributions.kl_divergence
    arrays = [torch.tensor(x) for x in inputs.arguments(family, op, shape)]

    def run():
        return inputs.evaluate(build, kl, op, arrays)

    return run, {"check": fingerprint(to_numpy(run()))}


def draws(size, family, event, with_gradient):
    shape, count = inputs.shape_and_count(size, family, event)
    arrays = inputs.arguments(family, "sample", shape)
    parameters = [torch.tensor(x, requires_grad=with_gradient) for x in arrays]

    def run():
        built = _distribution(family, *parameters)
        if with_gradient:
            return torch.autograd.grad(built.rsample(count).sum(), parameters)[0]
        return built.sample(count)

    return run, {"check": inputs.moments(to_numpy(run()), family)}
