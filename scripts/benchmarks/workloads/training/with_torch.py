from collections import OrderedDict

import torch
from torch import nn

from scripts.benchmarks import inputs, torch_setup
from scripts.benchmarks.workloads.training.blocks import STACK, resnet_blocks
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
    return nn.Sequential(
        OrderedDict(layers, avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=fc)
    )


def _stack():
    layers = []
    for channels, width, size, stride, groups in STACK:
        conv = nn.Conv2d(channels, width, size, stride, size // 2, 1, groups, bias=False)
        layers += conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True)
    head = nn.Linear(width, inputs.CLASSES)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


def _mobile():
    """torchvision's own, with its layers under Paddle's names."""
    from scripts.fixtures.torch_models import torchvision

    model = torchvision.models.mobilenet_v3_large(num_classes=inputs.CLASSES)
    first, *blocks, last = model.features
    for block in blocks:
        *wide, narrow = block.block
        excites = hasattr(wide[-1], "fc1")
        names = ["expand_conv", "bottleneck_conv", *["mid_se"] * excites][-len(wide) :]
        block.block = nn.Sequential(OrderedDict(zip(names, wide, strict=True), linear_conv=narrow))
    model.features = nn.Sequential(
        OrderedDict(conv=first, blocks=nn.Sequential(*blocks), lastconv=last)
    )
    model.classifier[2] = nn.Identity()
    return model


def _network(kind):
    model = {"mobile": _mobile, "stack": _stack}.get(kind, lambda: _resnet(kind))()
    for key, tensor in model.state_dict().items():
        name = key.removeprefix("features.").replace(".block.", ".")
        name = name.replace("running_mean", "_mean").replace("running_var", "_variance")
        if tensor.ndim:  # Paddle's matrices are transposed.
            target = tensor.T if tensor.ndim == 2 else tensor
            target.copy_(torch.tensor(seeded_weights({name: tuple(target.shape)})[name]))
    return model.to(memory_format=torch.channels_last)


def inference(size, kind, side):
    model = torch_setup.compiled(_network(kind).eval())
    images = torch.tensor(inputs.batch(size, side)[0]).contiguous(memory_format=torch.channels_last)
    run = torch.inference_mode()(lambda: model(images))
    return run, {"check": inputs.samples(torch_setup.to_numpy(run()))}


def step(size, kind, side):
    model = torch_setup.compiled(_network(kind))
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
