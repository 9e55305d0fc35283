"""The columns of a CoNLL file's tokens and tags, by rules 2 and 3 of `read_conll`."""

import re
import warnings
from collections.abc import Collection, Sequence
from typing import NamedTuple

from paddlejax._core.checks import is_integer

INDEX = re.compile(r"[0-9]{1,18}([-.][0-9]+)?")
TYPED_TAG = re.compile(r"[BIMESLU]-[^#]+")  # `B-PER#O` is a pair of annotations.
ROLE_LETTERS = frozenset("BIMESLU")
_BLANKS = frozenset(("", "_", "-", "*"))
_CONLL_U_COLUMNS, _CONLL_U_TAG_COLUMN = 10, 3

Column = Sequence[str]


class Columns(NamedTuple):
    """Indices from 0. `number` is None if the tokens are not numbered."""

    number: int | None
    token: int
    tag: int


def is_chunk_tag(value: str) -> bool:
    """A bare `B` or `S` is none: it may as well be a part of speech, or the end of `Plan B`."""
    return value == "O" or bool(TYPED_TAG.fullmatch(value))


def choose_columns(
    path: object,
    columns: list[Column],
    opens: Sequence[bool],
    token: int | None,
    tag: int | None,
) -> Columns:
    """The caller's columns, or the default ones. `opens` is true at a sentence's first row."""
    width = len(columns)
    for name, index in (("token_column", token), ("tag_column", tag)):
        if index is not None and not (is_integer(index) and -width <= index < width):
            raise ValueError(
                f"{path} has {width} columns, counted from 0, but {name} is {index!r}."
            )
    token, tag = (None if index is None else int(index) % width for index in (token, tag))
    first, *rest = (index for index, column in enumerate(columns) if any(column))

    numbered = first not in (token, tag) and _counts(columns[first], opens)
    if numbered and len(rest) == 1:
        only_numbers = all(map(INDEX.fullmatch, columns[first][1:]))  # Below any header.
        if tag is None and only_numbers and not _may_tag_numbers(columns[rest[0]]):
            raise ValueError(
                f"{path} seems to have no tags: its two columns are a number and a word. If the"
                " numbers are the tokens, pass token_column=0."
            )
        numbered = False
    if token is None:
        token = rest[0] if numbered else first
        if not numbered and len(rest) > 1 and all(map(INDEX.fullmatch, columns[first])):
            _warn(
                f"The first column of {path} holds only numbers. They do not count the tokens, so"
                " they are read as the tokens. Pass token_column."
            )
    if tag is None:
        tag = _numbered_tags(columns, rest) if numbered else rest[-1]
        if tag != token:
            _check_default_tags(path, columns, token, tag, rest[1:] if numbered else rest)
    if all(len(value) > 2 and value[0] == value[-1] == '"' for value in columns[tag]):
        _warn(f"Every tag of {path} is in quotes, which are kept. Save it without quoting.")
    if token == tag:
        raise ValueError("Tokens and tags cannot share a column. Pass token_column and tag_column.")
    return Columns(first if numbered else None, token, tag)


def _counts(column: Column, opens: Sequence[bool]) -> bool:
    """Whether this numbers the tokens or the sentences: from 0 or 1, or on from the row above."""
    if 2 * sum(1 for value in column if INDEX.fullmatch(value)) <= len(column):
        return False
    steps, start, before = [], None, None
    for value, is_first in zip(column, opens, strict=True):
        start = None if is_first else start
        if value.isdigit() and INDEX.fullmatch(value):
            number = int(value)
            start = number if start is None else start
            steps.append((start <= 1 and number > 0) or before in (number, number - 1))
            before = number
    return any(steps) and 2 * sum(steps) >= len(steps)


def _may_tag_numbers(column: Column) -> bool:
    return _holds_chunks(column) or (len(set(column)) == 1 and column[0].isupper())


def _holds_chunks(column: Collection[str], bare: bool = True) -> bool:
    if 2 * sum(map(is_chunk_tag, column)) > len(column):
        return True
    return bare and all(value in ROLE_LETTERS or is_chunk_tag(value) for value in column)


def _numbered_tags(columns: list[Column], filled: list[int]) -> int:
    _, third, *later = filled
    is_conll_u = len(columns) == _CONLL_U_COLUMNS
    for index in (third, *reversed(later)):
        if _holds_chunks(columns[index], bare=not is_conll_u):
            return index
    return _CONLL_U_TAG_COLUMN if is_conll_u else filled[-1]


def _check_default_tags(
    path: object, columns: list[Column], token: int, tag: int, candidates: list[int]
) -> None:
    if _holds_chunks(columns[tag]):
        return
    others = [index for index in candidates if index not in (token, tag)]
    chunked = [
        index
        for index in (token, *others)
        if _holds_chunks(columns[index]) and any(map(TYPED_TAG.fullmatch, columns[index]))
    ]
    blanks = sum(value in _BLANKS for value in columns[tag]) if others else 0
    if token in chunked:
        raise ValueError(
            f"{path} has chunk tags in column {token}, where the tokens are expected. Pass"
            f" tag_column={token} and token_column."
        )
    if blanks == len(columns[tag]):
        raise ValueError(
            f"{path} seems to have no tags: column {tag}, from 0, is blank. Pass tag_column."
        )
    if chunked or 2 * blanks > len(columns[tag]):
        doubt = f"column {chunked[-1]} holds chunk tags" if chunked else "it is mostly blank"
        _warn(f"The tags of {path} are read from column {tag}, but {doubt}. Pass tag_column.", 1)


def _warn(message: str, depth: int = 0) -> None:
    warnings.warn(message, stacklevel=4 + depth)
