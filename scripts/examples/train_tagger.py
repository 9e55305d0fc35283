"""Train a BiGRU-CRF tagger on CoNLL files, with no pretrained weights, then tag raw text.

The model is the averaged one of the epoch with the best score on DEV. Chunk tags of any scheme are
read as IOB2, and scored by F1. Other tags are learnt as they are. If O is the commonest of those, a
run of one tag is a chunk. Otherwise, as for parts of speech, the score is the accuracy by token.
"""

import argparse
import functools
import itertools
import re
import sys
import time
import unicodedata
from collections import Counter

import jax
import numpy as np
import optax
from flax import nnx

from paddlejax import optimizer, text
from paddlejax.models import Tagger

ABSENT = 0  # The id of a feature that a token lacks, or that training never saw.
FEATURES = 24
SHAPE_FEATURES = 4  # The first ones, which tell nothing of a token's letters.
ROWS, WIDTH = 16, 48  # Sentences are packed into one shape, so the step is compiled once.
WORD_DROPOUT = 0.2


def as_iob2(tags):
    """Tags of IOB1, IOB2, IOE, IOBES, BMES or BILOU as IOB2. A stray I opens a chunk."""
    result = []
    for before, tag in itertools.pairwise(["O", *tags]):
        continues = before[0] in "BIM" and tag[0] in "IMEL" and before[2:] == tag[2:]
        result.append(tag if tag == "O" else f"{'I' if continues else 'B'}-{tag[2:] or 'chunk'}")
    return result


class Tags:
    """The tags of some sentences, numbered as `chunk_eval` reads them."""

    def __init__(self, sentences):
        counts = Counter(tag for sentence in sentences for tag in sentence.tags)
        found = counts.keys() - {"O"}
        if not found:
            raise ValueError("Every tag is O, so there is nothing to learn.")
        others = sorted(tag for tag in found if not re.fullmatch(r"[BIMESLU](-.+)?", tag))
        if others and any(re.match("[BI]-", tag) for tag in found):
            raise ValueError(f"Among chunk tags such as B-PER there are others: {others[:8]}.")
        self.scheme = "plain" if others else "IOB"
        self.has_chunks = not others or counts["O"] == max(counts.values())
        self.metric = "F1" if self.has_chunks else "accuracy"
        self.types = sorted(found if others else {tag[2:] for tag in as_iob2(sorted(found))})
        self.names = text.chunk_tags(self.types, self.scheme)
        self.allowed = text.allowed_transitions(self.names, self.scheme)

    def ids(self, tags):
        tags = as_iob2(tags) if self.scheme == "IOB" else tags
        return np.array([self.names.index(tag) for tag in tags], np.int32)

    def count_illegal(self, path):
        steps = self.allowed[np.r_[0, path[:-1] + 2], path]
        return int((~steps).sum() + ~self.allowed[1, path[-1]])


class Features:
    """Describes a token by its spelling, so that an unseen name still looks like a name."""

    def __init__(self, sentences):
        self._words = Counter(token for sentence in sentences for token in sentence.tokens)
        counts = Counter(
            name
            for sentence in sentences
            for names in self._names(sentence.tokens)
            for name in names
        )
        del counts[""]
        # A name is worth remembering even if it occurs once.
        kept = [name for name, count in counts.items() if count > 2 or name.startswith("name")]
        self._ids = {name: index for index, name in enumerate(kept, ABSENT + 1)}
        self.counts = np.array([1, *map(counts.get, kept)])

    def ids(self, tokens):
        ids = [[self._ids.get(name, ABSENT) for name in names] for names in self._names(tokens)]
        return np.array(ids, np.int32)

    def thinned(self, ids, random):
        """With features dropped as if unseen: rare ones often, and all letters of some words."""
        rate = 1 / (1 + self.counts[ids])
        dropped = random.random(ids.shape[:-1])[..., None] < rate
        dropped[..., SHAPE_FEATURES:] |= random.random(ids.shape[:-1])[..., None] < WORD_DROPOUT
        return np.where(dropped, ABSENT, ids)

    def _names(self, tokens):
        for before, token in itertools.pairwise([".", *tokens]):
            shape, *spelling = _spelling(token)
            opens = before in {*'.!?:"-'}
            # A capitalised word that also occurs in lower case is seldom a name.
            lower = token.lower()
            common = "" if token == lower else min(self._words[lower], 4).bit_length()
            yield shape, f"{shape} {opens}", f"{token[0].isupper()} {opens} {common}", *spelling


@functools.cache
def _spelling(token):
    lower = re.sub(r"\d", "0", token.lower())
    shape = "".join(
        "X" if c.isupper() else "x" if c.isalpha() else "0" if c.isdigit() else c for c in token
    )
    stem = lower.split("-")[0].rstrip("s").rstrip("'")
    names = [
        "shape " + re.sub(r"(.)\1+", r"\1\1", shape),
        f"size {shape[0]} {min(len(token), 12)}",
        f"word {lower}",
        "" if token == token.lower() else f"name {token}",
        f"{'name' if token[0].isupper() else 'word'} stem {stem}",
        *(f"prefix {token[:size]}" for size in (2, 3, 4, 5)),
        *(f"suffix {shape[0]} {lower[-size:]}" for size in (1, 2, 3, 4)),
        *(f"gram {lower[i : i + 4]}" for i in range(len(lower) - 3)),
    ]
    return (names + [""] * FEATURES)[: FEATURES - 2]


def padded(examples, rows, width):
    """`(ids, labels, lengths)` of a fixed shape. Empty rows fill it up."""
    ids = np.full((rows, width, FEATURES), ABSENT, np.int32)
    labels, lengths = np.zeros((rows, width), np.int32), np.zeros(rows, np.int32)
    for row, example in enumerate(examples):
        lengths[row] = length = len(example[0])
        ids[row, :length], labels[row, :length] = example
    return ids, labels, lengths


def evaluation_batches(examples):
    for start in range(0, len(examples), 2 * ROWS):
        part = examples[start : start + 2 * ROWS]
        longest = max(len(ids) for ids, _ in part)
        yield padded(part, 2 * ROWS, longest + -longest % (2 * WIDTH))


def training_batches(examples, random):
    """Shuffled sentences, each put into the first of a batch's rows that has room for it."""
    batch = padded([], ROWS, WIDTH)
    for index in random.permutation(len(examples)):
        length = len(examples[index][0])
        if batch[2].min() + length > WIDTH:
            yield batch
            batch = padded([], ROWS, WIDTH)
        ids, labels, lengths = batch
        row = np.argmax(lengths + length <= WIDTH)
        place = row, slice(lengths[row], lengths[row] + length)
        ids[place], labels[place] = examples[index]
        lengths[row] += length
    yield batch


decode = jax.jit(Tagger.decode)


def evaluate(model, examples, tags):
    """The score, a report of it, and the number of illegal transitions."""
    batches, illegal = [], 0
    for ids, labels, lengths in evaluation_batches(examples):
        paths = np.asarray(decode(model, ids, lengths))
        illegal += sum(tags.count_illegal(p[:n]) for p, n in zip(paths, lengths, strict=True) if n)
        batches.append((paths, labels, lengths))
    return *(chunk_f1(batches, tags) if tags.has_chunks else token_accuracy(batches)), illegal


def chunk_f1(batches, tags):
    options = {"num_chunk_types": len(tags.types), "chunk_scheme": tags.scheme}
    scores = sum(text.chunk_eval(*batch, by_type=True, **options) for batch in batches)
    return float(scores.total().f1), scores.report(tags.types)


def token_accuracy(batches):
    rows = (row for batch in batches for row in zip(*batch, strict=True))
    right = np.concatenate([path[:length] == labels[:length] for path, labels, length in rows])
    return right.mean(), f"accuracy {100 * right.mean():.2f} on {len(right)} tokens"


def train(sentences, dev, features, tags, epochs, seed):
    """The averaged model of the best epoch, and that epoch."""
    examples = [
        (features.ids(tokens)[i : i + WIDTH], tags.ids(names[i : i + WIDTH]))
        for tokens, names in sentences
        for i in range(0, len(tokens), WIDTH)
    ]
    model = Tagger(
        len(features.counts),
        len(tags.names),
        embedding_dim=64,
        hidden_size=64,
        dropout=0.4,
        padding_idx=ABSENT,
        allowed=tags.allowed,
        rngs=nnx.Rngs(seed),
    )
    tx = optax.chain(
        optax.clip_by_global_norm(5.0),
        # A row of the table is seldom used, so it takes larger steps.
        optimizer.momentum(0.02, 0.9, lr_scale={"embedding": 10.0}),
        optimizer.model_average(0.3, min_average_window=20, max_average_window=10_000),
    )
    graph, params, streams = nnx.split(model, nnx.Param, ...)
    params, streams = nnx.as_pure((params, streams))
    opt_state = jax.jit(tx.init)(params)

    @jax.jit(donate_argnums=(0, 1, 2))
    def step(params, streams, opt_state, ids, labels, lengths):
        def loss_of(params):
            model = nnx.merge(graph, params, streams)
            loss = model.loss(ids, labels, lengths).sum() / 32
            return loss, nnx.as_pure(nnx.state(model, nnx.Not(nnx.Param)))

        (loss, streams), grads = jax.value_and_grad(loss_of, has_aux=True)(params)
        updates, opt_state = tx.update(grads, opt_state, params)
        return optax.apply_updates(params, updates), streams, opt_state, loss

    @jax.jit
    def averaged(params, streams, opt_state):
        model = nnx.merge(graph, optimizer.averaged_params(opt_state, params), streams)
        model.eval()
        return model

    random, best = np.random.default_rng(seed), (-1, None, 0)
    for epoch in range(1, epochs + 1):
        losses = []
        for ids, *targets in training_batches(examples, random):
            ids = features.thinned(ids, random)
            params, streams, opt_state, loss = step(params, streams, opt_state, ids, *targets)
            losses.append(loss)
        model = averaged(params, streams, opt_state)
        score, _, _ = evaluate(model, dev, tags)
        progress = f"loss {np.mean(losses):.3f}, dev {tags.metric} {100 * score:.2f}"
        print(f"epoch {epoch}: {progress}", file=sys.stderr)
        if score > best[0]:
            best = score, model, epoch
    return best[1:]


def split_words(sentence):
    """Words and signs, each with its combining marks and joiners."""
    # `re` has no class for those, so one mark stands in for them all.
    plain = "".join(
        "\u0300" if unicodedata.category(c)[0] == "M" or c in "\u200c\u200d" else c
        for c in sentence
    )
    word = r"\w[\w\u0300]*"
    matches = re.finditer(rf"[#@]?{word}(?:[-'./]{word})*|\S\u0300*", plain)
    return [sentence[match.start() : match.end()] for match in matches]


def tag(model, sentence, features, tags):
    """The tokens of a raw sentence, each with its tag."""
    tokens = split_words(sentence)
    if not tokens:
        return []
    ids, _, lengths = next(evaluation_batches([(features.ids(tokens), 0)]))
    path = np.asarray(decode(model, ids, lengths))[0, : len(tokens)]
    return [(token, tags.names[index]) for token, index in zip(tokens, path, strict=True)]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", metavar="TRAIN", help="the CoNLL file to learn from")
    parser.add_argument("dev", metavar="DEV", help="the CoNLL file that chooses the epoch")
    parser.add_argument("test", metavar="TEST", nargs="?", help="a CoNLL file to score once")
    parser.add_argument("--text", action="append", default=[], help="a sentence to tag; repeatable")
    parser.add_argument("--epochs", type=int, default=20, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--token-column", type=int, help="counted from 0; default: detected")
    parser.add_argument("--tag-column", type=int, help="counted from 0; default: detected")
    parser.add_argument("--encoding", help="of the files, such as latin-1; default: UTF-8")
    arguments = parser.parse_args(argv)
    if arguments.epochs < 1 or arguments.seed < 0:
        parser.error("--epochs must be at least 1, and --seed at least 0.")

    started = time.perf_counter()
    options = {
        name: getattr(arguments, name) for name in ("token_column", "tag_column", "encoding")
    }
    paths = {name: path for name in ("train", "dev", "test") if (path := getattr(arguments, name))}
    try:
        splits = {name: text.read_conll(path, **options) for name, path in paths.items()}
        if empty := [paths[name] for name, sentences in splits.items() if not sentences]:
            raise ValueError(f"{empty[0]} holds no sentences.")
        tags = Tags([sentence for sentences in splits.values() for sentence in sentences])
    except (OSError, LookupError, ValueError) as error:
        message = str(error).replace('encoding="', '--encoding="')
        parser.exit(2, f"{parser.prog}: {message}\n")

    sentences = splits.pop("train")
    features = Features(sentences)
    held_out = {
        name: [(features.ids(tokens), tags.ids(names)) for tokens, names in split]
        for name, split in splits.items()
    }
    model, epoch = train(
        sentences, held_out["dev"], features, tags, arguments.epochs, arguments.seed
    )
    for name, examples in held_out.items():
        _, report, illegal = evaluate(model, examples, tags)
        print(f"{name}, epoch {epoch}, {illegal} illegal transitions\n{report}\n")
    for sentence in arguments.text:
        pairs = tag(model, sentence, features, tags)
        print("".join(f"{token}\t{name}\n" for token, name in pairs))
    print(f"{time.perf_counter() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
