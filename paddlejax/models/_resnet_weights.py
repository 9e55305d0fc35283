"""Published ResNets: timm's, torchvision's and transformers' names and settings."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from paddlejax.models._published import Arrays, Published
from paddlejax.models._saving import renamed

_TRANSFORMERS_BLOCK = re.compile(
    r"encoder\.stages\.(\d+)\.layers\.(\d+)\.(?:layer\.(\d)|shortcut)\."
)
_RENAMES = {
    "embedder.embedder.convolution": "conv1",
    "embedder.embedder.normalization": "bn1",
    "classifier.1": "fc",
    "running_mean": "_mean",
    "running_var": "_variance",
}


def resnet_state_from_torch(state: Mapping[str, np.ndarray]) -> Arrays:
    """A timm, torchvision or transformers ResNet in Paddle's keys and layouts.

    Any other state, such as one in Paddle's keys, comes back as it is.
    """
    if not any(key.endswith(".running_mean") for key in state):
        return dict(state)
    renamed = {
        _paddle_key(key): array
        for key, array in state.items()
        if not key.endswith("num_batches_tracked")
    }
    return {key: array.T if key == "fc.weight" else array for key, array in renamed.items()}


def depth_of(keys: Iterable[str]) -> int:
    """The stem, the convolutions in the blocks' branches, and `fc`."""
    return 2 + sum(key.startswith("layer") and ".conv" in key for key in keys)


def in_timms_form(config: dict[str, Any], state: Arrays) -> tuple[dict[str, Any], Arrays]:
    """What a published config says of images, and of as many classes, still holds."""
    if (depth := depth_of(state)) == 20:
        raise ValueError("timm has no ResNet-20. Save it with io.save(io.state_dict(model), path).")
    classes, images = len(state.get("fc.bias", ())), config.get("pretrained_cfg", {})
    names = ("label_names", "label_descriptions") * (config.get("num_classes") == classes)
    config = {name: config[name] for name in names if name in config} | {
        "architecture": f"resnet{depth}",
        "num_classes": classes,
        "model_args": {"in_chans": state["conv1.weight"].shape[1]},
        "pretrained_cfg": {"first_conv": "conv1", "classifier": "fc"} | images,
    }
    theirs = {
        renamed(key, {r"\._mean$": ".running_mean", r"\._variance$": ".running_var"}): array
        for key, array in state.items()
    }
    counts = (key.replace("._mean", ".num_batches_tracked") for key in state if "._mean" in key)
    theirs |= dict.fromkeys(counts, np.zeros((), np.int64))
    return config, {key: x.T if key == "fc.weight" else x for key, x in theirs.items()}


def check_config(published: Published) -> dict[str, Any]:
    """The config. Refuse the variants whose weights may have a plain ResNet's shapes."""
    config = published.config(required=False)
    timm_arguments: Any = config.get("model_args") or {}
    if not isinstance(timm_arguments, dict):
        published.require(config, model_args=())
    harmless = {"num_classes", "in_chans", "drop_rate", "drop_path_rate", "zero_init_last"}
    published.require(timm_arguments, **dict.fromkeys(timm_arguments.keys() - harmless, ()))
    published.require(
        config,
        model_type=("resnet", "timm_wrapper"),
        architecture=[f"resnet{depth}" for depth in (18, 34, 50, 101, 152)],
        global_pool=["avg"],
        hidden_act=["relu"],
        downsample_in_first_stage=[False],
        downsample_in_bottleneck=[False],
        auto_map=(),
    )
    return config


def check_config_beside(weights: Path) -> None:
    """`check_config` for a local file, as `ResNet.from_pretrained` would apply it."""
    try:
        check_config(Published(weights))
    except ValueError as error:
        raise ValueError(
            f"{error} If the config.json beside the weights is not theirs, move them away from it."
        ) from error


def _paddle_key(key: str) -> str:
    key = re.sub(r"^((module|_orig_mod|timm_model|resnet)\.)+", "", key)
    for theirs, ours in _RENAMES.items():
        key = key.replace(theirs, ours)
    if not (block := _TRANSFORMERS_BLOCK.match(key)):
        return key
    stage, position, step = block.groups()
    kind, _, leaf = key[block.end() :].partition(".")
    if step is None:
        names = {"convolution": "downsample.0", "normalization": "downsample.1"}
    else:
        names = {"convolution": f"conv{int(step) + 1}", "normalization": f"bn{int(step) + 1}"}
    return f"layer{int(stage) + 1}.{position}.{names.get(kind, kind)}.{leaf}"
