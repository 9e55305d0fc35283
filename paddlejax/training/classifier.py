"""A model together with all it takes to apply it to raw pixels."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from paddlejax import models
from paddlejax.training.images import PixelRange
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

    def probabilities(self, model: models.ResNet, pixels: np.ndarray) -> np.ndarray:
        """`[images, classes]`, with batch norm frozen. Batches have one shape, to compile once."""
        graph, variables = nnx.split(nnx.view(model, use_running_average=True))
        height, width, _ = self.image_shape
        size = max(1, min(len(pixels), _MAX_BATCH, _BATCH_PIXELS // (height * width)))
        batches = [
            _probabilities(
                self, graph, variables, pixels[np.arange(start, start + size) % len(pixels)]
            )
            for start in range(0, len(pixels), size)
        ]
        return np.concatenate(batches)[: len(pixels)]


@jax.jit(static_argnums=(0, 1))
def _probabilities(
    classifier: Classifier, graph: Any, variables: Any, pixels: jax.Array
) -> jax.Array:
    logits = nnx.merge(graph, variables)(classifier.normalise(pixels))
    return jax.nn.softmax(logits.astype(jnp.float32))


def channel_statistics(pixels: np.ndarray) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each channel's mean and standard deviation, which for a constant one is taken as 1."""
    mean = pixels.mean((0, 1, 2), dtype=np.float64)
    # Image by image, so that no float64 copy of the whole data set is made.
    std = np.sqrt(sum(np.square(image - mean).mean((0, 1)) for image in pixels) / len(pixels))
    return tuple(mean.tolist()), tuple(np.where(std > 0, std, 1.0).tolist())
