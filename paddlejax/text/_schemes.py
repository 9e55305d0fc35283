"""Tagging schemes: the names of their tags, and which tag may follow which."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from paddlejax._core.checks import check_choice, check_count, listing

# A tag's id is `type * len(roles) + role`, and the outside tag comes last.
ROLES = {"IOB": "BI", "IOE": "IE", "IOBES": "BIES", "plain": "I"}
# The roles with which a well-formed chunk opens, and those with which it closes.
OPENERS = {"IOB": "B", "IOE": "IE", "IOBES": "BS", "plain": "I"}
CLOSERS = {"IOB": "BI", "IOE": "E", "IOBES": "ES", "plain": "I"}
OUTSIDE = "O"


def joins(role: Any, next_role: Any, roles: str) -> Any:
    """Whether two neighbours of one type are in the same chunk. Roles are indices of `roles`."""
    return has_role(role, "BI", roles) & has_role(next_role, "IE", roles)


def has_role(role: Any, wanted: str, roles: str) -> Any:
    bits = sum(1 << index for index, name in enumerate(roles) if name in wanted)
    return (bits >> role) & 1 == 1


def chunk_tags(chunk_types: Sequence[str], chunk_scheme: str = "IOB") -> list[str]:
    """The names of a scheme's tags, in the order of the ids that `chunk_eval` reads.

    >>> chunk_tags(["PER", "LOC"])
    ['B-PER', 'I-PER', 'B-LOC', 'I-LOC', 'O']
    """
    check_choice("chunk_scheme", chunk_scheme, ROLES)
    names = _names("chunk_types", chunk_types)
    if chunk_scheme != "plain":
        names = [f"{role}-{name}" for name in names for role in ROLES[chunk_scheme]]
    elif OUTSIDE in names:
        raise ValueError(f"{OUTSIDE!r} is the outside tag. Leave it out of chunk_types.")
    return [*names, OUTSIDE]


def allowed_transitions(
    tags: Sequence[str] | None = None,
    chunk_scheme: str = "IOB",
    *,
    num_chunk_types: int | None = None,
) -> np.ndarray:
    """Which entries of a CRF's `transition` make well-formed chunks: bool `[tags + 2, tags]`.

    With `jnp.where(allowed, transition, -jnp.inf)` every decoded path is legal. In `"IOB"` a chunk
    always opens with B, and in `"IOE"` it always closes with E.

    Args:
        tags: The name of each tag, such as `"B-PER"` and `"O"`, in any order.
        chunk_scheme: `"IOB"`, `"IOE"`, `"IOBES"` or `"plain"`. `"IOBES"` also reads BMES, whose
            M is an I.
        num_chunk_types: In place of `tags`, if the ids are those of `chunk_eval`.

    Returns:
        A NumPy array laid out like `transition`: the tags that may start a row, those that may end
        it, then for each tag those that may follow it.

    >>> print(allowed_transitions(["O", "B-PER", "I-PER"]).astype(int))
    [[1 1 0]
     [1 1 1]
     [1 1 0]
     [1 1 1]
     [1 1 1]]
    """
    check_choice("chunk_scheme", chunk_scheme, ROLES)
    if (tags is None) == (num_chunk_types is None):
        raise ValueError("Pass either the names of the tags or num_chunk_types.")
    if tags is None:
        check_count("num_chunk_types", num_chunk_types)
        tags = chunk_tags([str(index) for index in range(num_chunk_types or 0)], chunk_scheme)
    names, roles = _names("tags", tags), ROLES[chunk_scheme]
    if chunk_scheme == "plain":
        return np.ones((len(names) + 2, len(names)), bool)

    if chunk_scheme == "IOBES":
        names = [re.sub("^M(?=-|$)", "I", name) for name in names]
    prefixes = [role + "-" for role in roles]
    if unknown := [n for n in names if n not in (OUTSIDE, *roles) and n[:2] not in prefixes]:
        raise ValueError(
            f"{chunk_scheme} tags are {OUTSIDE!r} or begin with {listing(map(repr, prefixes))};"
            f" got {listing(map(repr, unknown))}. Check chunk_scheme."
        )
    inside = np.array([name != OUTSIDE for name in names])
    role = np.array([max(roles.find(name[0]), 0) for name in names])
    kind = np.array([name[2:] for name in names])
    opens = ~inside | has_role(role, OPENERS[chunk_scheme], roles)
    closes = ~inside | has_role(role, CLOSERS[chunk_scheme], roles)
    joined = inside[:, None] & inside & (kind[:, None] == kind) & joins(role[:, None], role, roles)
    return np.vstack([opens, closes, joined | (closes[:, None] & opens)])


def _names(argument: str, values: Any) -> list[str]:
    names = (
        []
        if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray)
        else list(values)
    )
    if not names or not all(isinstance(name, str) and name for name in names):
        raise TypeError(f"{argument} must be a list of names, got {values!r}.")
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"{argument} holds {listing(map(repr, repeated))} more than once.")
    return names
