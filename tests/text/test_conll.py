import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlejax.text import read_conll
from tests.support.helpers import ROOT

DATA = ROOT.parent / "shared" / "data"
SENTENCES = [
    (["#", "Åse", "#tbt", "#"], ["O", "B-PER", "O", "O"]),
    (["#Oslo", "\u2028x", "\xa0", "1"], ["B-LOC", "I-LOC", "O", "O"]),
]
CLEAN = "\n".join("".join(f"{a}\t{b}\n" for a, b in zip(*s, strict=True)) for s in SENTENCES)
COMMENTS = "# sent_id = 1\n# text = # Åse O\n# checked\n#unchecked\n#\n## two words\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("conll") / "file.conll"

    def read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_conll(path, **options)

    return read


@pytest.mark.parametrize(
    ("name", "sentences", "tokens", "entities", "tags"),
    [
        ("wnut17/wnut17train.conll", 3394, 62730, 1975, 13),
        ("wnut17/emerging.dev.conll", 1009, 15733, 836, 13),
        ("wnut17/emerging.test.annotated", 1287, 23394, 1079, 13),
        ("uner-danish-ddt/da_ddt-ud-train.iob2", 4383, 80378, 3022, 7),
        ("uner-danish-ddt/da_ddt-ud-dev.iob2", 564, 10332, 379, 7),
        ("uner-danish-ddt/da_ddt-ud-test.iob2", 565, 10023, 446, 7),
    ],
)
@pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")
def test_public_data_has_its_stated_size(name, sentences, tokens, entities, tags):
    found = read_conll(DATA / name)
    every = [tag for sentence in found for tag in sentence.tags]
    assert (len(found), len(every), len(set(every))) == (sentences, tokens, tags)
    assert sum(tag.startswith("B-") for tag in every) == entities
    assert len({token for sentence in found for token in sentence.tokens}) > 2000


@pytest.mark.parametrize("separator", ["\t", " ", "   ", " \t", "\t\t", " NN I-NP "])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n", " \n", "\t\n"])
@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.rstrip("\n"),
        lambda s: "\ufeff" + s.replace("\n\n", "\n\n\ufeff"),
        lambda s: "\n\n" + s.replace("\n\n", "\n \n\n\n") + "\n\n",
        lambda s: "-DOCSTART- -X- -X- O\n\n" + s.replace("\n\n", "\n-DOCSTART-\tO\n"),
        lambda s: COMMENTS + s.replace("\n\n", f"\n# a note\n\n{COMMENTS}") + "#end document\n",
    ],
)
def test_files_as_people_save_them(read, change, newline, separator):
    assert read(change(CLEAN).replace("\t", separator).replace("\n", newline)) == SENTENCES


def test_encodings(read):
    assert read(CLEAN.encode("utf-16")) == SENTENCES
    legacy = "a O\nÅse B-PER\n".encode("cp1252")
    assert read(legacy, encoding="cp1252") == [(["a", "Åse"], ["O", "B-PER"])]
    with pytest.raises(ValueError, match=r'line 2: this is not utf-8.*encoding="latin-1"'):
        read(legacy)


@pytest.mark.parametrize(
    ("content", "tokens", "tags"),
    [
        ("# text = a\tb\n1\t#\tO\tO#O\ts\n2\tBo\tB-PER\tB-PER#O\ts\n", "# Bo", "O B-PER"),
        ("#\tsource\t[2009]\tO\n1\tBo\tB-ORG\tB-PER\n2\t7\tO\tO\n", "Bo 7", "B-ORG O"),
        ("0 Bo NNP B-PER -\n1 ran VBD O -\n", "Bo ran", "B-PER O"),
        ("1\tO\n2\tO\n", "1 2", "O O"),
        ("1 CD O\nday NN O\n", "1 day", "O O"),
        ("# note\n# #\nran VERB\n#tbt X\n", "# ran #tbt", "# VERB X"),
        ("#\tSYM\nran\tVERB\n", "# ran", "SYM VERB"),
        ("I PRON\nam AUX\n# SYM\n1 NUM\n", "I am # 1", "PRON AUX SYM NUM"),
        ("# SYM\n1 NUM\n# a note\n# note\n# NFP\n", "# 1 #", "SYM NUM NFP"),
        ("# note\nam aux\n# sym\n", "am #", "aux sym"),
        ("#source: wiki\n#by Bo\nI\tPRON\n#page: 2\nam\tAUX\n", "I am", "PRON AUX"),
        ("#source: wiki\nI PRON\n#by: Bo\nam AUX\n", "I am", "PRON AUX"),
        ("a\tO\nb O\nBo B-PER\nc\tO\n", "a b Bo c", "O O B-PER O"),
        ("# note\n#a O\n#b B-X\n", "#a #b", "O B-X"),
        (
            "".join(
                f"{row} _ _ _ _ _ _\n".replace(" ", "\t")
                for row in ["1-2 del _ _", "1 de de ADP", "2 el el DET", "2.1 _ _ _"]
            ),
            "de el",
            "ADP DET",
        ),
    ],
)
def test_layouts_are_recognised(read, content, tokens, tags):
    assert read(content) == [(tokens.split(), tags.split())]


def conll_u(*rows):
    return "".join("\t".join([*row.split(), *"_" * 10][:10]) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("content", "tokens", "tags"),
    [
        ("501\tAnna\tB-PER\n502\tsings\tO\n", "Anna sings", "B-PER O"),
        ("01\tAnna\tB-PER\n02\tsings\tO\n", "Anna sings", "B-PER O"),
        ("57 Anna NNP\n57 sings VBZ\n", "Anna sings", "NNP VBZ"),
        ("0 Anna B-PER\n5 sings O\n", "Anna sings", "B-PER O"),
        ("1-2 del _\n1 de ADP\n2 el DET\n", "de el", "ADP DET"),
        ("1990 CD O\n25 CD O\nin IN O\n", "1990 25 in", "O O O"),
        ("1 NUM\n2 NUM\n", "1 2", "NUM NUM"),
        (
            conll_u("1 Sala sala NOUN S", "2 da da ADP E", "3 tè tè NOUN S"),
            "Sala da tè",
            "NOUN ADP NOUN",
        ),
        (conll_u("1 Bo Bo PROPN B-PER", "2 ran run VERB O"), "Bo ran", "B-PER O"),
        (
            "1 a B-LOC x\n2 b M-LOC x\n3 c M-LOC x\n4 d M-LOC x\n",
            "a b c d",
            "B-LOC M-LOC M-LOC M-LOC",
        ),
        ("1 中 B x\n2 国 M x\n3 人 E x\n", "中 国 人", "B M E"),
        ("#a M-X\nb\tE-X\n", "#a b", "M-X E-X"),
        ("Anna\t\tNNP\tB-PER\nsings\tsing\tVBZ\tO\n", "Anna sings", "B-PER O"),
        ("a\t\t\tO\nCopenhagen\tB-LOC\t\nin\t\tO\n", "a Copenhagen in", "O B-LOC O"),
        ("\t1\t\tBo\t\tB-PER\t\n\t2\t\tran\t\tO\t\n", "Bo ran", "B-PER O"),
        ("#token\ttag\nI\tPRON\n#tbt\tHashtag\n", "I #tbt", "PRON Hashtag"),
        ("# note\n# id 7\tdomain=en\nI\tPRON\n", "I", "PRON"),
        ("I PRON\n#page: 2\nam AUX\n", "I am", "PRON AUX"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_columns_follow_the_rules_without_a_doubt(read, content, tokens, tags):
    assert read(content) == [(tokens.split(), tags.split())]


@pytest.mark.parametrize("end", ["", "\t"])
def test_an_empty_cell_is_a_column(read, end):
    content = f"Anna\t\tNNP\tB-PER{end}\nsings\t\tVBZ\tO\n"
    assert read(content, tag_column=2)[0].tags == ["NNP", "VBZ"]
    assert read(content, tag_column=-1)[0].tags == ["B-PER", "O"]
    with pytest.raises(ValueError, match="line 1: expected a tag in column 1"):
        read(content, tag_column=1)
    assert read("Anna\tB-PER\tsure\nsings\tO\t\n", tag_column=1)[0].tags == ["B-PER", "O"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\tAnna\n2\tsings\n\n1\tOslo\n", "seems to have no tags"),
        ("# text = 中国\n71\t中\t\n72\t国\t\n", "seems to have no tags"),
        ("Anna\nsings\n", "seems to have no tags"),
        (conll_u("1 Anna Anna _ NNP", "2 sings sing _ VBZ"), "seems to have no tags: column 3"),
        ("B-PER\tAnna\nO\tsings\n", "Pass tag_column=0 and token_column"),
        ("word\ttag\nAnna\tB-PER\nsings\tO\n", "line 1: .* header"),
        ("word pos\nI PRON\nam AUX\nhere ADV\n", "line 1: .* header"),
    ],
)
def test_a_file_whose_default_columns_cannot_be_right_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("10 Anna B-PER\n20 sings O\n", "holds only numbers", {"token_column": 1}),
        ("Anna B-PER 0\nsings O 5\n", "column 1 holds chunk tags", {"tag_column": 1}),
        ("1 a DET *\n2 b VERB 1:VID\n3 c NOUN *\n", "mostly blank", {"tag_column": 2}),
        ("# NFP\nI PRON\n", "line 1: '# NFP' is read as a comment", None),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_doubtful_reading_is_warned_of(read, content, message, options):
    with pytest.warns(UserWarning, match=message) as caught:
        read(content)
    assert caught[0].filename == __file__
    assert read(content, **options) if options else read(content.replace(" ", "\t"))


def test_a_spreadsheets_quotes_are_warned_of(read):
    with pytest.warns(UserWarning, match="in quotes"):
        read('"Anna"\t"B-PER"\n"sings"\t"O"\n')


def test_columns_can_be_chosen(read):
    content = "1 CD B-NP O\n2 CD I-NP B-X\n"
    assert read(content, token_column=0) == [(["1", "2"], ["O", "B-X"])]
    assert read(content, token_column=1, tag_column=-2) == [(["CD", "CD"], ["B-NP", "I-NP"])]
    with pytest.raises(ValueError, match="4 columns, counted from 0, but tag_column is 4"):
        read(content, tag_column=4)
    with pytest.raises(ValueError, match="share a column"):
        read(content, token_column=0, tag_column=0)


def test_files_with_tabs_and_with_spaces_may_be_joined(read):
    found = read("I\tPRON\nam\tAUX\n\nyou PRON\nran VERB\n")
    assert found == [(["I", "am"], ["PRON", "AUX"]), (["you", "ran"], ["PRON", "VERB"])]


def test_a_token_between_tabs_may_hold_spaces(read):
    assert read("New York\tB-LOC\n") == [(["New York"], ["B-LOC"])]


@pytest.mark.parametrize("content", ["", "\n\n", "# nothing\n", "-DOCSTART- O\n"])
def test_a_file_without_tokens_has_no_sentences(read, content):
    assert read(content) == []


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("a\nb O\n", 1),
        ("just\nwords\n", 1),
        ("# note\r\na\tO\r\n\r\nb\tO\r\n\tO\r\n", 5),
        ("a O\nNew York B-LOC\nb O\n", 2),
        ("I\tO\nlove\tO\nNew York\nnow\tO\n", 3),
        ("I\tPRON\n\nNew York\t\n", 3),
        ("a\tO\nPlan B\nb\tO\n", 2),
        ("I\tO\nam\tO\n#\n1\tO\n", 3),
        ("I PRON\n#\n1 NUM\n", 2),
        ("a NN O\n# NN\nb NN O\n", 2),
        ("a\tO\n#tbt\nb\tO\n", 2),
        ("a\tO\n\n#tbt\tO\tO\nb\tO\n", 3),
        ("1\ta\tO\nb\tc\tO\n3\td\tO\n", 2),
        ("1\ta\tO\t-\n2\tb\t\t-\n3\tc\tO\t-\n", 2),
    ],
)
def test_a_malformed_line_is_reported_with_its_number(read, content, line):
    with pytest.raises(ValueError, match=rf"file\.conll, line {line}: expected"):
        read(content)


_PAIRS = st.tuples(st.text('#a1=-é\x85"', min_size=1), st.sampled_from(["O", "B-X", "I-X"]))


@given(st.lists(st.lists(_PAIRS, min_size=1), min_size=1), st.sampled_from("\t "))
def test_what_is_written_is_read(read, sentences, separator):
    content = "\n\n".join("\n".join(map(separator.join, pairs)) for pairs in sentences)
    assert [list(zip(*sentence, strict=True)) for sentence in read(content)] == sentences


# Each corpus's line for token `w`, number `n`, part of speech `p` and chunk tag `c`, and a comment.
FORMATS = {
    "CoNLL-2000": ("{w} {p} {c}", ""),
    "CoNLL-2002": ("{w} {c}", ""),
    "CoNLL-2003": ("{w} {p} I-NP {c}", "-DOCSTART- -X- -X- O\n\n"),
    "CoNLL-U": ("{n}\t{w}\t{w}\t{p}\tS\t_\t0\tdep\t_\t_", "# newpar\n" + conll_u("1-2 del")),
    "GermEval": ("{n}\t{w}\t{c}\tO", "#\tsource\t[2009]\n"),
    "MultiCoNER": ("{w} _ _ {c}", "# id 7\tdomain=en\n"),
    "WikiANN": ("en:{w}\t{c}", ""),
    "WNUT": ("{w}\t{c}", ""),
}
_WORDS = st.tuples(
    st.sampled_from(["#", "#tbt", "1", "1990", "3.5", "_", "O", "I", "中"]),
    st.sampled_from(["O", "B-LOC", "M-LOC", "E-LOC"]),
)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.filterwarnings("error")
@given(st.lists(st.lists(_WORDS, max_size=3), min_size=1, max_size=3), st.sampled_from([0, 1, 501]))
def test_the_formats_of_public_corpora(read, name, sentences, start):
    (line, comment), content, expected = FORMATS[name], "", []
    for words in sentences:
        words = [*words, ("Anna", "S-PER"), ("sings", "O"), ("well", "O")]
        rows = [line.format(n=n, w=w, p="X", c=c) for n, (w, c) in enumerate(words, start)]
        content += comment + "\n".join(rows) + "\n\n"
        tokens = ["en:" * (name == "WikiANN") + word for word, _ in words]
        expected.append((tokens, [tag if "{c}" in line else "X" for _, tag in words]))
    assert read(content) == expected
