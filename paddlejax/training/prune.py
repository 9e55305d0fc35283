"""Pruning a language model to 2:4 on a text, and measuring what that costs and gains."""

import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from paddlejax import asp, nn
from paddlejax._core.atomic import replacing
from paddlejax.models._internal import PACKED_WEIGHTS, Published, load_decoder
from paddlejax.text._internal import encode, published_pipeline
from paddlejax.training.results.run_folder import check_free
from paddlejax.training.runtime.errors import UserError

_FILES = "config.json", "model.safetensors", PACKED_WEIGHTS
_COPIED = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("chat_template.jinja", "generation_config.json"),
)
_BATCH_TOKENS = 2048
_MOST_SCORED, _PROMPT, _TIMED = 16, 16, 32  # Rows, and tokens.
_MOST_CHARACTERS_A_TOKEN = 32


class Measures(NamedTuple):
    perplexity: float
    bytes: int
    tokens_a_second: float


class Pruned(NamedTuple):
    before: Measures
    after: Measures
    calibration_tokens: int
    scored_tokens: int


def prune(
    name: str,
    text: Path,
    out: Path,
    *,
    method: str,
    samples: int,
    length: int,
    packed: bool,
    overwrite: bool,
) -> Pruned:
    """Calibrate on the text's first `samples` rows of `length` tokens, and score the next ones."""
    check_free(out, _FILES, overwrite)
    content = _start_of(text, (samples + _MOST_SCORED) * length * _MOST_CHARACTERS_A_TOKEN)
    try:
        published = Published(name)
        found = {file: published.find(file) for file in _COPIED}
        copies = {file: path.read_bytes() for file, path in found.items() if path}
        model = load_decoder(published)
        if "tokenizer.json" not in copies:
            raise UserError(f"{name} has no tokenizer.json.")
        (ids,) = encode(published_pipeline(copies["tokenizer.json"]), [content])
        rows = np.array(ids[: len(ids) // length * length], np.int32).reshape(-1, length)
        if len(rows) < 2:
            raise UserError(
                f"{text} has {len(ids)} tokens, and needs {2 * length}, or a smaller --length."
            )
        used = min(samples, len(rows) - max(1, len(rows) // 5))
        calibration, scored = rows[:used], rows[used : used + _MOST_SCORED]
        before = _measured(model, scored)
        batches = np.array_split(calibration, min(used, -(-calibration.size // _BATCH_TOKENS)))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Left dense")  # The tied embeddings.
            model, _ = asp.prune_with_data(
                type(model).__call__, model, batches, method=method, exclude=_head_of(model)
            )
    except (ValueError, ImportError) as error:
        raise UserError(str(error)) from error
    model.save_pretrained(out, packed=packed)
    for file, data in copies.items():
        with replacing(out / file) as draft:
            draft.write_bytes(data)
    return Pruned(before, _measured(nn.pack_sparse(model), scored), calibration.size, scored.size)


def _start_of(text: Path, characters: int) -> str:
    try:
        with text.open(encoding="utf-8-sig") as file:
            content = file.read(characters)
    except UnicodeError as error:
        raise UserError(f"{text} is not UTF-8 text: {error}") from error
    if "\0" in content:
        raise UserError(f"{text} is not UTF-8 text: it holds a null character.")
    return content


def _head_of(model: Any) -> list[str]:
    """It stays dense, as it does where it is the embeddings."""
    return [] if model.lm_head is None else ["lm_head"]


@jax.jit
def _loss(model: Any, rows: jax.Array) -> jax.Array:
    return model.loss(rows)


def _measured(model: Any, rows: np.ndarray) -> Measures:
    perplexity = np.exp(np.mean([_loss(model, row[None]) for row in rows]))
    prompt = rows[:1, : min(_PROMPT, rows.shape[1] // 2)]
    count, seconds = min(_TIMED, rows.shape[1] - prompt.shape[1]), []
    for _ in range(3):  # The first compiles.
        started = time.perf_counter()
        model.generate(prompt, count, eos_token_id=()).block_until_ready()
        seconds.append(time.perf_counter() - started)
    size = sum(x.nbytes for x in jax.tree.leaves(nnx.state(model)))
    return Measures(float(perplexity), size, count / min(seconds))
