"""Tied weights: one NNX Variable under several paths.

A model shows each of the paths. Its `nnx.state` has the first alone, and no trace of the others.
"""

import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from paddlejax._core.paths import PyTree, all_paths, boxes_by_path, leaves_by_path, tags_by_path

_WEIGHTS = ("weight", "kernel")


def ties(tree: PyTree) -> list[list[str]]:
    """The paths of each Variable that has several."""
    groups: dict[int, list[str]] = {}
    for path, box in boxes_by_path(tree).items():
        if _is_reference(box) and hasattr(box.get_raw_value(), "shape"):
            groups.setdefault(id(box), []).append(path)
    return [paths for paths in groups.values() if len(paths) > 1]


def tied_like(copy: PyTree, original: PyTree) -> PyTree:
    """`copy`, in which layers and Variables are shared again as they are in `original`."""
    made: dict[int, Any] = {}

    def retie(new: Any, old: Any) -> Any:
        if not _is_reference(old):
            return new
        if id(old) not in made:
            is_variable = isinstance(old, sys.modules["flax.nnx"].Variable)
            made[id(old)] = new if is_variable else below(new, old)
        return made[id(old)]

    def below(new: Any, old: Any) -> Any:
        def stops(node: Any) -> bool:
            return node is not old and _is_reference(node)

        return jax.tree.map(lambda old, new: retie(new, old), old, new, is_leaf=stops)

    return below(copy, original) if ties(original) else copy


def absent_weights(tree: PyTree) -> Iterator[tuple[str, list[str]]]:
    """Each layer of a state that has a bias but no weight, and the weights it may be tied to."""
    leaves, present, tags = leaves_by_path(tree), set(all_paths(tree)), tags_by_path(tree)
    by_outputs: dict[tuple[int, ...], list[str]] = {}
    for path, leaf in leaves.items():
        if path.rpartition(".")[2] in _WEIGHTS and np.ndim(leaf):
            outputs = np.shape(leaf)[(tags.get(path) or (0, -1))[1]]
            by_outputs.setdefault((outputs,), []).append(path)
    for path, box in boxes_by_path(tree).items():
        layer, _, name = path.rpartition(".")
        is_alone = name == "bias" and not any(f"{layer}.{w}" in present for w in _WEIGHTS)
        if is_alone and _is_reference(box) and np.shape(leaves[path]) in by_outputs:
            yield layer, by_outputs[np.shape(leaves[path])]


def _is_reference(node: Any) -> bool:
    nnx = sys.modules.get("flax.nnx")  # Without Flax loaded there is none.
    return nnx is not None and isinstance(node, nnx.Variable | nnx.Pytree)
