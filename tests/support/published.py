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


def add_tokenizer(folder):
    """One of the 40 words `w0`, `w1` and so on, which it returns."""
    words = {f"w{number}": number for number in range(40)}
    parts = {"model": {"type": "WordLevel", "vocab": words, "unk_token": "w0"}, "added_tokens": []}
    parts |= {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}}
    (folder / "tokenizer.json").write_text(json.dumps(parts))
    return list(words)


def from_the_hub(kind, name):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download(name, "model.safetensors")
    except OSError as error:
        pytest.skip(f"Hugging Face did not serve {name}: {error}")
    return kind.from_pretrained(name)
