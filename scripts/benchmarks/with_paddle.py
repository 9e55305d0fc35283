"""The workloads in Paddle. Each returns a function to time, and facts that include a `check`."""

import paddle
from paddle import nn
from paddle.vision.models.resnet import BasicBlock

from scripts.benchmarks import distribution_inputs, inputs
from scripts.fixtures.store import seeded_weights


def _resnet20():
    def block(channels, width, stride):
        shortcut = nn.Conv2D(channels, width, 1, stride, bias_attr=False), nn.BatchNorm2D(width)
        return BasicBlock(channels, width, stride, nn.Sequential(*shortcut) if stride > 1 else None)

    stages = enumerate(inputs.resnet_blocks(20), 1)
    return nn.Sequential(
        ("conv1", nn.Conv2D(3, 16, 3, padding=1, bias_attr=False)),
        ("bn1", nn.BatchNorm2D(16)),
        ("relu", nn.ReLU()),
        *((f"layer{i}", nn.Sequential(*(block(*b) for b in blocks))) for i, blocks in stages),
        ("avgpool", nn.AdaptiveAvgPool2D(1)),
        ("flatten", nn.Flatten()),
        ("fc", nn.Linear(64, inputs.CLASSES)),
    )


def training_step(depth, size, side):
    model = (
        _resnet20() if depth == 20 else paddle.vision.models.resnet18(num_classes=inputs.CLASSES)
    )
    model.set_state_dict(seeded_weights({key: p.shape for key, p in model.state_dict().items()}))
    optimizer = paddle.optimizer.Momentum(inputs.LEARNING_RATE, inputs.MOMENTUM, model.parameters())
    images, labels = map(paddle.to_tensor, inputs.batch(size, side))

    def step():
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return float(loss)

    return step, {"check": [step() for _ in range(3)]}


def cross_entropy(rows, classes):
    logits, labels = map(paddle.to_tensor, inputs.logits_and_labels(rows, classes))
    logits.stop_gradient = False

    def run():
        loss = nn.functional.cross_entropy(logits, labels)
        return loss, paddle.grad(loss, logits)[0]

    return run, {"check": [inputs.fingerprint(result.numpy()) for result in run()]}


def closed_form(family, op, shape):
    build, kl = getattr(paddle.distribution, family), paddle.distribution.kl_divergence
    arrays = [paddle.to_tensor(x) for x in distribution_inputs.arguments(family, op, shape)]

    def run():
        return distribution_inputs.evaluate(build, kl, op, arrays)

    return run, {"check": inputs.fingerprint(run().numpy())}


def draws(family, shape, count, with_gradient):
    assert not with_gradient, "Paddle has no gradient in a concentration."
    parameters = [
        paddle.to_tensor(x) for x in distribution_inputs.arguments(family, "sample", shape)
    ]

    def run():
        return getattr(paddle.distribution, family)(*parameters).sample(count)

    return run, {"check": distribution_inputs.moments(run().numpy())}
