import functools

import torch
from torch.nn import functional as F

from scripts.benchmarks import inputs as common
from scripts.benchmarks import torch_setup
from scripts.benchmarks.workloads.fused import inputs

_losses = functools.partial(F.cross_entropy, reduction="none")


def _placed(array):
    tensor = torch.tensor(array)
    return tensor.to(getattr(torch, common.settings.dtype)) if array.dtype == "f4" else tensor


def _timed(function, arrays):
    backward, function = arrays[2] is not None, torch_setup.compiled(function)
    learned = [_placed(array).requires_grad_(backward) for array in arrays[0]]
    others, cotangent = list(map(_placed, arrays[1])), backward and _placed(arrays[2])

    def run():
        y = function(*learned, *others)
        return [y, *(torch.autograd.grad(y, learned, cotangent) if backward else ())]

    return run, {"check": common.samples(*(torch_setup.to_numpy(y.float()) for y in run()))}


def softmax(batch, heads, queries, keys, mask, backward):
    later = mask == "causal" and torch.ones(queries, keys, dtype=torch.bool).triu(1)
    function = {
        "additive": lambda x, mask: (x + mask).softmax(-1),
        "padding": lambda x, mask: torch.where(mask, x, -torch.inf).softmax(-1),
        "causal": lambda x: x.masked_fill(later, -torch.inf).softmax(-1),
    }[mask]
    return _timed(function, inputs.softmax(batch, heads, queries, keys, mask, backward))


def attention(batch, length, heads, width, kind, backward):
    learned, others, cotangent = inputs.attention(batch, length, heads, width, kind, backward)
    place, mask = torch.arange(length), None
    if kind == "ragged":
        mask = place < _placed(others[0])[:, None, None, None]
    elif kind == "packed":
        mask = (_placed(others[0][0])[:, None] == _placed(others[0][0])).tril()
    elif kind == "window":
        mask = (place[:, None] - place <= length // 8).tril()

    def function(*arrays):
        arrays = (x.transpose(1, 2) for x in arrays)
        out = F.scaled_dot_product_attention(*arrays, mask, is_causal=kind == "causal")
        return out.transpose(1, 2)

    # Each head's values lie together in memory, as torch's layout has them.
    learned = [x.swapaxes(1, 2).copy().swapaxes(1, 2) for x in learned]
    return _timed(function, (learned, [], cotangent))


def cross_entropy(*shape):
    return _timed(lambda logits, labels: _losses(logits, labels), inputs.cross_entropy(*shape))


def matmul_bias(*shape):
    return _timed(lambda x, weight, bias: torch.addmm(bias, x, weight), inputs.matmul_bias(*shape))


def sparse_matmul(*shape):
    """With the weight as a layer of torch holds it."""
    learned, (weight,), _ = inputs.sparse_matmul(*shape)
    return _timed(F.linear, (learned, [weight.T.copy()], None))


def linear_cross_entropy(*shape):
    return _timed(lambda x, w, labels: _losses(x @ w, labels), inputs.linear_cross_entropy(*shape))


def mean_linear_cross_entropy(*shape):
    arrays = inputs.mean_linear_cross_entropy(*shape)
    return _timed(lambda x, w, labels: _losses(x @ w, labels).mean(), arrays)
