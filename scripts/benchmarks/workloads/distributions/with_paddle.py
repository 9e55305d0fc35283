import paddle

from scripts.benchmarks.inputs import fingerprint
from scripts.benchmarks.workloads.distributions import inputs


def closed_form(size, family, op, event):
    shape = size, *event
    build, kl = getattr(paddle.distribution, family), paddle.distribution.kl_divergence
    arrays = [paddle.to_tensor(x) for x in inputs.arguments(family, op, shape)]

    def run():
        return inputs.evaluate(build, kl, op, arrays)

    return run, {"check": fingerprint(run().numpy())}


def draws(size, family, event, with_gradient):
    shape, count = inputs.shape_and_count(size, family, event)
    assert not with_gradient, "Paddle has no gradient in a concentration."
    parameters = [paddle.to_tensor(x) for x in inputs.arguments(family, "sample", shape)]

    def run():
        return getattr(paddle.distribution, family)(*parameters).sample(count)

    return run, {"check": inputs.moments(run().numpy(), family)}
