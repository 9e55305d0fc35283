"""A convolutional and recurrent recogniser of lines, trained with CTC by AdamW."""

import jax.numpy as xp

from paddlejax import ParamAttr, nn
from paddlejax.nn import functional as F
from paddlejax.nn.initializer import Uniform
from paddlejax.optimizer import L2Decay, lr

OPTIMIZER = "AdamW"


class Model(nn.Layer):
    def __init__(self, width, hidden, classes, **rngs):
        super().__init__()
        self.backbone, inputs = nn.Sequential(), 3
        for i, pool in enumerate([(2, 2), (2, 2), (2, 1), (2, 1)]):
            outputs = width * (i + 1)
            block = nn.Sequential(
                nn.Conv2D(inputs, outputs, 3, padding=1, bias_attr=False, **rngs),
                nn.BatchNorm2D(outputs, weight_attr=ParamAttr(learning_rate=0.5)),
                nn.Hardswish(),
                nn.MaxPool2D(pool),
            )
            self.backbone.add_sublayer(f"block{i}", block)
            inputs = outputs
        self.pool = nn.AdaptiveAvgPool2D([1, None])
        self.lstm = nn.LSTM(inputs, hidden, direction="bidirectional", time_major=True, **rngs)
        bound = (2 * hidden) ** -0.5
        attr = ParamAttr(initializer=Uniform(-bound, bound), regularizer=L2Decay(0.01))
        self.head = nn.Linear(2 * hidden, classes, weight_attr=attr, **rngs)

    def forward(self, images):
        columns = xp.transpose(self.pool(self.backbone(images))[:, :, 0], [2, 0, 1])
        scores = self.head(self.lstm(columns)[0])
        return scores if self.training else F.softmax(scores, axis=2)


def loss(model, images, labels, frames, lengths):
    return F.ctc_loss(model(images), labels, frames, lengths)


def recipe():
    schedule = lr.LinearWarmup(lr.PiecewiseDecay([10], [2e-3, 1e-3]), 5, 1e-4, 2e-3)
    return {"learning_rate": schedule, "weight_decay": 0.02}
