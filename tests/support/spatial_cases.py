"""What recording and replaying `paddle_spatial` share. It runs beside Paddle too, without JAX."""

import numpy as np


def cotangent_like(shape):
    return np.random.RandomState(1).standard_normal(tuple(shape)).astype(np.float32)
