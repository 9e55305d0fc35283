"""Prune published models and save them, each with its outputs, for `in_torch` to open."""

import sys
from pathlib import Path

import jax
import numpy as np
from flax import nnx

from paddlejax import asp, models, nn
from tests.support import seeded

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 16}
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}

if __name__ == "__main__":
    rngs = nnx.Rngs(0)
    for name, make in {
        "gpt2": lambda: models.Gpt2.from_pretrained("distilbert/distilgpt2"),
        "llama": lambda: models.Llama.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"),
        "bert": lambda: models.Bert.from_pretrained("dslim/bert-base-NER"),
        "resnet": lambda: models.ResNet.from_pretrained("timm/resnet18.a1_in1k"),
        "resnet-from-transformers": lambda: models.ResNet.from_pretrained("microsoft/resnet-50"),
        "new-gpt2": lambda: models.Gpt2(n_embd=24, n_layer=2, tie_word_embeddings=False, rngs=rngs),
        "new-llama": lambda: models.Llama(
            **SIZES, rope_scaling=LLAMA3, initializer_range=0.3, rngs=rngs
        ),
        "new-bert": lambda: models.Bert(**SIZES, head="sequence", num_labels=3, rngs=rngs),
    }.items():
        folder, model = Path(sys.argv[1], name), nn.pack_sparse(asp.prune_model(make())[0])
        model.eval()
        model.save_pretrained(folder)
        x = seeded.images(224) if "resnet" in name else seeded.ids(2, 24)
        np.savez(folder / "check.npz", x=x, logits=jax.jit(type(model).__call__)(model, x))
