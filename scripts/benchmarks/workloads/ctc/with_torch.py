import torch
from torch.nn import functional as F

from scripts.benchmarks import torch_setup
from scripts.benchmarks.workloads.ctc import inputs


def loss(*shape: int) -> inputs.Workload:
    scores, *labelling = map(torch.tensor, inputs.arrays(*shape))

    def run() -> list[torch.Tensor]:
        value = F.ctc_loss(scores.requires_grad_().log_softmax(-1), *labelling, reduction="sum")
        return [value, *torch.autograd.grad(value, scores)]

    return inputs.checked(run, torch_setup.to_numpy)
