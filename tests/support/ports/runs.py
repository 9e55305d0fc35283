"""The three models' sizes and batches, and their sources with another library's imports.

`**rngs` is empty in Paddle, so a model's imports are all that differs.
"""

import types
from pathlib import Path

import numpy as np

STEPS = 10
# The arguments of each `Model`, then a batch's size, its images' sides and its classes.
SMALL = {
    "vit": ((12, 4, 12, 2, 3, 5), 6, (12, 12), 5),
    "segmenter": ((3, 4), 4, (40, 56), 4),
    "recogniser": ((3, 6, 9), 5, (32, 52), 9),
}
LARGE = {
    "vit": ((224, 16, 192, 6, 3, 100), 8, (224, 224), 100),
    "segmenter": ((32, 19), 4, (256, 256), 19),
    "recogniser": ((32, 96, 6625), 16, (32, 160), 6625),
}
PADDLE_IMPORTS = {
    "import jax.numpy as xp": "import paddle as xp",
    "from paddlejax.optimizer import L2Decay, lr": (
        "from paddle.regularizer import L2Decay; from paddle.optimizer import lr"
    ),
    "from paddlejax": "from paddle",
}


def source(name, imports=()):
    """One of the models' modules, with these import lines replaced."""
    path = Path(__file__).with_name(f"{name}.py")
    text = path.read_text("utf-8")
    for ours in imports:
        text = text.replace(f"\n{ours}", f"\n{imports[ours]}")
    module = types.ModuleType(__name__)
    exec(compile(text, path, "exec"), vars(module))
    return module


def batch(name, step, size, sides, classes):
    """The arguments of the model's `loss`."""
    random = np.random.RandomState(step)
    images = random.standard_normal((size, 3, *sides)).astype(np.float32)
    if name == "vit":
        return images, random.randint(classes, size=size)
    if name == "segmenter":
        labels = (images[:, 0] * classes / 4 + classes / 2).clip(0, classes - 1).astype(np.int64)
        return images, np.where(random.rand(*labels.shape) < 0.1, 255, labels)
    frames = np.full(size, sides[1] // 4)
    labels = random.randint(1, classes, (size, sides[1] // 10)).astype(np.int32)
    return images, labels, frames, random.randint(1, labels.shape[1] + 1, size)
