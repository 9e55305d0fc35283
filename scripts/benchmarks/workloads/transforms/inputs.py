"""Parameters in ResNet-50's shapes. They are 2:4 already, so masks do not change where they go."""

import numpy as np

from scripts.benchmarks.inputs import normal
from tests.support import store

STEPS_A_CALL = 32  # Long enough to include the average's occasional work.
ADAMW_RATE, ADAMW_DECAY, CLIP_NORM = 1e-3, 0.05, 1.0


def parameters(copies):
    """`{name: weight}`. Each gradient is a hundredth of its weight."""
    shapes = store.load("paddle_resnets")["shapes"]["resnet50"]
    values, weights = normal(max(map(np.prod, shapes.values()))), {}
    for key, shape in shapes.items():
        if not key.endswith(("_mean", "_variance")):
            weight = values[: np.prod(shape)].reshape(shape).copy()
            if (axes := sparse_axes(weight)) is not None:
                along_inputs = np.moveaxis(weight, axes[0], 0)
                along_inputs[::2] = 0
            weights |= {f"{copy}.{key}": weight for copy in range(copies)}
    return weights


def sparse_axes(weight):
    return {2: (0, 1), 4: (1, 0)}.get(weight.ndim) if weight.shape[1:2] != (3,) else None
