"""A small word-level Transformer on the fused kernels.

`attention` never holds the scores, and `linear_cross_entropy` never holds all the logits. Without
FILE it reads the language reference that comes with Python.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from kernels_pallas import attention, linear_cross_entropy
from paddlejax import nn
from paddlejax.distribution import Categorical

VOCABULARY, CONTEXT, WIDTH, HEADS, BATCH = 2048, 32, 64, 4, 16


class Block(nnx.Module):
    def __init__(self, rngs):
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.q, self.k, self.v, self.out, self.hidden, self.back = (
            nn.Linear(WIDTH, WIDTH, rngs=rngs) for _ in range(6)
        )

    def __call__(self, x):
        y = self.norm1(x)
        q, k, v = (part(y).reshape(*x.shape[:2], HEADS, -1) for part in (self.q, self.k, self.v))
        x += self.out(attention(q, k, v, is_causal=True).reshape(x.shape))
        return x + self.back(nn.functional.gelu(self.hidden(self.norm2(x))))


class LanguageModel(nnx.Module):
    """Gives features. The word embeddings serve as the last layer too."""

    def __init__(self, words, depth, rngs):
        self.words = nn.Embedding(words, WIDTH, rngs=rngs)
        self.positions = nnx.Param(jnp.zeros((CONTEXT, WIDTH)))
        self.blocks = nn.Sequential(*(Block(rngs) for _ in range(depth)), nn.LayerNorm(WIDTH))

    def __call__(self, ids):
        return self.blocks(self.words(ids) * WIDTH**0.5 + self.positions[...])


@nnx.jit
def loss(model, windows):
    features = model(windows[:, :-1])
    return linear_cross_entropy(features, model.words.weight[...].T, windows[:, 1:]).mean()


@nnx.jit
def train_step(model, trainer, windows):
    trainer.update(model, nnx.grad(loss)(model, windows))


@nnx.jit
def next_word(model, context, key):
    logits = model.words.weight[...] @ model(context[None])[0, -1]
    return Categorical(logits.at[0].set(-jnp.inf)).sample(key)


def python_reference():
    from pydoc_data.topics import topics

    paragraphs = (part for topic in topics.values() for part in topic.split("\n\n"))
    return "\n".join(dict.fromkeys(paragraphs))  # Topics overlap, which would flatter the score.


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="text in UTF-8")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--depth", type=int, default=2)
    options = parser.parse_args(argv)
    try:
        text = options.file.read_text("utf-8-sig") if options.file else python_reference()
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {options.file} as UTF-8 text: {error}")

    tokens = re.findall(r"\w+|[.,:;!?()]", text.lower())
    if len(tokens) < 10 * (CONTEXT + 1):
        parser.error(f"the text has {len(tokens)} words, and needs {10 * (CONTEXT + 1)}")
    split = len(tokens) * 9 // 10
    words = ["<rare>", *(word for word, _ in Counter(tokens[:split]).most_common(VOCABULARY - 1))]
    numbers = {word: number for number, word in enumerate(words)}
    training, held_out = np.split(np.array([numbers.get(token, 0) for token in tokens]), [split])
    random = np.random.default_rng(0)

    def windows(ids, count):
        return ids[random.integers(len(ids) - CONTEXT, size=(count, 1)) + np.arange(CONTEXT + 1)]

    model = LanguageModel(len(words), options.depth, nnx.Rngs(0))
    rate = optax.cosine_decay_schedule(0.005, options.steps)
    trainer = nnx.Optimizer(model, optax.adamw(rate, weight_decay=0.1), wrt=nnx.Param)
    test = windows(held_out, 256)
    counts = np.bincount(training, minlength=len(words)) + 1
    print(f"loss from word counts alone: {-np.log(counts / counts.sum())[test[:, 1:]].mean():.3f}")
    for step in range(1, options.steps + 1):
        train_step(model, trainer, windows(training, BATCH))
        if step % 100 == 0 or step == options.steps:
            print(f"held-out loss after {step} steps: {loss(model, test):.3f}")

    ids = held_out[:CONTEXT].tolist()
    for key in jax.random.split(jax.random.key(0), 40):
        ids.append(int(next_word(model, np.array(ids[-CONTEXT:]), key)))
    print("sample:", *(words[number] for number in ids[CONTEXT:]))


if __name__ == "__main__":
    main()
