"""Pytrees seen as `{dotted path: array}`, alike for dicts, Linen, NNX and Equinox.

Flax wraps arrays in boxes (`nnx.Variable`, `linen.Partitioned`) that are present at `init` and may
be gone at `update`. A box adds nothing to a path, so paths are the same both times.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import jax
import optax

PyTree: TypeAlias = Any

# The metadata key under which our layers give a weight's `(input_axis, output_axis)`, or None.
AXES_TAG = "sparse_axes"

_BOXES = (("flax.nnx", "Variable"), ("flax.core.meta", "AxisMetadata"))


def _is_box(node: Any) -> bool:
    # A tree can hold a box only once Flax is loaded, so there is no need to load it here.
    return any(isinstance(node, getattr(sys.modules.get(home), name, ())) for home, name in _BOXES)


def _is_hidden(node: Any) -> bool:
    return node is None or isinstance(node, optax.MaskedNode)


def _dotted(keys: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(keys, simple=True, separator=".")


def _visit(fn: Callable[[str, Any, Any], Any], tree: PyTree) -> PyTree:
    """Map `fn(path, leaf, box or None)` over a tree, hidden leaves included."""

    def visit_node(keys: jax.tree_util.KeyPath, node: Any) -> Any:
        if not _is_box(node):
            return fn(_dotted(keys), node, None)
        return jax.tree.map_with_path(
            lambda inner, leaf: fn(_dotted(keys + inner[1:]), leaf, node), node, is_leaf=_is_hidden
        )

    return jax.tree.map_with_path(visit_node, tree, is_leaf=lambda x: _is_box(x) or _is_hidden(x))


def _entries(tree: PyTree) -> list[tuple[str, Any, Any]]:
    found = []

    def record(path: str, leaf: Any, box: Any) -> Any:
        found.append((path, leaf, box))
        return leaf

    _visit(record, tree)
    return found


def all_paths(tree: PyTree) -> list[str]:
    """Every path, also of leaves that `optax.partition` or `equinox.filter` hides."""
    return [path for path, _, _ in _entries(tree)]


def leaves_by_path(tree: PyTree) -> dict[str, Any]:
    """The visible leaves, out of their boxes."""
    leaves: dict[str, Any] = {}
    for path, leaf, _ in _entries(tree):
        if _is_hidden(leaf):
            continue
        if path in leaves:
            raise ValueError(f"Two leaves share the dotted path {path!r}. Rename one of them.")
        leaves[path] = leaf
    return leaves


def tags_by_path(tree: PyTree) -> dict[str, tuple[int, int] | None]:
    """The `AXES_TAG` of each NNX Variable that has one."""
    return {
        path: box.get_metadata()[AXES_TAG]
        for path, _, box in _entries(tree)
        if hasattr(box, "get_metadata") and AXES_TAG in box.get_metadata()
    }


def with_leaves(tree: PyTree, leaves: Mapping[str, Any]) -> PyTree:
    """A copy of `tree`, boxes and all, with the leaves at these paths replaced."""
    return _visit(lambda path, leaf, _: leaf if _is_hidden(leaf) else leaves.get(path, leaf), tree)


def only_leaves(tree: PyTree, leaves: Mapping[str, Any]) -> PyTree:
    """Like `with_leaves`, but every other leaf is hidden. This is how a state mirrors `tree`."""
    others = dict.fromkeys(leaves_by_path(tree), optax.MaskedNode())
    return with_leaves(tree, {**others, **leaves})
