"""Files with a token on each line, and an empty line after each sentence."""

import itertools
import os
import re
import warnings
from collections import Counter
from typing import NamedTuple

from paddlejax.text._conll_columns import (
    INDEX,
    ROLE_LETTERS,
    TYPED_TAG,
    Columns,
    choose_columns,
    is_chunk_tag,
)
from paddlejax.text._lines import read_lines

_METADATA = re.compile(r"#+ \S+ =( |$)")
_PROSE = re.compile(r"#++(\S+:)? ++\S")
_TAGS_OF_A_HASH = {"#", "SYM"}  # In the Penn Treebank, and in Universal Dependencies.
_DOCUMENT_MARKERS = ("-DOCSTART-", "#begin document", "#end document")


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
    sentence: int
    text: str
    cells: list[str]


def read_conll(
    path: str | os.PathLike[str],
    *,
    token_column: int | None = None,
    tag_column: int | None = None,
    encoding: str | None = None,
) -> list[Sentence]:
    r"""The sentences of a CoNLL file, each as `(tokens, tags)`.

    1. A blank line or a document marker ends a sentence. Each tab ends a column, even an empty
       one, unless the lines agree only when a run of tabs counts as one. A line without a tab is
       split at spaces.
    2. The token is in the first column, or in the second if the first numbers the tokens: from 0
       or 1, or by ones. Ranges and decimals among whole numbers (`1-2`, `1.1`) are left out.
    3. The tag is in the last column. With numbered tokens it is in the third if that holds chunk
       tags, else in the last that does, else in the fourth of CoNLL-U's ten.
    4. A line that begins with `#` is a token if it has a token's columns and a known tag: one that
       other lines have, a chunk tag, `#` or `SYM`. A new tag will do if it follows a tab or is
       written like the file's, except in prose (`# words`, `#label: words`) before a sentence.
       Otherwise it is a comment if it is prose or comes before a sentence, unless it is a token
       that lost or gained a column. So is `# key = value`, and any among numbered tokens.
    5. Among lines with tabs, a line without needs a known tag. In a whole sentence, one is enough.

    Any other line raises a `ValueError` with its number, as does a header. So does a file whose
    default columns cannot be right, such as one without tags. Where they may not be, or a comment
    may be a token, there is a warning.

    Args:
        path: The file.
        token_column: In place of rule 2's, counted from 0.
        tag_column: In place of rule 3's.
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
    lines, rows = _table(path, _split(texts))
    if not rows:
        return []
    cells = zip(*(row.cells for row in rows), strict=True)
    opens = [True, *(a.sentence != b.sentence for a, b in itertools.pairwise(rows))]
    columns = choose_columns(path, [*cells], opens, token_column, tag_column)
    pattern = _Pattern(path, rows, columns)

    sentences = []
    for _, group in itertools.groupby(lines, lambda line: line.sentence):
        block, sentence = [*group], Sentence([], [])
        tabbed = pattern.is_tabbed(block)
        for line in block:
            if pattern.is_comment(line, tabbed, within=bool(sentence.tokens)):
                continue
            if pattern.is_word(line, tabbed):
                sentence.tokens.append(line.cells[columns.token])
                sentence.tags.append(line.cells[columns.tag])
        if sentence.tokens:
            sentences.append(sentence)
    return sentences


def _split(texts: list[str]) -> list[_Line]:
    lines, sentence = [], 0
    for number, whole in enumerate(texts, 1):
        # Files that were joined have byte-order marks inside. A token may be one too.
        if whole.startswith("\ufeff") and not whole.startswith(("\ufeff\t", "\ufeff ")):
            whole = whole[1:]
        text = whole.strip(" \t")
        if not text.strip() or text.startswith(_DOCUMENT_MARKERS):
            sentence += 1
        elif "\t" in text:
            lines.append(_Line(number, sentence, text, [c.strip(" ") for c in whole.split("\t")]))
        else:
            lines.append(_Line(number, sentence, text, [c for c in text.split(" ") if c]))
    return lines


def _table(path: object, lines: list[_Line]) -> tuple[list[_Line], list[_Line]]:
    """The lines with their cells settled by rule 1, and those that show what a token's is like.

    Those are no comments, and have the commonest width, so that the odd one out is reported.
    """
    sure = [i for i, line in enumerate(lines) if line.text[0] != "#"]
    sure = sure or [i for i, line in enumerate(lines) if _ends_in_a_chunk_tag(line)]
    if not sure:
        return lines, []
    readings = [lines]
    if any("" in line.cells for line in lines):
        used = max(_filled_width(lines[i]) for i in sure)
        readings = [
            [x._replace(cells=x.cells[: max(used, _filled_width(x))]) for x in lines],
            [x._replace(cells=[*filter(None, x.cells)]) for x in lines],
        ]
    tables = []
    for reading in readings:
        rows = [reading[i] for i in sure if len(reading[i].cells) > 1]
        if not rows:
            raise _error(path, lines[sure[0]], "a token and a tag, but it seems to have no tags")
        ((width, _),) = Counter(len(row.cells) for row in rows).most_common(1)
        tables.append((reading, [row for row in rows if len(row.cells) == width]))
    return max(tables, key=lambda table: len(table[1]))


def _filled_width(line: _Line) -> int:
    return max(index for index, cell in enumerate(line.cells, 1) if cell)


def _ends_in_a_chunk_tag(line: _Line) -> bool:
    last = line.cells[_filled_width(line) - 1]
    return is_chunk_tag(last) or last in ROLE_LETTERS


def _form(tag: str) -> str:
    return "number" if tag.isdigit() else "capitals" if tag == tag.upper() else "word"


def _error(path: object, line: _Line, expected: str) -> ValueError:
    return ValueError(f"{path}, line {line.number}: expected {expected}: {line.text[:80]!r}.")


class _Pattern:
    """What the tokens' lines of one file have in common. It judges a line by rules 4 and 5."""

    def __init__(self, path: object, rows: list[_Line], columns: Columns) -> None:
        self._path, self._columns, self._width = path, columns, len(rows[0].cells)
        with_tabs = [row for row in rows if "\t" in row.text]
        self._tabbed = 2 * len(with_tabs) >= len(rows)
        rows = with_tabs if self._tabbed else rows
        self._has_whole_numbers = columns.number is not None and any(
            row.cells[columns.number].isdigit() for row in rows
        )
        self._annotations = {
            cell for row in rows for i, cell in enumerate(row.cells) if i != columns.token
        }
        self._learn(rows[1:])
        is_header = rows[0].number == 1 and not self._is_known(rows[0])
        if is_header and (self._chunked or len(self._tags) > 2) and not self._is_alike(rows[0]):
            raise _error(path, rows[0], "a tag like the others, or # before a header")
        self._learn(rows)

    def is_tabbed(self, block: list[_Line]) -> bool:
        """Whether tabs separate a sentence's columns. It may come from a file with spaces."""
        if self._chunked or any("\t" in line.text for line in block):
            return self._tabbed
        return self._tabbed and not any(map(self._is_known, block))

    def is_comment(self, line: _Line, tabbed: bool, within: bool) -> bool:
        if line.text[0] != "#":
            return False
        if self._columns.number is not None or _METADATA.match(line.text):
            return True
        if self._is_known(line):
            return False
        is_prose, has_tab = bool(_PROSE.match(line.text)), "\t" in line.text
        if tabbed and not has_tab:
            return is_prose or not within
        if len(line.cells) != self._width:
            is_damaged = len(line.cells) > 1 and line.cells[-1] in self._annotations
            if is_prose:
                return not (is_damaged and within and len(line.cells) < self._width)
            return not (is_damaged or within)
        tag = line.cells[self._columns.tag]
        may_be_remark = is_prose or self._chunked or line.number == 1
        if tag in ROLE_LETTERS or (has_tab and not may_be_remark):
            return False
        if not self._is_alike(line):
            return is_prose or not within
        if is_prose and not within and tag.isupper():
            warnings.warn(
                f"{self._path}, line {line.number}: {line.text[:80]!r} is read as a comment, since"
                " no other line has that tag. If it is a token, put a tab before its tag.",
                stacklevel=3,
            )
        return is_prose and not within

    def is_word(self, line: _Line, tabbed: bool) -> bool:
        """False for CoNLL-U's contractions and empty nodes. A malformed line raises."""
        number, token, tag = self._columns
        if len(line.cells) != self._width:
            expected = f"{self._width} columns like the other lines, got {len(line.cells)}"
        elif number is not None and not INDEX.fullmatch(line.cells[number]):
            expected = "the token's number in the first column"
        elif tabbed and "\t" not in line.text and not self._is_known(line):
            expected = "a tab before the tag, like the other lines"
        elif number is not None and self._has_whole_numbers and not line.cells[number].isdigit():
            return False
        elif not line.cells[token]:
            expected = f"a token in column {token}, counted from 0, which is empty"
        elif not line.cells[tag]:
            expected = f"a tag in column {tag}, counted from 0, which is empty"
        else:
            return True
        raise _error(self._path, line, expected)

    def _learn(self, rows: list[_Line]) -> None:
        self._tags = {row.cells[self._columns.tag] for row in rows} - {""}
        self._forms = set(map(_form, self._tags))
        typed = any(map(TYPED_TAG.fullmatch, self._tags))
        self._chunked = typed and 2 * sum(map(is_chunk_tag, self._tags)) > len(self._tags)

    def _is_known(self, line: _Line) -> bool:
        if len(line.cells) != self._width:
            return False
        tag = line.cells[self._columns.tag]
        return tag in self._tags or tag in _TAGS_OF_A_HASH or is_chunk_tag(tag)

    def _is_alike(self, line: _Line) -> bool:
        """Whether a tag that no other line has is written like theirs."""
        tag = line.cells[self._columns.tag]
        if self._chunked:
            return tag in ROLE_LETTERS
        return "word" in self._forms or _form(tag) in self._forms
