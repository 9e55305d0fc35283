"""Models under Paddle's parameter names.

>>> from flax import nnx
>>> from paddlejax import models
>>> model = nnx.eval_shape(lambda: models.resnet20(rngs=nnx.Rngs(0)))  # Draws no weights.
>>> model.conv1.weight.shape
(16, 3, 3, 3)
"""

from paddlejax.models._bert import Bert
from paddlejax.models._gpt2 import Gpt2
from paddlejax.models._llama import Llama
from paddlejax.models._mobilenet import MobileNetV3, mobilenet_v3_large, mobilenet_v3_small
from paddlejax.models._resnet import (
    ResNet,
    resnet18,
    resnet20,
    resnet34,
    resnet50,
    resnet101,
    resnet152,
)
from paddlejax.models._tagger import Tagger

__all__ = [
    "Bert",
    "Gpt2",
    "Llama",
    "MobileNetV3",
    "ResNet",
    "Tagger",
    "mobilenet_v3_large",
    "mobilenet_v3_small",
    "resnet18",
    "resnet20",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
]
