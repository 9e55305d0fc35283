"""A model together with all it takes to apply it to raw pixels."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from paddlejax import models
from paddlejax.training.data.image_files import ImageFiles
from paddlejax.training.data.images import PixelRange
from paddlejax.training.data.stream import stream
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
    pixel_range: PixelRange
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def build(self, seed: int) -> models.ResNet:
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
        return (pixels - jnp.array(self.mean, jnp.float32)) / jnp.array(self.std, jnp.float32)

    def batches(self, images: int, devices: int = 1) -> np.ndarray:
        """Rows that count from 0 to `images` or beyond. They have one length, to compile once."""
        height, width, _ = self.image_shape
        most = max(1, min(_MAX_BATCH, _BATCH_PIXELS // (height * width)))
        size = devices * min(most, math.ceil(images / devices))
        return np.arange(images + -images % size).reshape(-1, size)

    def likeliest(
        self, model: models.ResNet, pixels: np.ndarray | ImageFiles
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each image's class and its probability, with batch norm frozen."""
        graph, variables = nnx.split(nnx.view(model, use_running_average=True))
        results = [
            jax.device_get(_likeliest(self, graph, variables, batch))
            for batch in stream(pixels, self.batches(len(pixels)) % len(pixels))
        ]
        classes, probabilities = (np.concatenate(part) for part in zip(*results, strict=True))
        return classes[: len(pixels)], probabilities[: len(pixels)]

    def classify(self, model: models.ResNet, pixels: jax.Array) -> tuple[jax.Array, jax.Array]:
        probabilities = jax.nn.softmax(model(self.normalise(pixels)).astype(jnp.float32))
        return probabilities.argmax(1), probabilities.max(1)


@jax.jit(static_argnums=(0, 1))
def _likeliest(
    classifier: Classifier, graph: Any, variables: Any, pixels: jax.Array
) -> tuple[jax.Array, jax.Array]:
    return classifier.classify(nnx.merge(graph, variables), pixels)
