"""The kernel benchmark's cases in torch, served to `kernels.py` from a process of their own."""

import json
import os
import sys

import torch
from torch.nn import functional as F

from scripts.benchmarks.kernel_cases import Case, Contender


def _function(case, device):
    if case.mask == "causal":  # The mask is made once, outside the timing.
        later = torch.ones(case.shape[-2:], dtype=torch.bool, device=device).triu(1)
        return lambda x: x.masked_fill(later, -torch.inf).softmax(-1)
    return {
        "copy": lambda x: x + 1,
        "additive": lambda x, mask: (x + mask).softmax(-1),
        "padding": lambda x, mask: torch.where(mask, x, -torch.inf).softmax(-1),
        "cross_entropy": lambda x, y: F.cross_entropy(x, y, reduction="none"),
        "fused_matmul_bias": lambda x, weight, bias: torch.addmm(bias, x, weight),
        "linear_cross_entropy": lambda x, w, y: F.cross_entropy(x @ w, y, reduction="none"),
    }[case.mask or case.operation]


def _contender(case, dtype, device, compiled):
    def placed(array):
        tensor = torch.from_numpy(array).to(device)
        return tensor.to(getattr(torch, dtype)) if tensor.is_floating_point() else tensor

    learned, others, cotangent = case.arrays()
    learned = [placed(array).requires_grad_(case.backward) for array in learned]
    others, cotangent = list(map(placed, others)), placed(cotangent) if case.backward else None
    function = _function(case, device)
    if compiled:
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False)

    def run():
        y = function(*learned, *others)
        return [y.detach(), *(torch.autograd.grad(y, learned, cotangent) if case.backward else ())]

    def wait(results):
        if device == "cuda":
            torch.cuda.synchronize()
        return results

    return Contender(run, wait, lambda y, index: y[index].float().tolist(), device == "cpu")


def _serve():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # torch's compiler prints.
    contenders = {}
    for command, name, *request in map(json.loads, sys.stdin):
        if command == "serves":
            answer = name == "cpu" or (name == "cuda" and torch.cuda.is_available())
        elif command == "first":
            case, dtype, device = request
            contenders[name] = _contender(Case(*case), dtype, device, name == "torch.compile")
            answer = contenders[name].first()
        else:
            answer = contenders[name].round()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
