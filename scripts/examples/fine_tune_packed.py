"""Fine-tune a published decoder on documents that are packed into rows.

With `segment_ids`, a token sees only its own document and positions start again at each, so a
packed row trains just as its documents would alone, with no time spent on padding. Without FILE it
reads the language reference that comes with Python.
"""

import argparse
import json
import re
from collections.abc import Sequence
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import optax
from flax import nnx
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from paddlejax import models

IGNORED = -100


def pack(documents: Sequence[list[int]], length: int) -> np.ndarray:
    """`[rows, 3, length]`: ids, segment ids and labels. A document longer than a row is cut up."""
    rows: list[list[tuple[int, int, int]]] = [[]]
    pieces = (ids[i : i + length] for ids in documents for i in range(0, len(ids), length))
    for segment, piece in enumerate(pieces):
        row = next((row for row in rows[-16:] if len(row) + len(piece) <= length), None)
        if row is None:
            rows.append(row := [])
        row += [(token, segment, token) for token in piece]
    return np.array([row + [(0, -1, IGNORED)] * (length - len(row)) for row in rows]).mT


@nnx.jit
def loss(model: Any, rows: np.ndarray) -> Any:
    return model.loss(rows[:, 0], segment_ids=rows[:, 1], labels=rows[:, 2])


@nnx.jit(donate_argnums=(0, 1))
def train_step(model: Any, trainer: nnx.Optimizer, rows: np.ndarray) -> None:
    trainer.update(model, nnx.grad(loss)(model, rows))


def file_of(model: str, name: str) -> str:
    return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="UTF-8, with blank lines between documents",
    )
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--length", type=int, default=512, help="of a row")
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    options = parser.parse_args(argv)
    if options.steps < 1 or options.length < 2:
        parser.error("--steps must be at least 1, and --length at least 2")
    try:
        text = options.file.read_text("utf-8-sig") if options.file else "\n\n".join(topics.values())
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {options.file} as UTF-8 text: {error}")
    # Each only once, or a held-out one could be trained on.
    texts = list(dict.fromkeys(filter(None, map(str.strip, re.split(r"\n\s*\n", text)))))
    if len(texts) < 10:
        parser.error(f"the text has {len(texts)} different documents, and needs 10")

    config = json.loads(Path(file_of(options.model, "config.json")).read_bytes())
    family = models.Gpt2 if config.get("model_type") == "gpt2" else models.Llama
    model = family.from_pretrained(options.model, rngs=nnx.Rngs(0))
    tokenizer: Any = Tokenizer.from_file(file_of(options.model, "tokenizer.json"))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # Version 1.
    random = np.random.default_rng(0)
    random.shuffle(texts)
    documents = [[*each.ids, *model.eos_token_id[:1]] for each in tokenizer.encode_batch(texts)]
    split = len(documents) // 10
    held_out, training = (pack(x, options.length) for x in (documents[:split], documents[split:]))
    print(f"share of the rows that is text: {np.mean(training[:, 2] != IGNORED):.3f}")

    print(f"held-out loss before: {loss(model, held_out[:4]):.3f}")
    rate = optax.cosine_decay_schedule(options.learning_rate, options.steps)
    trainer = nnx.Optimizer(model, optax.adamw(rate), wrt=nnx.Param)
    model.train()
    for rows in np.resize(random.permutation(len(training)), (options.steps, 1)):
        train_step(model, trainer, training[rows])
    model.eval()
    print(f"held-out loss after: {loss(model, held_out[:4]):.3f}")

    ids = model.generate(np.array([documents[0][:4]]), 16, top_p=0.9, key=nnx.Rngs(0)())
    print("sample:", repr(tokenizer.decode(ids[0].tolist())))


if __name__ == "__main__":
    main()
