"""Choosing leaves by dotted path: `{glob: value}` or a function `(path, leaf) -> value`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

import jax
import numpy as np

from paddlejax._core.checks import listing
from paddlejax._core.paths import PyTree, all_paths, leaves_by_path
from paddlejax._core.ties import absent_weights, ties

Selector: TypeAlias = Mapping[str, Any] | Callable[[str, Any], Any] | None


def check_selector(name: str, selector: Any) -> None:
    if selector is None or callable(selector):
        return
    if not isinstance(selector, Mapping):
        hint = ""
        if isinstance(selector, int | float | np.generic | np.ndarray | jax.Array):
            hint = (
                " optax.inject_hyperparams takes any function for a schedule and passes on its"
                f" result: give it static_args=({name!r},)."
            )
        raise TypeError(
            f"{name} must be {{glob: value}} or a function (path, leaf) -> value,"
            f" got {type(selector).__name__}.{hint}"
        )
    for glob, value in selector.items():
        if not isinstance(glob, str) or isinstance(value, Mapping):
            raise TypeError(
                f"{name} takes a flat dict of dotted globs, such as {{'layer1.*.bias': ...}},"
                f" not a tree like the parameters; got the entry {glob!r}: {value!r}."
            )


def _matches(name: str, glob: str, paths: Sequence[str]) -> set[str]:
    for pattern in (glob, f"*.{glob}"):
        found = {
            path
            for path in paths
            if path == glob or fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}.*")
        }
        if found:
            return found
    raise ValueError(
        f"{name}: {glob!r} matches no leaf. A glob matches whole components of a dotted path, and"
        " an nnx.state has a tied weight under its first name only; the paths are"
        f" {listing(paths)}."
    )


def select(name: str, selector: Selector, tree: PyTree) -> dict[str, Any]:
    """The value that `selector` gives each visible leaf it covers.

    Where globs overlap, one that picks a subset of another's leaves wins; otherwise the later one.
    A glob that matches one name of a tied weight covers them all.
    """
    leaves = leaves_by_path(tree)
    if selector is None or not leaves:
        return {}
    if callable(selector):
        return {path: selector(path, leaf) for path, leaf in leaves.items()}
    paths = all_paths(tree)
    matched = {glob: _matches(name, glob, paths) for glob in selector}
    for names in ties(tree):
        for found in matched.values():
            found.update(() if found.isdisjoint(names) else names)
    chosen = {}
    for path in leaves:
        rivals = [glob for glob in selector if path in matched[glob]]
        for glob in rivals:
            if not any(matched[other] < matched[glob] for other in rivals):
                chosen[path] = selector[glob]
    return chosen


def doubt_about_ties(name: str, selector: Selector, tree: PyTree) -> str | None:
    """A message, if a glob covers a layer whose weight may be in `tree` under another's name."""
    if not isinstance(selector, Mapping) or not (absent := list(absent_weights(tree))):
        return None
    weights = [f"{layer}.weight" for layer, _ in absent]
    matched = {glob: _matches(name, glob, [*all_paths(tree), *weights]) for glob in selector}
    named = set().union(*matched.values())
    for glob, covered in matched.items():
        for layer, rivals in absent:
            if f"{layer}.weight" in covered and named.isdisjoint(rivals):
                return (
                    f"{name}: {glob!r} covers {layer}, which has no weight in this state. If that"
                    " is tied, the state has it under its first name, which may be"
                    f" {listing(rivals)}: name that too. If not, name {layer}.bias instead."
                )
    return None


def warn_about_ties(name: str, selector: Selector, tree: PyTree) -> None:
    if doubt := doubt_about_ties(name, selector, tree):
        warnings.warn(doubt, stacklevel=3)
