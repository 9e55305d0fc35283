"""A segmentation network with a pyramid and an upsampling head, trained by momentum."""

import jax.numpy as xp

from paddlejax import ParamAttr, nn
from paddlejax.nn import functional as F
from paddlejax.nn.initializer import KaimingNormal
from paddlejax.optimizer import L2Decay, lr

OPTIMIZER = "Momentum"


class ConvBN(nn.Layer):
    def __init__(self, inputs, outputs, size, stride=1, act="relu", rate=1.0, frozen=False, **rngs):
        super().__init__()
        attr = ParamAttr(initializer=KaimingNormal(), learning_rate=rate, trainable=not frozen)
        self.conv = nn.Conv2D(
            inputs, outputs, size, stride, size // 2, weight_attr=attr, bias_attr=False, **rngs
        )
        self.bn = nn.BatchNorm(
            outputs,
            act=act,
            param_attr=ParamAttr(learning_rate=rate, regularizer=L2Decay(0.0)),
            bias_attr=ParamAttr(learning_rate=rate, regularizer=L2Decay(0.0)),
        )

    def forward(self, x):
        return self.bn(self.conv(x))


class Stage(nn.Layer):
    def __init__(self, inputs, outputs, **rngs):
        super().__init__()
        self.down = ConvBN(inputs, outputs, 3, 2, **rngs)
        self.branch = ConvBN(outputs, outputs, 3, act=None, **rngs)

    def forward(self, x):
        x = self.down(x)
        return F.relu(x + self.branch(x))


class Model(nn.Layer):
    def __init__(self, width, classes, **rngs):
        super().__init__()
        self.stem = ConvBN(3, width, 3, 2, frozen=True, **rngs)
        self.stages = []
        for i in range(2):
            stage = Stage(width << i, 2 * width << i, **rngs)
            self.stages.append(self.add_sublayer(f"res{i + 2}", stage))
        self.pyramid = nn.LayerList(
            [
                nn.Sequential(nn.AdaptiveAvgPool2D(bins), ConvBN(4 * width, width, 1, **rngs))
                for bins in (2, 3)
            ]
        )
        self.reduce = ConvBN(6 * width, 2 * width, 1, rate=2.0, **rngs)
        self.up = nn.Upsample(scale_factor=2, mode="nearest")
        self.fuse = ConvBN(2 * width, 2 * width, 3, rate=2.0, **rngs)
        fast = ParamAttr(learning_rate=10.0)
        self.classify = nn.Conv2D(2 * width, classes, 1, weight_attr=fast, **rngs)

    def forward(self, images):
        fine = self.stages[0](self.stem(images))
        coarse = self.stages[1](fine)
        context = [
            F.interpolate(level(coarse), coarse.shape[2:], mode="bilinear", align_corners=True)
            for level in self.pyramid
        ]
        x = self.fuse(fine + self.up(self.reduce(xp.concat([coarse, *context], axis=1))))
        return F.interpolate(self.classify(x), images.shape[2:], mode="bilinear")


def loss(model, images, labels):
    return F.cross_entropy(xp.transpose(model(images), [0, 2, 3, 1]), labels, ignore_index=255)


def recipe():
    decay = lr.PolynomialDecay(0.02, decay_steps=30, end_lr=0.0, power=0.9)
    schedule = lr.LinearWarmup(decay, 4, 0.002, 0.02)
    return {"learning_rate": schedule, "momentum": 0.9, "weight_decay": 4e-3}
