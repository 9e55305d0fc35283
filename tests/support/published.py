"""Published models: folders like those that torch ran, and real ones from the hub."""

import json

import pytest
import safetensors.numpy

from tests.support import seeded


def publish(folder, case, edit=lambda state: state, **settings):
    """A folder like that of the model that torch ran."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(json.loads(case["config"]) | settings))
    state = edit(seeded.torch_weights(case["shapes"]))
    safetensors.numpy.save_file(state, folder / "model.safetensors")
    return folder


def from_the_hub(kind, name):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download(name, "model.safetensors")
    except OSError as error:
        pytest.skip(f"Hugging Face did not serve {name}: {error}")
    return kind.from_pretrained(name)
