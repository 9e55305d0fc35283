import paddle

from scripts.benchmarks.workloads.ctc import inputs


def loss(*shape: int) -> inputs.Workload:
    scores, *labelling = map(paddle.to_tensor, inputs.arrays(*shape))
    scores.stop_gradient = False

    def run() -> list[paddle.Tensor]:
        value = paddle.nn.functional.ctc_loss(scores, *labelling, reduction="sum")
        return [value, *paddle.grad(value, scores)]

    return inputs.checked(run, paddle.Tensor.numpy)
