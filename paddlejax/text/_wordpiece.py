"""A WordPiece vocabulary, and BERT's pipeline in the two interfaces of `tokenizers`."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from paddlejax._core.checks import is_integer, listing
from paddlejax.text._lines import read_lines

Vocab: TypeAlias = str | os.PathLike[str] | Mapping[str, int] | Sequence[str]

CONTINUATION = "##"
_REQUIRED = ("[UNK]", "[PAD]", "[CLS]", "[SEP]")
_LONGEST_WORD = 100
_MARKER = re.compile(r"\[(?!unused)/?\w+\]")  # Such as [MASK] or [/E1].


def read_vocab(vocab: Vocab) -> dict[str, int]:
    source = "The vocabulary"
    if isinstance(vocab, str | os.PathLike):
        source, vocab = str(vocab), [line.strip(" \t") for line in read_lines(vocab)]
    if isinstance(vocab, Sequence):
        vocab = {piece: index for index, piece in enumerate(vocab)}
    if not isinstance(vocab, Mapping) or not all(
        isinstance(piece, str) and is_integer(index) and 0 <= index < 2**31
        for piece, index in vocab.items()
    ):
        raise TypeError(
            "vocab must be the path of a vocab.txt, a list of pieces, or a dict from piece to id."
        )
    if missing := [piece for piece in _REQUIRED if piece not in vocab]:
        raise ValueError(
            f"{source} lacks {listing(missing)}. A BERT vocab.txt has one piece on each line,"
            " and these among them."
        )
    return {piece: int(index) for piece, index in vocab.items() if piece}


def read_settings(vocab: Vocab) -> dict[str, Any]:
    """transformers' `tokenizer_config.json` beside a vocabulary file, with all its added tokens.

    Those are under `added_tokens_decoder`, as `{id: {"content": token, "normalized": bool}}`.
    """
    if not isinstance(vocab, str | os.PathLike):
        return {}
    settings, added = (
        _json_object(Path(vocab).with_name(name))
        for name in ("tokenizer_config.json", "added_tokens.json")
    )
    older = {str(index): {"content": token} for token, index in added.items()}
    return settings | {"added_tokens_decoder": older | settings.get("added_tokens_decoder", {})}


def _json_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}, beside the vocabulary, is no JSON object: {error}") from error


def build_pipeline(vocab: dict[str, int], whole: Mapping[str, bool], **normalizer: Any) -> Any:
    """A tokenizer from text to pieces. It adds no special tokens and does not pad.

    The tokens in `whole` are never split. Those that it maps to True match after normalising.
    """
    tokenizers = _library()
    model = tokenizers.models.WordPiece(
        vocab, unk_token="[UNK]", max_input_chars_per_word=_LONGEST_WORD
    )
    pipeline: Any = tokenizers.Tokenizer(model)
    pipeline.normalizer = tokenizers.normalizers.BertNormalizer(**normalizer)
    pipeline.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    markers = dict.fromkeys(filter(_MARKER.fullmatch, vocab), False) | dict(whole)
    pipeline.add_special_tokens([token for token, normalized in markers.items() if not normalized])
    pipeline.add_tokens([token for token, normalized in markers.items() if normalized])
    return _compiled(pipeline)


def published_pipeline(content: bytes) -> Any:
    """That of any model's `tokenizer.json`, which then neither cuts nor pads."""
    tokenizers = _library()
    try:
        settings = json.loads(content) | {"truncation": None, "padding": None}
        return _compiled(tokenizers.Tokenizer.from_str(json.dumps(settings)))
    except Exception as error:  # Version 0 raises nothing narrower.
        raise ValueError(f"Cannot read tokenizer.json: {error}") from error


def _library() -> Any:
    try:
        import tokenizers
    except ImportError as error:
        raise ImportError(
            "Tokenizing needs the tokenizers library. Install paddlejax with its text extra."
        ) from error
    return tokenizers


def _compiled(pipeline: Any) -> Any:
    return pipeline.compile() if hasattr(pipeline, "compile") else pipeline


def encode(pipeline: Any, texts: list[str]) -> list[list[int]]:
    # Version 0 has a faster method, which skips offsets. Version 1 has no offsets.
    encode_batch = getattr(pipeline, "encode_batch_fast", pipeline.encode_batch)
    return [encoding.ids for encoding in encode_batch(texts, add_special_tokens=False)]
