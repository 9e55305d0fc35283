"""The further keys under which Paddle stores an array that a model holds once."""

from collections.abc import Collection, Iterable
from typing import Any

from flax import nnx


def aliases(model: Any, keys: Collection[str]) -> dict[str, str]:
    """`{further key: key}`, for shared layers and weights, and from `state_aliases` methods."""
    links = [
        (_dotted(other), _dotted(first))
        for first, *others in nnx.find_duplicates(model)
        for other in others
        if other[: len(first)] != first  # A layer that refers to its parent adds no keys.
    ]
    for path, node in nnx.iter_graph(model):
        if isinstance(node, nnx.Module) and hasattr(node, "state_aliases"):
            for other, first in node.state_aliases().items():
                links.append((_dotted((*path, other)), _dotted((*path, first))))

    owners = {key: key for key in keys}
    for _ in links:  # One link may lead into another.
        found = {
            other + key[len(first) :]: owner
            for other, first in links
            for key, owner in owners.items()
            if key == first or key.startswith(f"{first}.")
        }
        if found.keys() <= owners.keys():
            break
        owners |= found
    return {key: owner for key, owner in owners.items() if key not in keys}


def _dotted(path: Iterable[object]) -> str:
    return ".".join(map(str, path))
