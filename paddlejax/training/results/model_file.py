"""A run's model: float32 weights under Paddle's keys. The safetensors also name the classifier."""

import dataclasses
import json
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from flax import nnx

from paddlejax import io, models
from paddlejax.training.classifier import Classifier
from paddlejax.training.errors import UserError
from paddlejax.training.results.run_folder import MODEL_FILE

FORMAT_VERSION = 1
_METADATA_KEY = "paddlejax"


def encode(classifier: Classifier, weights: Mapping[str, np.ndarray]) -> bytes:
    description = {"format_version": FORMAT_VERSION, **dataclasses.asdict(classifier)}
    return safetensors.numpy.save(_float32(weights), {_METADATA_KEY: json.dumps(description)})


def encode_for_paddle(weights: Mapping[str, np.ndarray]) -> bytes:
    file = BytesIO()
    io.save(_float32(weights), file)
    return file.getvalue()


def _float32(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """It holds every bfloat16 exactly, and opens anywhere."""
    return {key: np.ascontiguousarray(value, np.float32) for key, value in weights.items()}


def load(run: Path) -> tuple[Classifier, models.ResNet]:
    """The model in a run's folder, or in the file itself."""
    path = run if run.is_file() else run / MODEL_FILE
    if not path.is_file():
        raise UserError(
            f"{run} holds no {MODEL_FILE}. Give the --out folder of a finished training run."
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            classifier = _classifier(path, (file.metadata() or {}).get(_METADATA_KEY))
            weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (no dict)
        model = nnx.eval_shape(lambda: classifier.build(0))
        io.set_state_dict(model, weights)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged: {error}") from error
    return classifier, model


def _classifier(path: Path, description: str | None) -> Classifier:
    if description is None:
        raise UserError(f"{path} was not written by paddlejax train: it does not name its model.")
    fields = dict(json.loads(description))
    if (version := fields.pop("format_version")) > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}."
            " Upgrade paddlejax."
        )
    fields |= {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
    return Classifier(**fields)
