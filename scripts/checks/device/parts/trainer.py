"""The step of `paddlejax train`, with its augmentation, masks and averages, learns an easy task."""

from typing import Any

import jax
import numpy as np
from flax import nnx

from paddlejax import io
from paddlejax.training.classifier import Classifier
from paddlejax.training.recipe import Recipe
from paddlejax.training.settings import Settings
from paddlejax.training.step import Trainer
from tests.support.store import seeded_weights

_CLASSES = "abc"


def check(size: int, steps: int) -> dict[str, Any]:
    """The class is an image's brightness. The loss has to fall to half of that of guessing."""
    classifier = Classifier("resnet20", "float32", tuple(_CLASSES), (8, 8, 1), (0, 1), (0,), (1,))
    settings = Settings(augment="flip", batch_size=size, epochs=steps)
    trainer = Trainer(classifier, Recipe.of(settings, images=size))
    labels = np.arange(size, dtype=np.int32) % len(_CLASSES)
    noise = np.random.default_rng(0).random((size, 8, 8, 1), np.float32)
    pixels = (labels[:, None, None, None] + noise).astype(np.float32) / len(_CLASSES)
    model = nnx.eval_shape(trainer.initial_model)  # Drawing its weights would compile much more.
    shapes = {
        ".".join(map(str, path)): leaf.shape for path, leaf in nnx.to_flat_state(nnx.state(model))
    }
    io.set_state_dict(model, seeded_weights(shapes))
    state = trainer.state_of(model)
    for _ in range(steps):
        state, losses = trainer.step(state, pixels, labels)
    loss = float(jax.device_get(losses)[0])
    return {"errors": {"last loss": loss / (np.log(len(_CLASSES)) / 2)}}
