"""The workloads in eager torch, channels last. See `with_paddle` for their form."""

import functools
from collections import OrderedDict

import numpy as np
import torch
from torch import nn

from scripts.benchmarks import distribution_inputs, inputs
from scripts.fixtures.store import seeded_weights


def _conv_and_norm(channels, width, size, stride):
    return nn.Conv2d(channels, width, size, stride, size // 2, bias=False), nn.BatchNorm2d(width)


class _Block(nn.Module):
    def __init__(self, channels, width, stride):
        super().__init__()
        self.conv1, self.bn1 = _conv_and_norm(channels, width, 3, stride)
        self.conv2, self.bn2 = _conv_and_norm(width, width, 3, 1)
        self.downsample = nn.Sequential(
            *(_conv_and_norm(channels, width, 1, 2) if stride > 1 else ())
        )

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


def _resnet(depth):
    stages = inputs.resnet_blocks(depth)
    conv, norm = _conv_and_norm(3, stages[0][0][0], *((3, 1) if depth == 20 else (7, 2)))
    layers = OrderedDict(conv1=conv, bn1=norm, relu=nn.ReLU(inplace=True))
    if depth != 20:
        layers["maxpool"] = nn.MaxPool2d(3, 2, 1)
    for i, blocks in enumerate(stages, 1):
        layers[f"layer{i}"] = nn.Sequential(*(_Block(*block) for block in blocks))
    fc = nn.Linear(stages[-1][-1][1], inputs.CLASSES)
    model = nn.Sequential(
        OrderedDict(layers, avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=fc)
    )

    shapes = {key: tuple(p.shape) for key, p in model.named_parameters()}
    weights = seeded_weights({**shapes, "fc.weight": shapes["fc.weight"][::-1]})
    weights["fc.weight"] = weights["fc.weight"].T
    model.load_state_dict(
        {key: torch.tensor(value) for key, value in weights.items()}, strict=False
    )
    return model.to(memory_format=torch.channels_last)


def training_step(depth, size, side):
    model = _resnet(depth)
    optimizer = torch.optim.SGD(model.parameters(), inputs.LEARNING_RATE, inputs.MOMENTUM)
    images, labels = map(torch.tensor, inputs.batch(size, side))
    images = images.contiguous(memory_format=torch.channels_last)

    def step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step, {"check": [step() for _ in range(3)]}


def cross_entropy(rows, classes):
    logits, labels = map(torch.tensor, inputs.logits_and_labels(rows, classes))
    logits.requires_grad_()

    def run():
        loss = nn.functional.cross_entropy(logits, labels)
        return loss.detach(), torch.autograd.grad(loss, logits)[0]

    return run, {"check": [inputs.fingerprint(result.numpy()) for result in run()]}


def mask(side, input_axis):
    # torch gets the runs contiguous, as its own layout has them.
    weight = torch.tensor(np.moveaxis(inputs.normal(side, side), input_axis, -1).copy())

    def run():
        runs = weight.abs().view(-1, 4)
        largest = runs.topk(2, sorted=False).indices
        return torch.zeros_like(runs, dtype=torch.bool).scatter_(1, largest, True).view_as(weight)

    return run, {"check": inputs.fingerprint(np.moveaxis(run().numpy(), -1, input_axis))}


def _distribution(family, *parameters):
    named = {"logits": parameters[0]} if family == "Categorical" else {}
    cls = getattr(torch.distributions, family)
    return cls(*(() if named else parameters), **named, validate_args=False)


def closed_form(family, op, shape):
    build, kl = functools.partial(_distribution, family), torch.distributions.kl_divergence
    arrays = [torch.tensor(x) for x in distribution_inputs.arguments(family, op, shape)]

    def run():
        return distribution_inputs.evaluate(build, kl, op, arrays)

    return run, {"check": inputs.fingerprint(run())}


def draws(family, shape, count, with_gradient):
    arrays = distribution_inputs.arguments(family, "sample", shape)
    parameters = [torch.tensor(x, requires_grad=with_gradient) for x in arrays]

    def run():
        built = _distribution(family, *parameters)
        if with_gradient:
            return torch.autograd.grad(built.rsample(count).sum(), parameters)[0]
        return built.sample(count)

    return run, {"check": distribution_inputs.moments(run())}
