"""A run's model: float32 weights under Paddle's keys. The safetensors also name the classifier."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from paddlejax import io
from paddlejax.training.results.run_folder import MODEL_FILE
from paddlejax.training.runtime.errors import UserError

FORMAT_VERSION = 1
_METADATA_KEY = "paddlejax"


def encode(classifier: Mapping[str, Any], weights: Mapping[str, np.ndarray]) -> bytes:
    """The safetensors file, with the fields of a `Classifier` as its metadata."""
    description = {"format_version": FORMAT_VERSION, **classifier}
    return safetensors.numpy.save(_float32(weights), {_METADATA_KEY: json.dumps(description)})


def encode_for_paddle(weights: Mapping[str, np.ndarray]) -> bytes:
    file = BytesIO()
    io.save(_float32(weights), file)
    return file.getvalue()


def _float32(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """It holds every bfloat16 exactly, and opens anywhere."""
    return {key: np.ascontiguousarray(value, np.float32) for key, value in weights.items()}


@contextlib.contextmanager
def opened(run: Path) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """What `encode` was given, from a run's folder or from the file itself.

    If the block can make no model of them, the file is reported as damaged.
    """
    path = run if run.is_file() else run / MODEL_FILE
    if not path.is_file():
        raise UserError(
            f"{run} holds no {MODEL_FILE}. Give the --out folder of a finished training run."
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            classifier = _classifier(path, (file.metadata() or {}).get(_METADATA_KEY))
            weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (no dict)
        yield classifier, weights
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged: {error}") from error


def _classifier(path: Path, description: str | None) -> dict[str, Any]:
    if description is None:
        raise UserError(f"{path} was not written by paddlejax train: it does not name its model.")
    fields = dict(json.loads(description))
    if (version := fields.pop("format_version")) > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}."
            " Upgrade paddlejax."
        )
    return fields | {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
