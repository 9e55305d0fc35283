"""Visiting a layer's sublayers and Variables in Paddle's order, which is that of their making."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
from flax import nnx

from paddlejax.nn import _references

_Path = tuple[str, ...]


def held_by(node: Any, into_collections: bool = True) -> list[tuple[str, Any]]:
    """The modules and Variables directly below a module, in order."""
    attributes, order = vars(node), getattr(node, "_made", ())
    rest = sorted(attributes.keys() - set(order), key=lambda x: (len(x) * x.isdigit(), x))
    found = []
    for name in (*(name for name in order if name in attributes), *rest):
        if isinstance(value := attributes[name], nnx.Module | nnx.Variable):
            found.append((name, value))
        elif into_collections and _references.is_collection(value):
            leaves, _ = jax.tree.flatten_with_path(
                value, lambda x: not _references.is_collection(x)
            )
            for keys, leaf in leaves:
                if _references.members(leaf):
                    inner = jax.tree_util.keystr(keys, simple=True, separator=".")
                    found.append((f"{name}.{inner}", leaf))
    return found


def walk(
    node: Any, path: _Path, seen: set[int], into_collections: bool = True
) -> Iterator[tuple[_Path, Any]]:
    if id(node) not in seen:
        seen.add(id(node))
        yield path, node
        if isinstance(node, nnx.Module):
            held = held_by(node, into_collections)
            for name, child in sorted(held, key=lambda x: isinstance(x[1], nnx.Module)):
                yield from walk(child, (*path, name), seen, into_collections)


def named(layer: nnx.Module, kind: Any, prefix: str, is_deep: bool) -> list[tuple[str, Any]]:
    return [
        (".".join((prefix, *path) if prefix else path), node)
        for path, node in walk(layer, (), set())
        if isinstance(node, kind) and (is_deep or len(path) == 1)
    ]


def once(pairs: Iterator[tuple[str, Any]]) -> list[tuple[str, Any]]:
    first: dict[int, tuple[str, Any]] = {}
    for pair in pairs:
        first.setdefault(id(pair[1]), pair)
    return list(first.values())


def apply_below(node: Any, fn: Callable[[Any], object], seen: set[int]) -> None:
    seen.add(id(node))
    for _, child in held_by(node):
        if isinstance(child, nnx.Module) and id(child) not in seen:
            apply_below(child, fn, seen)
    fn(node)
