"""The two fused operations that Paddle runs on a CPU."""

import paddle

from scripts.benchmarks import inputs as common
from scripts.benchmarks.workloads.fused import inputs


def _timed(function, arrays):
    assert common.settings.dtype == "float32", "only float32 is set up for Paddle"
    (x,), (other,), cotangent = arrays
    x, other = paddle.to_tensor(x, stop_gradient=cotangent is None), paddle.to_tensor(other)
    cotangents = None if cotangent is None else [paddle.to_tensor(cotangent)]

    def run():
        y = function(x, other)
        return [y, *(paddle.grad(y, x, cotangents) if cotangents else ())]

    return run, {"check": common.samples(*(result.numpy() for result in run()))}


def softmax(*arguments):
    return _timed(paddle.incubate.softmax_mask_fuse, inputs.softmax(*arguments))


def cross_entropy(*shape):
    def losses(logits, labels):
        return paddle.nn.functional.cross_entropy(logits, labels, reduction="none")

    return _timed(losses, inputs.cross_entropy(*shape))
