from collections import OrderedDict

import torch
from torch import nn

from scripts.benchmarks import inputs, torch_setup
from scripts.benchmarks.workloads.training.blocks import resnet_blocks
from tests.support.store import seeded_weights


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
    stages = resnet_blocks(depth)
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


def step(size, depth, side):
    model = torch_setup.compiled(_resnet(depth))
    optimizer = torch.optim.SGD(model.parameters(), inputs.LEARNING_RATE, inputs.MOMENTUM)
    images, labels = map(torch.tensor, inputs.batch(size, side))
    images = images.contiguous(memory_format=torch.channels_last)

    def run():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return run, {"check": [run() for _ in range(3)]}
