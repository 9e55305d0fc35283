"""A published model's `config.json` and weights, in a folder or on Hugging Face."""

import json
import os
import re
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from flax import nnx

from paddlejax import io, nn
from paddlejax._core.checks import listing
from paddlejax.io._internal import is_safetensors, read_safetensors

Arrays: TypeAlias = dict[str, np.ndarray]
Model = TypeVar("Model", bound=nnx.Module)

WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class Published:
    """The files of one model. Those on the hub are fetched when read, so a refusal comes early."""

    def __init__(self, name: str | os.PathLike[str], revision: str | None = None) -> None:
        self.name, self._revision = os.fspath(name), revision
        self._folder: Path | None = None
        self._weights, self._hub_said = WEIGHTS, ""
        path = Path(name).expanduser()
        if path.is_dir():
            self._folder = path
        elif path.is_file():
            self._folder, self._weights = path.parent, path.name
        elif not (isinstance(name, str) and _HUB_NAME.fullmatch(name)):
            raise FileNotFoundError(f"There is no folder {self.name}.")

    def config(self, required: bool) -> dict[str, Any]:
        path = self.find("config.json")
        if path is None and required:
            raise FileNotFoundError(f"Found no config.json for {self.name}.{self._hub_said}")
        if path is None and self._hub_said:
            warnings.warn(
                f"Could not learn whether {self.name} has a config.json, so it is taken for a plain"
                f" model. A variant would give wrong outputs.{self._hub_said}",
                stacklevel=3,
            )
        return {} if path is None else _json_object(path)

    def generation_config(self) -> dict[str, Any]:
        path = self.find("generation_config.json")
        return {} if path is None else _json_object(path)

    def arrays(self) -> Arrays:
        return {key: array for path in self._shards() for key, array in _tensors(path).items()}

    def require(self, config: Mapping[str, Any], **supported: Collection[Any]) -> None:
        """Refuse a setting that is present, and has none of the supported values."""
        for name, values in supported.items():
            if config.get(name) is not None and config[name] not in tuple(values):
                wanted = f"only {listing(map(repr, values), 12)} is" if values else "it is not"
                raise ValueError(
                    f"{self.name} has {name}={config[name]!r}, but {wanted} supported, so its"
                    " outputs would be wrong here."
                )

    def filled(self, model: Model, state: Arrays) -> Model:
        """The model in eval mode with these arrays, which must be exactly those that it needs."""
        model = nn.pack_sparse(model, like=state)
        missing, unexpected = io.set_state_dict(model, state, strict=False)
        misfits = set(missing) & set(unexpected)
        problems = {
            "Missing": [key for key in missing if key not in misfits],
            "Unexpected": [key for key in unexpected if key not in misfits],
            "Of another shape or type": sorted(misfits),
        }
        if missing or unexpected:
            report = (f"{kind}: {listing(keys)}." for kind, keys in problems.items() if keys)
            raise ValueError(
                f"The weights of {self.name} are not those of a plain {type(model).__name__}. "
                + " ".join(report)
            )
        model.eval()
        return model

    def _shards(self) -> list[Path]:
        if single := self.find(self._weights):
            return [single]
        if index := self.find(_INDEX):
            names = _json_object(index).get("weight_map")
            if not isinstance(names, dict) or not all(map(_is_file_name, names.values())):
                raise ValueError(f"{index} must hold a weight_map from keys to files beside it.")
            shards = {name: self.find(name) for name in sorted(set(names.values()))}
            if absent := [name for name, path in shards.items() if path is None]:
                raise FileNotFoundError(f"{self.name} lacks {listing(absent)}.{self._hub_said}")
            return list(filter(None, shards.values()))
        if self._folder is not None:
            others = [*self._folder.glob("*.safetensors")] or [*self._folder.glob("*.pdparams")]
            if len(others) == 1:
                return others
        raise FileNotFoundError(
            f"Found no {WEIGHTS} or {_INDEX} for {self.name}, and no single other .safetensors or"
            f" .pdparams file.{self._hub_said}"
        )

    def find(self, file: str) -> Path | None:
        if self._folder is not None:
            return self._folder / file if (self._folder / file).is_file() else None
        try:
            from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
        except ImportError as error:
            raise ImportError(
                f"{self.name} is not a folder, and fetching it from Hugging Face needs"
                " huggingface_hub: install paddlejax with its hub extra."
            ) from error
        try:
            path = Path(hf_hub_download(self.name, file, revision=self._revision))
            self._revision = path.parent.name  # The commit, so that a push cannot mix two models.
            return path
        except errors.LocalEntryNotFoundError as error:
            # The hub was not reached. The file may be optional, or be known to be absent.
            if try_to_load_from_cache(self.name, file, revision=self._revision) is None:
                why = error.__cause__ or error
                self._hub_said = f" It is not a folder, and Hugging Face gave no answer: {why}"
        except errors.EntryNotFoundError:
            pass
        except errors.HfHubHTTPError as error:
            raise FileNotFoundError(
                f"{self.name} is not a folder, and Hugging Face did not serve it: {error}"
            ) from error
        return None


def _is_file_name(name: Any) -> bool:
    return isinstance(name, str) and Path(name).name == name


def _json_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold a JSON object.")
    return content


def _tensors(path: Path) -> Arrays:
    if is_safetensors(path):
        return read_safetensors(path)[0]
    content = io.load(path)
    if not isinstance(content, dict) or not all(
        isinstance(key, str) and isinstance(value, np.ndarray) for key, value in content.items()
    ):
        raise ValueError(f"{path} holds more than a state dict. Open it with io.load.")
    return content
