"""Files with a token on each line, and an empty line after each sentence."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from paddlejax._core.checks import is_integer
from paddlejax.text._lines import read_lines

_CHUNK_TAG = re.compile(r"O|[BIESLU](-[^#]+)?")
_INDEX = re.compile(r"[0-9]+([-.][0-9]+)?")
_METADATA = re.compile(r"#+ \S+ =( |$)")
_LABEL = re.compile(r"#+\S+: [^\t]*$")
_TAGS_OF_A_HASH = {"#", "SYM"}  # In the Penn Treebank, and in Universal Dependencies.
_DOCUMENT_MARKERS = ("-DOCSTART-", "#begin document", "#end document")
_CONLL_U_COLUMNS, _CONLL_U_TAG_COLUMN = 10, 3


class Sentence(NamedTuple):
    """A sentence's tokens, and the tag of each.

    >>> sentence = Sentence(["Anna", "sings"], ["B-PER", "O"])
    >>> list(zip(*sentence))
    [('Anna', 'B-PER'), ('sings', 'O')]
    """

    tokens: list[str]
    tags: list[str]


class _Line(NamedTuple):
    number: int
    text: str
    fields: list[str]


class _Layout(NamedTuple):
    width: int
    numbered: bool
    token_column: int
    tag_column: int


class _Habits(NamedTuple):
    """What the lines that are beyond doubt have in common."""

    tabbed: bool
    tags: set[str]
    annotations: set[str]  # The values of every column but the token's.
    has_chunks: bool
    has_capitals: bool


def read_conll(
    path: str | os.PathLike[str],
    *,
    token_column: int | None = None,
    tag_column: int | None = None,
    encoding: str | None = None,
) -> list[Sentence]:
    r"""The sentences of a CoNLL file, each as `(tokens, tags)`.

    Columns are separated by tabs or, on a line without one, by spaces. Among lines with tabs, such
    a line must have a recognisable tag. A blank line or a `-DOCSTART-` ends a sentence. A line that
    begins with `#` is a comment, unless it has the columns and the tag of a token. A malformed line
    raises a `ValueError` that gives its number.

    Args:
        path: The file.
        token_column: Counted from 0. Default: the first, or the second if the first numbers the
            tokens.
        tag_column: Default: the last. If tokens are numbered, the one after the token if it holds
            chunk tags, else the last that does, else CoNLL-U's part of speech.
        encoding: Default: UTF-8, or UTF-16 if the file begins with its byte-order mark.

    Returns:
        A `Sentence` for each, in the file's order.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "train.conll")
    ...     _ = path.write_text("Anna NNP B-PER\nsings VBZ O\n")
    ...     read_conll(path)
    [Sentence(tokens=['Anna', 'sings'], tags=['B-PER', 'O'])]
    """
    texts = read_lines(path, encoding, advice=', or name its encoding, as in encoding="latin-1"')
    lines = [_split(*numbered) for numbered in enumerate(texts, 1)]
    rows = [line for line in lines if line.fields]
    # Lines that begin with `#` may be comments, so the others decide the layout.
    plain = [row for row in rows if row.text[0] != "#"]
    plain = plain or [row for row in rows if _CHUNK_TAG.fullmatch(row.fields[-1])]
    if not plain:
        return []
    layout = _find_layout(path, plain, token_column, tag_column)
    habits = _find_habits(plain, layout)

    sentences = []
    for _, group in itertools.groupby(lines, lambda line: bool(line.fields)):
        block, sentence = [line for line in group if line.fields], Sentence([], [])
        needs_tabs = habits.tabbed and not _is_spaced(block, layout, habits)
        for line in block:
            if _is_comment(line, layout, habits, needs_tabs, bool(sentence.tokens)):
                continue
            _check(path, line, layout, habits, needs_tabs)
            # CoNLL-U's contractions (1-2) and empty nodes (1.1) are not among the words.
            if (
                not (layout.numbered and layout.width == _CONLL_U_COLUMNS)
                or line.fields[0].isdigit()
            ):
                sentence.tokens.append(line.fields[layout.token_column])
                sentence.tags.append(line.fields[layout.tag_column])
        if sentence.tokens:
            sentences.append(sentence)
    return sentences


def _split(number: int, text: str) -> _Line:
    # Files that were joined have byte-order marks inside. A token may be one too.
    if text.startswith("\ufeff") and not text.startswith(("\ufeff\t", "\ufeff ")):
        text = text[1:]
    text = text.strip(" \t")
    if not text.strip() or text.startswith(_DOCUMENT_MARKERS):
        return _Line(number, text, [])
    fields = [field.strip(" ") for field in text.split("\t" if "\t" in text else " ")]
    return _Line(number, text, [field for field in fields if field] if "" in fields else fields)


def _are_chunk_tags(values: Sequence[str]) -> bool:
    return 2 * sum(bool(_CHUNK_TAG.fullmatch(value)) for value in values) > len(values)


def _find_layout(
    path: object, rows: list[_Line], token_column: int | None, tag_column: int | None
) -> _Layout:
    """What most lines look like, so that the odd one out is the one reported."""
    widths = Counter(len(row.fields) for row in rows if len(row.fields) > 1)
    if not widths:
        raise ValueError(
            f"{path}, line {rows[0].number}: expected a token and its tag, separated by a tab or a"
            f" space; got {rows[0].text[:80]!r}."
        )
    width = widths.most_common(1)[0][0]
    columns = list(zip(*(row.fields for row in rows if len(row.fields) == width), strict=True))
    for name, column in (("token_column", token_column), ("tag_column", tag_column)):
        if column is not None and not (is_integer(column) and -width <= column < width):
            raise ValueError(
                f"{path} has {width} columns, counted from 0, but {name} is {column!r}."
            )

    indices = [value for value in columns[0] if _INDEX.fullmatch(value)]
    numbered = width > 2 and 2 * len(indices) > len(columns[0]) and "1" in indices
    numbered = numbered and token_column not in (0, -width)
    if token_column is None:
        token_column = int(numbered)
    if tag_column is None:
        tag_column = _numbered_tag_column(columns) if numbered else width - 1
    if token_column % width == tag_column % width:
        raise ValueError("Tokens and tags cannot share a column. Pass token_column and tag_column.")
    return _Layout(width, numbered, token_column, tag_column)


def _numbered_tag_column(columns: list[tuple[str, ...]]) -> int:
    for index in (2, *range(len(columns) - 1, 2, -1)):
        if _are_chunk_tags(columns[index]):
            return index
    return _CONLL_U_TAG_COLUMN if len(columns) == _CONLL_U_COLUMNS else len(columns) - 1


def _find_habits(rows: list[_Line], layout: _Layout) -> _Habits:
    rows = [row for row in rows if len(row.fields) == layout.width]
    with_tabs = [row for row in rows if "\t" in row.text]
    tabbed = 2 * len(with_tabs) >= len(rows)
    columns = [
        *map(set, zip(*(row.fields for row in (with_tabs if tabbed else rows)), strict=True))
    ]
    tags = columns[layout.tag_column]
    del columns[layout.token_column]
    annotations = _TAGS_OF_A_HASH.union(*columns)
    has_capitals = all(tag == tag.upper() for tag in tags)
    return _Habits(tabbed, tags, annotations, _are_chunk_tags([*tags]), has_capitals)


def _has_known_tag(line: _Line, layout: _Layout, habits: _Habits) -> bool:
    if len(line.fields) != layout.width:
        return False
    tag = line.fields[layout.tag_column]
    if tag in habits.tags or tag in _TAGS_OF_A_HASH:
        return True
    # A bare B or S is as likely the end of a name, such as `Plan B`.
    return bool(_CHUNK_TAG.fullmatch(tag)) and (tag == "O" or "-" in tag)


def _is_spaced(block: list[_Line], layout: _Layout, habits: _Habits) -> bool:
    """Whether a sentence came from a file with spaces, which may have had tags of its own."""
    if habits.has_chunks or any("\t" in line.text for line in block):
        return False
    return any(_has_known_tag(line, layout, habits) for line in block)


def _is_comment(
    line: _Line, layout: _Layout, habits: _Habits, needs_tabs: bool, follows_token: bool
) -> bool:
    if line.text[0] != "#":
        return False
    if layout.numbered or _METADATA.match(line.text):
        return True
    has_tab = "\t" in line.text
    is_prose = not has_tab and (not line.fields[0].strip("#") or bool(_LABEL.match(line.text)))
    if len(line.fields) == layout.width:
        tag = line.fields[layout.tag_column]
        if _has_known_tag(line, layout, habits) or _CHUNK_TAG.fullmatch(tag):
            return False
        # A tag that no other token has.
        is_alike = not needs_tabs and (tag == tag.upper() or not habits.has_capitals)
        if not habits.has_chunks and (has_tab or (is_alike and (follows_token or not is_prose))):
            return False
    # What is left of a `#` token that lost a column is reported, where that can be told.
    is_cut = len(line.fields) < layout.width and habits.annotations.issuperset(line.fields[1:])
    if follows_token:
        return is_prose and not (is_cut and line.fields[0] == "#")
    return not (has_tab and habits.tags.intersection(line.fields))


def _check(path: object, line: _Line, layout: _Layout, habits: _Habits, needs_tabs: bool) -> None:
    if len(line.fields) != layout.width:
        problem = f"expected {layout.width} columns like the other lines, got {len(line.fields)}"
    elif layout.numbered and not _INDEX.fullmatch(line.fields[0]):
        problem = "expected the token's number in the first column"
    elif needs_tabs and "\t" not in line.text and not _has_known_tag(line, layout, habits):
        problem = "expected a tab before the tag, like the other lines"
    else:
        return
    raise ValueError(f"{path}, line {line.number}: {problem}: {line.text[:80]!r}.")
