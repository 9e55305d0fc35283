"""A model together with all it takes to apply it to raw pixels."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from paddlejax import models
from paddlejax.training.settings import MODELS

_BATCH_PIXELS = 2**19
_MAX_BATCH = 512


@dataclass(frozen=True)
class Classifier:
    """The architecture, the classes, and the images' `(height, width, channels)` and statistics."""

    model: str
    dtype: str
    classes: tuple[str, ...]
    image_shape: tuple[int, int, int]
    pixel_range: tuple[float, float]
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def build(self, seed: int) -> models.ResNet:
        """A new model, in which each block's last batch norm has a scale of 0.

        See Goyal et al. (2017), "Accurate, Large Minibatch SGD: Training ImageNet in 1 Hour".
        """
        return models.ResNet(
            depth=MODELS[self.model],
            num_classes=len(self.classes),
            in_channels=self.image_shape[2],
            data_format="NHWC",
            dtype=jnp.dtype(self.dtype),
            zero_init_residual=True,
            rngs=nnx.Rngs(seed),
        )

    def normalise(self, pixels: jax.Array) -> jax.Array:
        """Standardise each channel of `[..., channels]`: `(pixels - mean) / std`."""
        return (pixels - jnp.array(self.mean, jnp.float32)) / jnp.array(self.std, jnp.float32)

    def batches(self, images: int, devices: int = 1) -> np.ndarray:
        """Rows that count from 0 to `images` or beyond. They have one length, to compile once."""
        height, width, _ = self.image_shape
        most = max(1, min(_MAX_BATCH, _BATCH_PIXELS // (height * width)))
        size = devices * min(most, math.ceil(images / devices))
        return np.arange(images + -images % size).reshape(-1, size)

    def classify(self, model: models.ResNet, pixels: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each image's likeliest class, and its softmax probability."""
        probabilities = jax.nn.softmax(model(self.normalise(pixels)).astype(jnp.float32))
        return probabilities.argmax(1), probabilities.max(1)
