"""BERT's tokenizer, from text to padded arrays."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from paddlejax._core.checks import check_count, is_integer
from paddlejax.text._wordpiece import (
    CONTINUATION,
    Vocab,
    build_pipeline,
    encode,
    read_settings,
    read_vocab,
)

Texts: TypeAlias = str | Sequence[str] | Sequence[Sequence[str]]
_Pieces: TypeAlias = tuple[list[int], list[int]]  # Ids, and the word of each.
_SURROGATE = re.compile("[\ud800-\udfff]")


class Encoding(NamedTuple):
    """What a `Tokenizer` returns: int32 NumPy arrays `[batch, time]`.

    Attributes:
        input_ids: `[CLS] text [SEP]`, then `text_pair [SEP]` if there is one, then `[PAD]`.
        token_type_ids: 1 for `text_pair` and its `[SEP]`, and 0 elsewhere.
        attention_mask: 0 in padding, and 1 elsewhere.
        word_ids: Each piece's word, counted from 0 in its own text. -1 for the added tokens.

    >>> encoding = Tokenizer("[PAD] [UNK] [CLS] [SEP] ann ##a sings".split())(["anna sings"])
    >>> isinstance(encoding, Encoding), encoding.input_ids.tolist()
    (True, [[2, 4, 5, 6, 3]])
    >>> encoding.word_starts.tolist()
    [[False, True, False, True, False]]
    """

    input_ids: np.ndarray
    token_type_ids: np.ndarray
    attention_mask: np.ndarray
    word_ids: np.ndarray

    @property
    def word_starts(self) -> np.ndarray:
        """True at the first piece of each word. As a CRF's `mask`, it gives each word one tag."""
        time = self.word_ids.shape[-1]
        before = self.word_ids[..., np.arange(time) - 1]
        return (self.word_ids >= 0) & (self.word_ids != before)


class Tokenizer:
    """BERT's WordPiece tokenizer, with the options of Paddle's `faster_tokenizer`.

    Text is split at spaces and punctuation, and each word into the longest pieces that the
    vocabulary holds, from the left. It needs the `text` extra, which installs `tokenizers`.

    A `tokenizer_config.json` beside a vocabulary file gives the options that are not passed. Its
    added tokens stay whole, as do those of `added_tokens.json` and markers such as `[E1]`.

    Args:
        vocab: The path of a `vocab.txt`, a list of pieces, or a dict from piece to id. It must
            hold `[UNK]`, `[PAD]`, `[CLS]` and `[SEP]`.
        do_lower_case: Lower-case the text first. Default: False, as in Paddle.
        strip_accents: By default accents go if `do_lower_case`, as in BERT. Paddle keeps them.
        tokenize_chinese_chars: Make each CJK ideograph a word. Default: True.

    >>> tokenizer = Tokenizer("[PAD] [UNK] [CLS] [SEP] cafe ##s ok".split(), do_lower_case=True)
    >>> batch = tokenizer(["Cafés OK", "ok?"])
    >>> print(batch.input_ids)
    [[2 4 5 6 3]
     [2 6 1 3 0]]
    >>> print(batch.word_ids[0])
    [-1  0  0  1 -1]
    """

    def __init__(
        self,
        vocab: Vocab,
        *,
        do_lower_case: bool | None = None,
        strip_accents: bool | None = None,
        tokenize_chinese_chars: bool | None = None,
    ) -> None:
        self._ids, settings = read_vocab(vocab), read_settings(vocab)
        added = settings.get("added_tokens_decoder", {})
        self._ids |= {token["content"]: int(index) for index, token in added.items()}
        self._pieces = {index: piece for piece, index in self._ids.items()}
        self._continuations = {i for p, i in self._ids.items() if p.startswith(CONTINUATION)}

        def option(name: str, given: bool | None, default: bool | None) -> bool | None:
            value = settings.get(name) if given is None else given
            return default if value is None else bool(value)

        special = [t for t in settings.get("additional_special_tokens") or () if isinstance(t, str)]
        whole = {token["content"]: token.get("normalized", True) for token in added.values()}
        self._pipeline = build_pipeline(
            self._ids,
            whole | {token: False for token in special if token in self._ids},
            lowercase=option("do_lower_case", do_lower_case, False),
            strip_accents=option("strip_accents", strip_accents, None),
            handle_chinese_chars=option("tokenize_chinese_chars", tokenize_chinese_chars, True),
        )

    @property
    def vocab_size(self) -> int:
        """The number of rows that an embedding of these ids needs."""
        return max(self._pieces) + 1

    def convert_ids_to_tokens(self, ids: Iterable[int]) -> list[str]:
        """The pieces of one row of ids."""
        try:
            return [self._pieces[index] for index in np.asarray(ids).tolist()]
        except (KeyError, TypeError):
            raise ValueError(f"Expected one row of this vocabulary's ids, got {ids!r}.") from None

    def __call__(
        self,
        text: Texts,
        text_pair: Texts | None = None,
        *,
        max_seq_len: int | None = None,
        pad_to_max_seq_len: bool = False,
        pad_to_multiple_of: int | None = None,
        is_split_into_words: bool = False,
    ) -> Encoding:
        """Encode a text or a batch of them. One text gives a batch of one.

        Args:
            text: A string or a list of strings.
            text_pair: A second text for each of `text`.
            max_seq_len: The longest row, special tokens included. A pair's longer text is cut
                first. None, or as in Paddle a number below 1, sets no limit.
            pad_to_max_seq_len: Pad to `max_seq_len` instead of to the longest row.
            pad_to_multiple_of: Round the width up, but not beyond `max_seq_len`, so that `jit`
                sees few shapes.
            is_split_into_words: Each text is a list of words, which `word_ids` then index.

        Returns:
            The ids, segments, mask and word indices, each as an int32 NumPy array `[batch, time]`.
        """
        limit = _checked_limit(max_seq_len, pad_to_max_seq_len, 2 + (text_pair is not None))
        if pad_to_multiple_of is not None:
            check_count("pad_to_multiple_of", pad_to_multiple_of)
        sides = [self._split("text", text, is_split_into_words)]
        if text_pair is not None:
            sides.append(self._split("text_pair", text_pair, is_split_into_words))
            if len(sides[0]) != len(sides[1]):
                raise ValueError(f"text has {len(sides[0])} texts, but text_pair {len(sides[1])}.")

        added = 1 + len(sides)
        rows = [_truncated(row, limit and limit - added) for row in zip(*sides, strict=True)]
        width = added + max((sum(len(ids) for ids, _ in row) for row in rows), default=0)
        width += -width % (pad_to_multiple_of or 1)
        if limit is not None and (pad_to_max_seq_len or width > limit):
            width = limit
        return self._assemble(rows, width)

    def _split(self, name: str, texts: Any, is_split_into_words: bool) -> list[_Pieces]:
        batch = _as_batch(name, texts, is_split_into_words)
        for index, text in enumerate(map("".join, batch) if is_split_into_words else batch):
            if found := _SURROGATE.search(text):
                raise ValueError(
                    f"Entry {index} of {name} holds the lone surrogate {found[0]!a}, which is half"
                    " of a character. Drop it, as text.encode(errors='ignore').decode() does."
                )
        if not is_split_into_words:
            # Version 1 of the library gives no word ids. But `#` is punctuation, which stands
            # alone, so only a piece inside a word begins with `##`.
            return [
                (ids, [*accumulate((i not in self._continuations for i in ids), initial=-1)][1:])
                for ids in encode(self._pipeline, batch)
            ]
        distinct = list({word for words in batch for word in words})
        ids_of = dict(zip(distinct, encode(self._pipeline, distinct), strict=True))
        return [
            (
                [index for word in words for index in ids_of[word]],
                [place for place, word in enumerate(words) for _ in ids_of[word]],
            )
            for words in batch
        ]

    def _assemble(self, rows: list[list[_Pieces]], width: int) -> Encoding:
        fills = (self._ids["[PAD]"], 0, 0, -1)
        batch = Encoding(*(np.full((len(rows), width), fill, np.int32) for fill in fills))
        batch.input_ids[:, 0] = self._ids["[CLS]"]
        for index, row in enumerate(rows):
            start = 1
            for segment, (ids, words) in enumerate(row):
                end = start + len(ids) + 1
                batch.input_ids[index, start:end] = [*ids, self._ids["[SEP]"]]
                batch.token_type_ids[index, start:end] = segment
                batch.word_ids[index, start : end - 1] = words
                start = end
            batch.attention_mask[index, :start] = 1
        return batch


def _checked_limit(max_seq_len: int | None, pad: bool, added: int) -> int | None:
    if max_seq_len is not None and not is_integer(max_seq_len):
        raise TypeError(f"max_seq_len must be an integer or None, got {max_seq_len!r}.")
    if max_seq_len is None or max_seq_len <= 0:
        if pad:
            raise ValueError("pad_to_max_seq_len needs a max_seq_len.")
        return None
    if max_seq_len < added:
        raise ValueError(
            f"max_seq_len is {max_seq_len}, but the special tokens alone take {added}."
        )
    return max_seq_len


def _as_batch(name: str, texts: Any, is_split_into_words: bool) -> list[Any]:
    def is_strings(values: Any) -> bool:
        is_list = isinstance(values, Sequence | np.ndarray) and not isinstance(values, str | bytes)
        return is_list and all(isinstance(value, str) for value in values)

    if isinstance(texts, Iterable) and not isinstance(texts, str | bytes | set | dict):
        texts = list(texts)
    if not is_split_into_words:
        if isinstance(texts, str) or is_strings(texts):
            return [texts] if isinstance(texts, str) else texts
        raise TypeError(
            f"{name} must be a string or a list of strings. For lists of words, pass"
            " is_split_into_words=True; for pairs, pass text_pair."
        )
    if is_strings(texts):
        return [texts]
    if isinstance(texts, list) and all(map(is_strings, texts)):
        return texts
    raise TypeError(f"With is_split_into_words, {name} must be a list of words or a list of those.")


def _truncated(row: Sequence[_Pieces], room: int | None) -> list[_Pieces]:
    """The library's rule: the shorter text keeps up to half the room, and the other the rest."""
    if room is None:
        return list(row)
    sizes = [len(ids) for ids, _ in row]
    kept = [room] * len(row)
    if len(row) == 2:
        shorter = int(sizes[1] < sizes[0])
        kept[shorter] = min(sizes[shorter], room // 2)
        kept[1 - shorter] = room - kept[shorter]
    return [(ids[:size], words[:size]) for (ids, words), size in zip(row, kept, strict=True)]
