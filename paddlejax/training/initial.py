"""The weights that `train --init` starts from."""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from paddlejax import io, models
from paddlejax._core.checks import listing
from paddlejax.io._internal import read_arrays
from paddlejax.models._internal import check_config_beside, depth_of, resnet_state_from_torch
from paddlejax.training.results.run_folder import weights_file
from paddlejax.training.runtime.errors import UserError
from paddlejax.training.settings import MODELS

_STEM = "conv1.weight"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    """A ResNet's arrays under Paddle's keys, with the SHA-256 of their file."""

    path: Path
    digest: str
    model: str
    weights: Mapping[str, Any]

    @classmethod
    def read(cls, path: Path, wanted_model: str | None) -> "Start":
        path = weights_file(path)
        try:
            weights = next(_resnet_states(read_arrays(path)), None)
            if weights is not None:
                check_config_beside(path)
        except ValueError as error:
            raise UserError(str(error)) from error
        if weights is None:
            raise UserError(f"{path} holds no ResNet. `paddlejax inspect` lists what it holds.")
        model = _architecture(path, weights)
        if wanted_model not in (None, model):
            raise UserError(f"{path} holds a {model}, but --model is {wanted_model}.")
        for key, value in weights.items():
            if isinstance(value, np.ndarray) and not np.isfinite(value).all():
                raise UserError(f"{key} in {path} has NaN or infinite values.")
        with path.open("rb") as file:
            return cls(path, hashlib.file_digest(file, "sha256").hexdigest(), model, weights)

    def load_into(self, model: models.ResNet) -> None:
        """A last layer for another number of classes is left out."""
        channels, wanted = self.weights[_STEM].shape[1], model.conv1.weight.shape[1]
        if channels != wanted:
            raise UserError(
                f"{self.path} takes images of {channels} channels, but these have {wanted}."
            )
        assert model.fc is not None
        weights = dict(self.weights)
        head = {f"fc.{key}": value for key, value in io.state_dict(model.fc).items()}
        if any(np.shape(weights.get(key, 0)) != value.shape for key, value in head.items()):
            classes = len(head["fc.bias"])
            _log.warning("%s is not for %d classes, so fc starts afresh.", self.path, classes)
            weights |= head
        missing, unexpected = io.set_state_dict(model, weights, strict=False)
        if wrong := dict.fromkeys([*missing, *unexpected]):
            raise UserError(
                f"{self.path} does not fit {self.model}. These are missing, unexpected or of"
                f" another shape: {listing(wrong)}."
            )


def _resnet_states(content: Any) -> Iterator[Mapping[str, Any]]:
    """People also save a state dict beside the optimizer's, under a key of their choice."""
    if not isinstance(content, Mapping):
        return
    state = resnet_state_from_torch({k: v for k, v in content.items() if isinstance(k, str)})
    if isinstance(stem := state.get(_STEM), np.ndarray) and stem.ndim == 4:
        yield state
    for value in content.values():
        yield from _resnet_states(value)


def _architecture(path: Path, weights: Mapping[str, Any]) -> str:
    for name, depth in MODELS.items():
        if depth == depth_of(weights):
            return name
    raise UserError(f"{path} has the layers of none of {', '.join(MODELS)}.")
