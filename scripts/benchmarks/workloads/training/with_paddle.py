import paddle
from paddle import nn
from paddle.vision.models.resnet import BasicBlock

from scripts.benchmarks import inputs
from scripts.benchmarks.workloads.training.blocks import resnet_blocks
from tests.support.store import seeded_weights


def _resnet20():
    def block(channels, width, stride):
        shortcut = nn.Conv2D(channels, width, 1, stride, bias_attr=False), nn.BatchNorm2D(width)
        return BasicBlock(channels, width, stride, nn.Sequential(*shortcut) if stride > 1 else None)

    stages = enumerate(resnet_blocks(20), 1)
    return nn.Sequential(
        ("conv1", nn.Conv2D(3, 16, 3, padding=1, bias_attr=False)),
        ("bn1", nn.BatchNorm2D(16)),
        ("relu", nn.ReLU()),
        *((f"layer{i}", nn.Sequential(*(block(*b) for b in blocks))) for i, blocks in stages),
        ("avgpool", nn.AdaptiveAvgPool2D(1)),
        ("flatten", nn.Flatten()),
        ("fc", nn.Linear(64, inputs.CLASSES)),
    )


def step(size, depth, side):
    model = (
        _resnet20() if depth == 20 else paddle.vision.models.resnet18(num_classes=inputs.CLASSES)
    )
    model.set_state_dict(seeded_weights({key: p.shape for key, p in model.state_dict().items()}))
    optimizer = paddle.optimizer.Momentum(inputs.LEARNING_RATE, inputs.MOMENTUM, model.parameters())
    images, labels = map(paddle.to_tensor, inputs.batch(size, side))

    def run():
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return float(loss)

    return run, {"check": [run() for _ in range(3)]}
