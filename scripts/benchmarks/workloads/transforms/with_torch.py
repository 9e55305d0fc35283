import numpy as np
import torch

from scripts.benchmarks import torch_setup
from scripts.benchmarks.inputs import LEARNING_RATE, MOMENTUM, fingerprint, normal, samples
from scripts.benchmarks.workloads.transforms import inputs


def _sgd(params):
    return torch.optim.SGD(params, LEARNING_RATE, MOMENTUM, fused=True).step


def _timed(copies, *make_stages):
    weights = inputs.parameters(copies)
    params = {key: torch.tensor(weight) for key, weight in weights.items()}
    for param in params.values():
        param.grad = 0.01 * param
    stages = [make(list(params.values())) for make in make_stages]

    def run():
        for _ in range(inputs.STEPS_A_CALL):
            for stage in stages:
                stage()

    run()
    moved = torch_setup.to_numpy(params["0.fc.weight"]) - weights["0.fc.weight"]
    return run, {"check": samples(moved), "steps": inputs.STEPS_A_CALL}


def momentum(copies):
    return _timed(copies, _sgd)


def adamw(copies: int, clipped: bool) -> tuple:
    def clipping(params):
        return lambda: torch.nn.utils.clip_grad_norm_(params, inputs.CLIP_NORM, foreach=True)

    def stepping(params):
        rate, decay = inputs.ADAMW_RATE, inputs.ADAMW_DECAY
        return torch.optim.AdamW(params, rate, weight_decay=decay, fused=True).step

    return _timed(copies, *[clipping] * clipped, stepping)


def chained(copies):
    """The least that does the job: fixed masks, and one running sum with no windows."""

    def masking_and_summing(params):
        pruned = [param for param in params if inputs.sparse_axes(param)]
        masks, sums = [(p != 0).float() for p in pruned], list(map(torch.zeros_like, params))
        return lambda: (torch._foreach_mul_(pruned, masks), torch._foreach_add_(sums, params))

    return _timed(copies, _sgd, masking_and_summing)


def mask(rows, columns, input_axis):
    # torch gets the runs contiguous, as its own layout has them.
    weight = torch.tensor(np.moveaxis(normal(rows, columns), input_axis, -1).copy())

    def run():
        runs = weight.abs().view(-1, 4)
        largest = runs.topk(2, sorted=False).indices
        return torch.zeros_like(runs, dtype=torch.bool).scatter_(1, largest, True).view_as(weight)

    return run, {"check": fingerprint(np.moveaxis(torch_setup.to_numpy(run()), -1, input_axis))}
