"""Tells a layer's body from a `forward` that only wraps its call, as version 0.1 allowed."""

import ast
import inspect
import textwrap
from typing import Any


def leads_to_call(kind: Any, base: Any) -> bool:
    """Whether a class's own `forward` is built on its `__call__`, and so cannot be its body."""
    forward = vars(kind)["forward"]
    if forward is base.__call__ or not inspect.isfunction(forward):
        return forward is base.__call__
    if "__call__" in vars(kind) and "__call__" in forward.__code__.co_names:
        return True
    has_body = super(kind, kind).forward is not base.forward
    return has_body and not kind.__module__.startswith("paddlejax.") and _calls_self(forward)


def _calls_self(method: Any) -> bool:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(method)))
    except (OSError, SyntaxError):  # It was typed at a prompt.
        return False
    callees = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(isinstance(callee, ast.Name) and callee.id == "self" for callee in callees)
