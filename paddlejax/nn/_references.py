"""Plain lists, dicts and functions that refer to what a layer also holds by name.

    self.blocks = [self.add_sublayer(f"block{i}", Block()) for i in range(4)]
    self.run = self.run_fused if fused else lambda x: self.norm(self.conv(x))

In Paddle such an attribute adds no keys. Flax would refuse the list, or give each block a second
path. It would keep the function as it is, so that in the copy which `jit` or `grad` makes it would
still run the original's weights, with no gradient. So both are kept as paths, which stay right in
every copy of the layer.
"""

import dataclasses
import functools
from collections import OrderedDict
from collections.abc import Callable
from types import CellType, FunctionType, MappingProxyType, MethodType
from typing import Any, NamedTuple

from flax import nnx

_PLAIN = (list, tuple, dict, OrderedDict)


class Reference(NamedTuple):
    path: tuple[str, ...]


class _Items(NamedTuple):
    """A dict, in a form that Flax can hash."""

    pairs: tuple[tuple[Any, Any], ...]


@dataclasses.dataclass(frozen=True, eq=False)
class _Hidden:
    """Something without a path, where Flax does not look for modules."""

    value: Any


class _Method(NamedTuple):
    function: Callable[..., Any]
    owner: Any


class _Partial(NamedTuple):
    function: Any
    args: tuple[Any, ...]
    keywords: _Items


class _Closure(NamedTuple):
    """A function, and by position those of its cells and defaults that are to be replaced."""

    function: Any
    cells: tuple[tuple[int, Any], ...]
    defaults: tuple[tuple[int, Any], ...]


def members(value: Any) -> list[Any]:
    """The modules and Variables in plain lists, tuples and dicts, however they are nested."""
    if type(value) not in _PLAIN:
        return [value] if _is_node(value) else []
    return [x for item in _items(value) for x in members(item)]


def is_collection(value: Any) -> bool:
    return type(value) in _PLAIN and bool(members(value))


def captured(value: Any) -> list[Any]:
    """The modules and Variables that a function, or a plain collection's functions, are tied to."""
    if type(value) in _PLAIN:
        return [x for item in _items(value) for x in captured(item)]
    if isinstance(value, MethodType):
        return members(value.__self__)
    if type(value) is functools.partial:
        parts = value.func, value.args, value.keywords
        return members(parts) + captured(parts)
    if isinstance(value, FunctionType):
        return list(filter(_is_node, (*_contents(value), *(value.__defaults__ or ()))))
    return []


def as_references(value: Any, paths: dict[int, tuple[str, ...]]) -> Any:
    """`value`, with a path in place of each module or Variable whose `id` has one."""
    if type(value) in (dict, OrderedDict):
        return _Items(tuple((key, as_references(item, paths)) for key, item in value.items()))
    if type(value) in _PLAIN:
        return tuple(as_references(item, paths) for item in value)
    if _is_node(value):
        return Reference(paths[id(value)]) if id(value) in paths else _Hidden(value)
    if not any(id(node) in paths for node in captured(value)):
        return value
    if isinstance(value, MethodType):
        return _Method(value.__func__, as_references(value.__self__, paths))
    if isinstance(value, functools.partial):
        return _Partial(*as_references((value.func, value.args, value.keywords), paths))
    cells, defaults = (
        tuple((i, Reference(paths[id(x)])) for i, x in enumerate(given) if id(x) in paths)
        for given in (_contents(value), value.__defaults__ or ())
    )
    return _Closure(value, cells, defaults)


def resolved(value: Any, owner: Any) -> Any:
    """The value again. A collection is read-only, because a change to it would be lost."""
    match value:
        case Reference(path):
            return functools.reduce(getattr, path, owner)
        case _Hidden(hidden):
            return hidden
        case _Items(pairs):
            return MappingProxyType({key: resolved(item, owner) for key, item in pairs})
        case _Method(function, bound):
            return MethodType(function, resolved(bound, owner))
        case _Partial():
            function, args, keywords = resolved(tuple(value), owner)
            return functools.partial(function, *args, **keywords)
        case _Closure():
            return _rebound(value, owner)
    return tuple(resolved(item, owner) for item in value) if type(value) is tuple else value


def _rebound(closure: _Closure, owner: Any) -> FunctionType:
    old = closure.function
    cells, defaults = list(old.__closure__ or ()), list(old.__defaults__ or ())
    for position, reference in closure.cells:
        cells[position] = CellType(resolved(reference, owner))
    for position, reference in closure.defaults:
        defaults[position] = resolved(reference, owner)
    new = FunctionType(old.__code__, old.__globals__, old.__name__, tuple(defaults), tuple(cells))
    new.__kwdefaults__ = old.__kwdefaults__
    vars(new).update(vars(old))
    return new


def _contents(function: FunctionType) -> list[Any]:
    """What each cell of its closure holds, or None for a variable that is not yet assigned."""
    contents = []
    for cell in function.__closure__ or ():
        try:
            contents.append(cell.cell_contents)
        except ValueError:
            contents.append(None)
    return contents


def _items(collection: Any) -> Any:
    return collection.values() if isinstance(collection, dict) else collection


def _is_node(value: Any) -> bool:
    return isinstance(value, nnx.Module | nnx.Variable)
