"""Argument checks and dtype rules that several packages share."""

import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike


def is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def is_inexact(leaf: Any) -> bool:
    """Whether a leaf holds real or complex numbers, as counters, keys and `float0` do not."""
    if isinstance(leaf, float | complex):
        return True
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.inexact)


def working_dtype(*values: ArrayLike | DTypeLike) -> np.dtype:
    """The dtype to accumulate these in: float32, or wider if they are."""
    return jnp.promote_types(jnp.result_type(*values), jnp.float32)


def widen(x: ArrayLike) -> jax.Array:
    return jnp.asarray(x, working_dtype(x))


def concrete(value: Any) -> float | None:
    """A scalar's value, or None while it is traced."""
    return None if isinstance(value, jax.core.Tracer) else float(value)


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """Require a finite scalar in `[low, high]`, and return it. A traced one outside becomes NaN."""
    numeric = isinstance(value, numbers.Real | np.generic | np.ndarray | jax.Array)
    if not numeric or np.ndim(value):
        raise TypeError(f"{name} must be a number or a scalar array, got {value!r}.")
    known = concrete(value)
    if known is None:
        return jnp.where((value >= low) & (value <= high), value, jnp.nan)
    if not (math.isfinite(known) and low <= known <= high):
        bounds = f" and at least {low}" if low > -math.inf else ""
        bounds += f" and at most {high}" if high < math.inf else ""
        raise ValueError(f"{name} must be finite{bounds}, got {known}.")
    return value


def check_count(name: str, value: Any, low: int = 1) -> None:
    if not is_integer(value) or value < low:
        raise ValueError(f"{name} must be an integer of at least {low}, got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def listing(names: Iterable[object], limit: int = 8) -> str:
    """The first few names, for an error message."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def check_shape(name: str, value: ArrayLike, shape: tuple[int, ...]) -> jax.Array:
    array = jnp.asarray(value)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}.")
    return array


def as_floating(x: ArrayLike) -> jax.Array:
    """`x` itself, or in the default float type if it holds integers."""
    return jnp.asarray(x, jnp.result_type(x if hasattr(x, "dtype") else jnp.asarray(x), float))
