"""What a checkpoint records of a pytree's leaves, whether another fits, and placing them again."""

import cmath
import json
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, Sharding

from paddlejax._core.checks import listing
from paddlejax._core.paths import PyTree, leaves_by_path, with_leaves
from paddlejax._core.ties import tied_like, ties
from paddlejax.distributed._internal import from_host

# By dotted path: a number's or a text's `value`, or an array's `shape` and `dtype`.
Index = dict[str, dict[str, Any]]


def describe(state: PyTree) -> Index:
    """The index of a state that a checkpoint can hold."""
    leaves = leaves_by_path(state)
    for path, leaf in leaves.items():
        _check_leaf(path or "the state", leaf)
    return {path: _entry(leaf) for path, leaf in leaves.items()}


def are_alike(saved: Index, index: Index) -> bool:
    """Whether they have the same leaves, shapes, dtypes and values. NaN equals NaN here."""

    def facts(entry: dict[str, Any]) -> str:
        return json.dumps([entry.get(name) for name in ("value", "shape", "dtype")])

    return saved.keys() == index.keys() and all(facts(saved[p]) == facts(index[p]) for p in index)


def arrays_of(state: PyTree) -> dict[str, Any]:
    """The arrays among the leaves, with each random key as its bits."""
    return {
        path: jax.random.key_data(leaf) if _is_key(leaf.dtype) else leaf
        for path, leaf in leaves_by_path(state).items()
        if hasattr(leaf, "dtype")
    }


def check_fits(index: Index, state: PyTree, what: object) -> None:
    """Name every leaf in which `state` differs from the saved one."""
    leaves = leaves_by_path(state)
    problems = {
        "It lacks": [path for path in leaves if path not in index],
        "The state lacks": [path for path in index if path not in leaves],
        "These differ:": [
            f"{path} (saved {_describe(index[path])}, now {_describe(_entry(leaf))})"
            for path, leaf in leaves.items()
            if path in index and not _fits(index[path], _entry(leaf))
        ],
        "These would lose their value:": [
            f"{path} (saved {index[path]['value']!r}, now {_describe(_entry(leaf))})"
            for path, leaf in leaves.items()
            if path in index and _is_lossy(index[path], _entry(leaf))
        ],
    }
    if found := [f"{lead} {listing(paths)}." for lead, paths in problems.items() if paths]:
        raise ValueError(
            f"{what} does not fit this state. {' '.join(found)} Build the model and the optimizer"
            " as they were, or use another directory."
        )


def blanks(index: Index, state: PyTree) -> dict[str, np.ndarray]:
    """Room for each saved array, which takes no memory until it is filled."""

    def blank(entry: dict[str, Any], like: Any) -> np.ndarray:
        if entry["dtype"].startswith("key"):
            return np.empty(jax.eval_shape(jax.random.key_data, like).shape, np.uint32)
        return np.empty(entry["shape"], jnp.dtype(entry["dtype"]))

    leaves = leaves_by_path(state)
    return {path: blank(entry, leaves[path]) for path, entry in index.items() if "dtype" in entry}


def split_shardings(state: PyTree) -> dict[str, Sharding]:
    """The sharding of each leaf of which a device holds only a part."""
    return {
        path: sharding
        for path, like in leaves_by_path(state).items()
        if (sharding := _sharding(like)) is not None
        and not (sharding.is_fully_replicated or _is_too_wide(like.dtype))
    }


def restore(index: Index, arrays: dict[str, Any], state: PyTree) -> PyTree:
    """`state` with the saved values, each placed like the leaf that it replaces."""
    saved = {path: entry.get("value", arrays.get(path)) for path, entry in index.items()}
    found = {path: _leaf(saved[path], like) for path, like in leaves_by_path(state).items()}
    restored = with_leaves(state, found)
    # Copies that were trained apart, as `jax.jit` and `jax.grad` let them be, keep their values.
    are_tied = all(
        jnp.array_equal(found[first], found[other], not _is_key(found[first].dtype))
        for first, *others in ties(state)
        for other in others
    )
    return tied_like(restored, state) if are_tied else restored


def _check_leaf(name: str, leaf: Any) -> None:
    if isinstance(leaf, jax.core.Tracer):
        raise TypeError("A checkpoint cannot be saved under jit. Call save between steps.")
    if isinstance(leaf, np.ndarray | np.generic):
        if leaf.dtype != bool and not jnp.issubdtype(leaf.dtype, jnp.number):
            raise TypeError(f"{name} holds {leaf.dtype}, but a checkpoint's arrays hold numbers.")
    elif not isinstance(leaf, jax.Array | int | float | str):
        raise TypeError(
            f"A checkpoint holds arrays, numbers and text, but {name} is a"
            f" {type(leaf).__name__}. Leave it out, as nnx.state and equinox.filter do."
        )


def _is_key(dtype: Any) -> bool:
    return jnp.issubdtype(dtype, jax.dtypes.prng_key)


def _dtype_name(dtype: Any) -> str:
    return str(dtype) if _is_key(dtype) else np.dtype(dtype).name


def _entry(leaf: Any) -> dict[str, Any]:
    if hasattr(leaf, "dtype"):
        return {"shape": list(leaf.shape), "dtype": _dtype_name(leaf.dtype)}
    return {"value": leaf}


def _describe(entry: dict[str, Any]) -> str:
    if "value" in entry:
        return type(entry["value"]).__name__
    return f"{entry['dtype']}{entry['shape']}"


def _fits(saved: dict[str, Any], wanted: dict[str, Any]) -> bool:
    if "value" not in saved and "value" not in wanted:
        return _describe(saved) == _describe(wanted)

    # A Python number becomes a scalar array as it passes through jit.
    def is_number(entry: dict[str, Any]) -> bool:
        if "value" in entry:
            return isinstance(entry["value"], int | float)
        return not entry["shape"] and not entry["dtype"].startswith("key")

    return (is_number(saved) and is_number(wanted)) or _describe(saved) == _describe(wanted)


def _is_lossy(saved: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """Whether a Python number changes in a scalar array. A float may be rounded, as by jit."""
    if "value" not in saved or "value" in wanted or not _fits(saved, wanted):
        return False
    value, dtype = saved["value"], jnp.dtype(wanted["dtype"])
    try:
        with np.errstate(all="ignore"):
            kept = np.asarray(value, dtype).item()
    except (OverflowError, TypeError, ValueError):
        return True
    if isinstance(value, float) and jnp.issubdtype(dtype, jnp.inexact):
        rounding = float(jnp.finfo(dtype).eps)
        return not (math.isnan(value) or cmath.isclose(kept, value, rel_tol=rounding))
    return kept != value


def _leaf(saved: Any, like: Any) -> Any:
    if not hasattr(like, "dtype"):
        return saved.item() if hasattr(saved, "dtype") else saved
    if _is_key(like.dtype):
        return jax.random.wrap_key_data(_placed(saved, like), dtype=like.dtype)
    if not hasattr(saved, "dtype"):
        saved = np.asarray(saved, np.dtype(like.dtype).newbyteorder("="))
    if isinstance(like, np.ndarray | np.generic):
        return saved[()] if isinstance(like, np.generic) else saved
    return _placed(saved, like)


def _placed(value: Any, like: Any) -> Any:
    if isinstance(value, jax.Array) or _is_too_wide(value.dtype):
        return value
    if (sharding := _sharding(like)) is not None:
        return from_host(value, sharding)
    is_weak = not value.ndim and getattr(like, "weak_type", False)
    return jnp.asarray(value.item() if is_weak else value)


def _is_too_wide(dtype: Any) -> bool:
    """Whether JAX would narrow it, as it does 64 bits without `jax_enable_x64`."""
    return jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True) != dtype


def _sharding(like: Any) -> Sharding | None:
    sharding = getattr(like, "sharding", None)
    if isinstance(sharding, jax.NamedSharding) and isinstance(sharding.mesh, AbstractMesh):
        mesh = jax.sharding.get_mesh()  # `eval_shape` leaves the devices out.
        return None if mesh.empty else jax.NamedSharding(mesh, sharding.spec)
    return sharding if getattr(like, "committed", True) else None
