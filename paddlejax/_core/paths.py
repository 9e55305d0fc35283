"""Pytrees seen as `{dotted path: array}`, alike for dicts, Linen, NNX and Equinox.

Flax wraps arrays in boxes (`nnx.Variable`, `linen.Partitioned`) that are present at `init` and may
be gone at `update`. A box adds nothing to a path, so paths are the same both times.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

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


def _visit(fn: Callable[[jax.tree_util.KeyPath, Any, Any], Any], tree: PyTree) -> PyTree:
    """Map `fn(keys, leaf, box or None)` over a tree, hidden leaves included."""

    def visit_node(keys: jax.tree_util.KeyPath, node: Any) -> Any:
        if not _is_box(node):
            return fn(keys, node, None)
        return jax.tree.map_with_path(
            lambda inner, leaf: fn(keys + inner[1:], leaf, node), node, is_leaf=_is_hidden
        )

    return jax.tree.map_with_path(visit_node, tree, is_leaf=lambda x: _is_box(x) or _is_hidden(x))


class _Entry(NamedTuple):
    path: str
    keys: jax.tree_util.KeyPath
    leaf: Any
    box: Any


def _entries(tree: PyTree) -> list[_Entry]:
    found = []

    def record(keys: jax.tree_util.KeyPath, leaf: Any, box: Any) -> Any:
        found.append(_Entry(_dotted(keys), keys, leaf, box))
        return leaf

    _visit(record, tree)
    return found


def all_paths(tree: PyTree) -> list[str]:
    """Every path, also of leaves that `optax.partition` or `equinox.filter` hides."""
    return [entry.path for entry in _entries(tree)]


def keys_by_path(tree: PyTree) -> dict[str, jax.tree_util.KeyPath]:
    """JAX's keys of each visible leaf, from which its path is joined."""
    return {entry.path: entry.keys for entry in _entries(tree) if not _is_hidden(entry.leaf)}


def leaves_by_path(tree: PyTree) -> dict[str, Any]:
    """The visible leaves, out of their boxes."""
    leaves: dict[str, Any] = {}
    for path, _, leaf, _ in _entries(tree):
        if _is_hidden(leaf):
            continue
        if path in leaves:
            raise ValueError(f"Two leaves share the dotted path {path!r}. Rename one of them.")
        leaves[path] = leaf
    return leaves


def boxes_by_path(tree: PyTree) -> dict[str, Any]:
    """The box of each visible leaf, or None."""
    return {entry.path: entry.box for entry in _entries(tree) if not _is_hidden(entry.leaf)}


def tags_by_path(tree: PyTree) -> dict[str, tuple[int, int] | None]:
    """The `AXES_TAG` of each NNX Variable that has one."""
    return {
        path: box.get_metadata()[AXES_TAG]
        for path, _, _, box in _entries(tree)
        if hasattr(box, "get_metadata") and AXES_TAG in box.get_metadata()
    }


def with_leaves(tree: PyTree, leaves: Mapping[str, Any]) -> PyTree:
    """A copy of `tree`, boxes and all, with the leaves at these paths replaced."""
    return _visit(
        lambda keys, leaf, _: leaf if _is_hidden(leaf) else leaves.get(_dotted(keys), leaf), tree
    )


def only_leaves(tree: PyTree, leaves: Mapping[str, Any]) -> PyTree:
    """Like `with_leaves`, but every other leaf is hidden. This is how a state mirrors `tree`."""
    others = dict.fromkeys(leaves_by_path(tree), optax.MaskedNode())
    return with_leaves(tree, {**others, **leaves})
