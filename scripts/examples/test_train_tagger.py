import itertools

import numpy as np
import pytest

from paddlejax import text
from scripts.examples import train_tagger


@pytest.mark.parametrize(
    "tags",
    [
        "B-X I-X B-X O B-Y",
        "I-X I-X B-X O I-Y",
        "I-X E-X E-X O E-Y",
        "B-X E-X S-X O S-Y",
        "B-X L-X U-X O U-Y",
    ],
)
def test_the_example_reads_every_scheme(tags):
    assert train_tagger.as_iob2(tags.split()) == ["B-X", "I-X", "B-X", "O", "B-Y"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a O\nb\n", "line 2"),
        ("", "holds no sentences"),
        ("a O\n", "nothing to learn"),
        ("a B-X\nb 0\n", "there are others: ['0']"),
    ],
)
def test_the_example_reports_bad_files(tmp_path, capsys, content, message):
    (path := tmp_path / "bad.conll").write_text(content)
    with pytest.raises(SystemExit, match="2"):
        train_tagger.main([str(path), str(path)])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], '--encoding="latin-1"'),
        (["--encoding=latin-1"], "nothing to learn"),
        (["--encoding=latin-0"], "unknown encoding"),
    ],
)
def test_the_example_takes_an_encoding(tmp_path, capsys, options, message):
    (path := tmp_path / "old.conll").write_bytes("España O\n".encode("latin-1"))
    with pytest.raises(SystemExit, match="2"):
        train_tagger.main([str(path), str(path), *options])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "metric"),
    [
        ("B-X I-X", "F1"),
        ("PER PER O O O", "F1"),
        ("NOUN VERB", "accuracy"),
        ("N N O V", "accuracy"),
    ],
)
def test_the_example_scores_chunks_only_where_there_are_some(names, metric):
    assert train_tagger.Tags([text.Sentence([], names.split())]).metric == metric


def test_the_example_scores_parts_of_speech_by_token(monkeypatch):
    sentence = text.Sentence([*"abcd"], ["NOUN", "NOUN", "VERB", "VERB"])
    tags, ids = train_tagger.Tags([sentence]), np.zeros((4, train_tagger.FEATURES))
    paths = np.zeros((2 * train_tagger.ROWS, 2 * train_tagger.WIDTH), int)
    paths[0, 3] = 1
    monkeypatch.setattr(train_tagger, "decode", lambda *_: paths)
    found = train_tagger.evaluate(None, [(ids, tags.ids(sentence.tags))], tags)
    assert found == (0.75, "accuracy 75.00 on 4 tokens", 0)


@pytest.mark.parametrize(
    "words",
    ["भारत की राजधानी", "Jose\u0301's cafe\u0301-bar", "ab\u200ccd", "#tbt \u2764\ufe0f 3.5 !"],
)
def test_the_example_keeps_marks_with_their_words(words):
    assert train_tagger.split_words(f"({words})") == ["(", *words.split(), ")"]


def test_the_example_learns_to_tag_a_name_it_never_saw(tmp_path, capsys):
    names = ["".join(letters).title() for letters in itertools.product("bdklm", "aeiou", "nrst")]
    sentences = [
        f"we O\nmet O\n{a} I-PER\n{b} I-PER\nin O\n{c} I-LOC\n. O\n"
        for a, b, c in np.random.default_rng(0).choice(names, (1000, 3))
    ]
    (path := tmp_path / "made-up.conll").write_text("\n".join([*sentences, "so O\n" * 150]))
    train_tagger.main(
        [str(path), str(path), "--epochs=4", "--text=we met Zed Fox in Rome.", "--text="]
    )
    output = capsys.readouterr().out
    assert "0 illegal transitions" in output
    assert "met\tO\nZed\tB-PER\nFox\tI-PER\nin\tO\nRome\tB-LOC\n.\tO\n" in output
