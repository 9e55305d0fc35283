"""Plain lists and dicts of sublayers that a layer also holds by name.

    self.blocks = [self.add_sublayer(f"block{i}", Block()) for i in range(4)]

In Paddle such a list adds no keys. Flax would refuse it, or give each block a second path. So it is
kept as the sublayers' paths, which stay right in every copy of the layer.
"""

from collections.abc import Callable
from types import MappingProxyType
from typing import Any, NamedTuple

from flax import nnx

_PLAIN = (list, tuple, dict)


class Reference(NamedTuple):
    path: tuple[str, ...]


class _Items(NamedTuple):
    """A dict, in a form that Flax can hash."""

    pairs: tuple[tuple[Any, Any], ...]


def members(value: Any) -> list[Any]:
    """The modules and Variables in plain lists, tuples and dicts, however they are nested."""
    if type(value) not in _PLAIN:
        return [value] if isinstance(value, nnx.Module | nnx.Variable) else []
    return [x for item in (value.values() if type(value) is dict else value) for x in members(item)]


def is_collection(value: Any) -> bool:
    return type(value) in _PLAIN and bool(members(value))


def as_references(value: Any, path_of: Callable[[Any], tuple[str, ...]]) -> Any:
    if type(value) is dict:
        return _Items(tuple((key, as_references(item, path_of)) for key, item in value.items()))
    if type(value) in _PLAIN:
        return tuple(as_references(item, path_of) for item in value)
    return Reference(path_of(value)) if members(value) else value


def resolved(value: Any, owner: Any) -> Any:
    """The collection again. It is read-only, because a change to it would be lost."""
    if isinstance(value, Reference):
        for name in value.path:
            owner = getattr(owner, name)
        return owner
    if isinstance(value, _Items):
        return MappingProxyType({key: resolved(item, owner) for key, item in value.pairs})
    return tuple(resolved(item, owner) for item in value) if type(value) is tuple else value
