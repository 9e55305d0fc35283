import itertools
import json
import pickle
import sys

import jax
import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlejax.text import Tokenizer, read_conll
from tests.support import bert_tokens, store

PIECES = "a b ##a ##b ab [PAD] [UNK] [CLS] [SEP] [MASK] cafe café ##s — ok # 中 A"
VOCAB = PIECES.split()
TOKENIZER = Tokenizer(VOCAB, do_lower_case=True)


def pieces(*texts, tokenizer=TOKENIZER, **options):
    rows = tokenizer(*texts, **options).input_ids
    return [" ".join(tokenizer.convert_ids_to_tokens(row)) for row in rows]


def library_encoding(text, pair, limit):
    """By the library's own template and truncation."""
    specials = {"cls": ["[CLS]", VOCAB.index("[CLS]")], "sep": ["[SEP]", VOCAB.index("[SEP]")]}
    model = {
        "type": "WordPiece",
        "vocab": {p: i for i, p in enumerate(VOCAB)},
        "unk_token": "[UNK]",
    }
    spec = {
        "version": "1.0",
        "model": model | {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100},
        "post_processor": {"type": "BertProcessing", **specials},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "truncation": {"max_length": limit, "strategy": "LongestFirst", "stride": 0},
    }
    if tokenizers.__version__.startswith("0."):
        return tokenizers.Tokenizer.from_str(json.dumps(spec)).encode(text, pair)
    compiled = tokenizers.Tokenizer.from_str(json.dumps(spec)).compile()
    return compiled.encode(text if pair is None else (text, pair))


@pytest.mark.skipif(not bert_tokens.FOLDER.exists(), reason="needs ../shared/data")
@pytest.mark.parametrize("name", bert_tokens.FILES)
def test_matches_berts_own_tokenizer_on_wnut17(name):
    hub = pytest.importorskip("huggingface_hub")
    try:
        vocab = hub.hf_hub_download(bert_tokens.MODEL, "vocab.txt")
    except OSError as error:
        pytest.skip(f"needs the vocabulary of {bert_tokens.MODEL}: {error}")
    tokenizer = Tokenizer(vocab, do_lower_case=True)
    words = [sentence.tokens for sentence in read_conll(bert_tokens.FOLDER / name)]
    batches = {
        "raw": tokenizer([" ".join(sentence) for sentence in words]),
        "split": tokenizer(words, is_split_into_words=True),
    }
    for form, fields in store.load("bert_tokens")[name].items():
        for field, expected in fields.items():
            assert bert_tokens.digest(getattr(batches[form], field).tolist()) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"do_lower_case": True}, "a cafe ##s — ok"),
        ({}, "A café ##s — ok"),
        ({"do_lower_case": True, "strip_accents": False}, "a café ##s — ok"),
        ({"strip_accents": True}, "A cafe ##s — ok"),
    ],
)
def test_case_and_accents(options, expected):
    assert pieces("A cafés—ok", tokenizer=Tokenizer(VOCAB, **options)) == [
        f"[CLS] {expected} [SEP]"
    ]


def test_odd_text():
    assert pieces("a[MASK]中b\u2028ok\x00 ##a") == ["[CLS] a [MASK] 中 b ok # # a [SEP]"]
    assert pieces(["a" * 101 + " abz"]) == ["[CLS] [UNK] [UNK] [SEP]"]
    assert TOKENIZER("a" * 100).input_ids.shape == (1, 102)
    assert pieces("", "a") + pieces("a", " ") == ["[CLS] [SEP] a [SEP]", "[CLS] a [SEP] [SEP]"]
    assert TOKENIZER([]).input_ids.shape == (0, 2)


def test_a_padded_batch_of_pairs():
    batch = TOKENIZER(["aa b", "ok"], ["b cafes", ""])
    assert all(array.dtype == np.int32 for array in batch)
    assert batch.input_ids.tolist() == [[7, 0, 2, 1, 8, 1, 10, 12, 8], [7, 14, 8, 8, 5, 5, 5, 5, 5]]
    assert batch.token_type_ids.tolist() == [[0] * 5 + [1] * 4, [0, 0, 0, 1, 0, 0, 0, 0, 0]]
    assert batch.attention_mask.tolist() == [[1] * 9, [1] * 4 + [0] * 5]
    assert batch.word_ids.tolist() == [[-1, 0, 0, 1, -1, 0, 1, 1, -1], [-1, 0] + [-1] * 7]
    starts = jax.jit(lambda batch: batch.word_starts)(batch)
    assert np.argwhere(starts).tolist() == [[0, 1], [0, 3], [0, 5], [0, 6], [1, 1]]


def test_pre_split_words_keep_their_numbers():
    words = ["a—b", "", "\u200b", "Cafés", "a b"]
    batch = TOKENIZER(words, is_split_into_words=True)
    assert batch.word_ids.tolist() == [[-1, 0, 0, 0, 3, 3, 4, 4, -1]]
    assert pieces([["aa"], []], [["b"], ["ok"]], is_split_into_words=True) == [
        "[CLS] a ##a [SEP] b [SEP]",
        "[CLS] [SEP] ok [SEP] [PAD] [PAD]",
    ]


def test_truncation_is_the_librarys():
    for first, second, limit in itertools.product(range(7), [None, *range(7)], range(4, 12)):
        text, pair = "a " * first, None if second is None else "b " * second
        ours, theirs = TOKENIZER(text, pair, max_seq_len=limit), library_encoding(text, pair, limit)
        assert ours.input_ids[0].tolist() == theirs.ids, (first, second, limit)
        assert ours.token_type_ids[0].tolist() == theirs.type_ids


@settings(max_examples=100)
@given(st.text("ab#z中— ", max_size=20))
def test_word_ids_count_words_and_punctuation(text):
    words = "".join(f" {c} " if c in "#中—" else c for c in text).split()
    sizes = [TOKENIZER(word).input_ids.size - 2 for word in words]
    assert TOKENIZER(text).word_ids[0].tolist() == [-1, *np.repeat(range(len(words)), sizes), -1]


@pytest.mark.parametrize(
    ("options", "width", "real"),
    [
        ({"max_seq_len": -1}, 9, 9),
        ({"max_seq_len": 2}, 2, 2),
        ({"max_seq_len": 20}, 9, 9),
        ({"max_seq_len": 20, "pad_to_max_seq_len": True}, 20, 9),
        ({"pad_to_multiple_of": 8}, 16, 9),
        ({"pad_to_multiple_of": 9}, 9, 9),
        ({"pad_to_multiple_of": 8, "max_seq_len": 12}, 12, 9),
    ],
)
def test_widths(options, width, real):
    mask = TOKENIZER(["a " * 7, ""], **options).attention_mask
    assert (mask.shape, mask.sum(1).tolist()) == ((2, width), [real, 2])


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", " \n")])
def test_a_vocab_file_numbers_its_lines(tmp_path, start, newline):
    path = tmp_path / "vocab.txt"
    path.write_bytes((start + newline.join([*VOCAB, "\u2028", "", "b", "z", ""])).encode())
    tokenizer = pickle.loads(pickle.dumps(Tokenizer(path)))
    assert tokenizer("a z b").input_ids.tolist() == [[7, 0, 21, 20, 8]]
    assert tokenizer.vocab_size == 22


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Tokenizer(["a", "[UNK]", "[SEP]"]), ValueError, r"lacks \[PAD\], \[CLS\]"),
        (lambda: Tokenizer({"a": -1}), TypeError, "dict from piece to id"),
        (lambda: Tokenizer("no-such-vocab.txt"), FileNotFoundError, "no-such"),
        (lambda: TOKENIZER([["a"]]), TypeError, "is_split_into_words=True"),
        (lambda: TOKENIZER(["a", None]), TypeError, "list of strings"),
        (lambda: TOKENIZER(["a", "b \ud83d"]), ValueError, "Entry 1 of text .* surrogate"),
        (lambda: TOKENIZER(["\ud83d"], is_split_into_words=True), ValueError, "surrogate"),
        (lambda: TOKENIZER(b"a"), TypeError, "list of strings"),
        (lambda: TOKENIZER("a b", is_split_into_words=True), TypeError, "list of words"),
        (lambda: TOKENIZER(["a", "b"], "a"), ValueError, "2 texts, but text_pair 1"),
        (lambda: TOKENIZER("a", "b", max_seq_len=2), ValueError, "alone take 3"),
        (lambda: TOKENIZER("a", pad_to_max_seq_len=True), ValueError, "needs a max_seq_len"),
        (lambda: TOKENIZER("a", pad_to_multiple_of=0), ValueError, "pad_to_multiple_of"),
        (lambda: TOKENIZER.convert_ids_to_tokens([99]), ValueError, "this vocabulary's ids"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(ImportError, match="text extra"):
        Tokenizer(VOCAB)


def test_the_files_beside_a_vocabulary_give_options_and_added_tokens(tmp_path):
    path = tmp_path / "vocab.txt"
    path.write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nanna\n中\n文\n中文\n[unused0]\n", "utf-8")
    settings = {
        "do_lower_case": True,
        "tokenize_chinese_chars": False,
        "added_tokens_decoder": {"9": {"content": "<E>", "normalized": False}},
        "additional_special_tokens": ["[unused0]"],
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    (tmp_path / "added_tokens.json").write_text(json.dumps({"covid-19": 10}))
    text = "Anna 中文 <E>COVID-19[unused0]"
    assert Tokenizer(path)(text).input_ids.tolist() == [[2, 4, 7, 9, 10, 8, 3]]
    assert Tokenizer(path).vocab_size == 11
    as_told = Tokenizer(path, do_lower_case=False, tokenize_chinese_chars=True)
    assert as_told("Anna 中文").input_ids.tolist() == [[2, 1, 5, 6, 3]]
    (tmp_path / "added_tokens.json").write_text("{")
    with pytest.raises(ValueError, match=r"added_tokens\.json, beside the vocabulary"):
        Tokenizer(path)


def test_a_marker_in_the_vocabulary_stays_whole():
    tokenizer = Tokenizer(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[", "]", "E1", "[E1]", "a"])
    assert tokenizer("[E1] a [ E1").input_ids.tolist() == [[2, 7, 8, 4, 6, 3]]
    assert tokenizer(["[E1]", "a"], is_split_into_words=True).input_ids.tolist() == [[2, 7, 8, 3]]
