"""Putting stored arrays in the places of a model's or an optimizer's own."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_KINDS = (jnp.floating, jnp.complexfloating, jnp.integer, jnp.bool_)


def misfit(value: Any, leaf: Any) -> str | None:
    """Why `value` cannot take the place of `leaf`, if it cannot."""
    try:
        value = np.asarray(value)
    except ValueError:
        return "not an array"
    leaf = _typed(leaf)
    if value.shape != leaf.shape:
        return f"shape {value.shape}, but the model has {leaf.shape}"
    # Integers for a float are most likely bfloat16 bits, which is how Paddle stores them.
    if any(jnp.issubdtype(value.dtype, k) != jnp.issubdtype(leaf.dtype, k) for k in _KINDS):
        return f"dtype {value.dtype}, but the model has {leaf.dtype}"
    if _overflows(value, leaf.dtype):
        return f"holds values beyond the range of the model's {leaf.dtype}"
    return None


def _typed(leaf: Any) -> Any:
    return leaf if hasattr(leaf, "dtype") else jnp.asarray(leaf)


def _overflows(value: np.ndarray, dtype: np.dtype) -> bool:
    if np.can_cast(value.dtype, dtype):
        return False
    with np.errstate(over="ignore"):
        cast = value.astype(dtype)
    if jnp.issubdtype(dtype, jnp.integer):
        return bool(np.any(cast != value))
    return bool(np.any(np.isfinite(value) & ~np.isfinite(cast)))


def like(value: Any, leaf: Any) -> jax.Array:
    """A copy of `value` in the dtype and sharding of `leaf`."""
    placed = isinstance(leaf, jax.Array) and leaf.committed
    copy = np.asarray(value).astype(_typed(leaf).dtype, order="C")
    return jax.device_put(copy, leaf.sharding if placed else None)


def report(what: str, problems: Sequence[str]) -> ValueError:
    return ValueError(
        f"The state does not fit the {what}, which is unchanged. Pass strict=False to load what"
        " fits.\n  " + "\n  ".join(problems)
    )
