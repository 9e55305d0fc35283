"""Writing a model as a folder that transformers or timm opens."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from paddlejax import io, nn
from paddlejax._core.atomic import replacing
from paddlejax.io._internal import write_safetensors
from paddlejax.models._published import WEIGHTS, Arrays
from paddlejax.nn._internal import unpack_sparse

# Under the usual name, transformers would open it too, and draw the weights that it missed.
PACKED_WEIGHTS = "model-packed.safetensors"


class Saved(nn.Layer):
    """A model with `save_pretrained`. A subclass gives `_in_their_form`."""

    _config: str = "{}"  # As JSON, since a static attribute must be hashable.

    def save_pretrained(self, folder: str | os.PathLike[str], *, packed: bool = False) -> None:
        """Write a folder that `from_pretrained` opens, and transformers too, or timm for a ResNet.

        Args:
            folder: It gets a `config.json` and safetensors weights, in place of any that it has.
            packed: Keep 2:4 linear layers packed, in little over half their bytes. Only paddlejax
                opens that. Otherwise they are written dense, also from a packed model.
        """
        folder, state = Path(folder).expanduser(), io.state_dict(unpack_sparse(self))
        dtype = next(x.dtype.name for x in state.values() if x.ndim > 1)
        config, state = self._in_their_form(json.loads(self._config), state)
        config = {key: value for key, value in config.items() if key != "transformers_version"}
        text = json.dumps(config | {"dtype": dtype, "torch_dtype": dtype}, indent=2, sort_keys=True)
        state = io.state_dict(nn.pack_sparse(self)) if packed else state
        name, other = (PACKED_WEIGHTS, WEIGHTS) if packed else (WEIGHTS, PACKED_WEIGHTS)
        with replacing(folder / "config.json") as draft:
            draft.write_text(text + "\n", "utf-8")
            write_safetensors(folder / name, state, {"format": "pt"})
        (folder / other).unlink(missing_ok=True)

    def _remember(self, arguments: Mapping[str, Any], published: Mapping[str, Any] = {}) -> None:
        """A published config's other entries, such as a context's length, are written again."""
        own = {
            k: v for k, v in arguments.items() if k not in ("self", "dtype", "rngs", "__class__")
        }
        config = {**published, **json.loads(self._config), **own}
        self._config = json.dumps(config, default=_plain, sort_keys=True)

    def _in_their_form(
        self, config: dict[str, Any], state: Arrays
    ) -> tuple[dict[str, Any], Arrays]:
        raise NotImplementedError


def renamed(key: str, renames: Mapping[str, str]) -> str:
    for pattern, replacement in renames.items():
        key = re.sub(pattern, replacement, key)
    return key


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else np.asarray(jax.device_get(value)).tolist()
