"""`paddlejax predict`, from paths to classes."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from paddlejax import io, models
from paddlejax._core.checks import listing
from paddlejax.training.classifier import Classifier
from paddlejax.training.data import datasets
from paddlejax.training.data.decoding import UnreadableError
from paddlejax.training.data.images import Images, stream
from paddlejax.training.data.survey import check_readable
from paddlejax.training.results import model_file
from paddlejax.training.runtime.errors import UserError

_log = logging.getLogger(__name__)


class Predictions(NamedTuple):
    """Each image's source, likeliest class and its probability; the accuracy, given labels."""

    rows: list[tuple[str, str, float]]
    accuracy: float | None


def predict(run: Path, data: Path | None, *, layout: str | None) -> Predictions:
    """Apply the model in a run's folder, or in that file, to `data` or the held-out digits."""
    with model_file.opened(run) as (fields, weights):
        classifier = Classifier(**fields)
        model = nnx.eval_shape(lambda: classifier.build(0))
        io.set_state_dict(model, weights)
    images = datasets.for_prediction(data, classifier.image_shape, classifier.pixel_range, layout)
    try:
        classes, probabilities = _likeliest(classifier, model, images)
    except UnreadableError:
        check_readable(images)  # To name them all.
        raise
    if not (finite := np.isfinite(probabilities)).all():
        raise UserError(f"The model's output for {images.sources[finite.argmin()]} is not finite.")
    names = np.array(classifier.classes)[classes]
    rows = list(zip(images.sources.tolist(), names.tolist(), probabilities.tolist(), strict=True))
    # Subfolders that name no class of this model are just folders.
    if images.labels is None or not np.isin(images.labels, classifier.classes).any():
        return Predictions(rows, None)
    if unknown := sorted(set(images.labels.tolist()) - set(classifier.classes)):
        _log.warning("The model lacks these classes, so they count as wrong: %s", listing(unknown))
    return Predictions(rows, float(np.mean(names == images.labels)))


def _likeliest(
    classifier: Classifier, model: models.ResNet, images: Images
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's class and its probability, with batch norm frozen."""
    graph, variables = nnx.split(nnx.view(model, use_running_average=True))
    count = len(images)
    results = [
        jax.device_get(_classify(classifier, graph, variables, batch))
        for batch in stream(images.pixels, classifier.batches(count) % count)
    ]
    classes, probabilities = (np.concatenate(part) for part in zip(*results, strict=True))
    return classes[:count], probabilities[:count]


@jax.jit(static_argnums=(0, 1))
def _classify(
    classifier: Classifier, graph: Any, variables: Any, pixels: jax.Array
) -> tuple[jax.Array, jax.Array]:
    return classifier.classify(nnx.merge(graph, variables), pixels)
