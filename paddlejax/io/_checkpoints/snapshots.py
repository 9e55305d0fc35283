"""A pytree's leaves as bytes on the host, and back onto its devices."""

import cmath
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh

from paddlejax._core.checks import listing
from paddlejax._core.paths import PyTree, leaves_by_path, with_leaves
from paddlejax.distributed._internal import from_host, to_host

# Orbax spends 2 ms on an array however small, so small leaves share a block.
_BLOCK_BYTES = 2**24
_PLAIN = (bool, int, float, str)
_ARRAYS = (jax.Array, np.ndarray, np.generic)

Index = dict[str, dict[str, Any]]


class Snapshot(NamedTuple):
    """`index[path]` holds a plain `value`, or an array's `shape`, `dtype`, `block` and `offset`."""

    index: Index  # type: ignore[assignment]
    blocks: list[np.ndarray]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Snapshot)
            and repr(self.index) == repr(other.index)  # NaN equals NaN here.
            and all(map(np.array_equal, self.blocks, other.blocks))
        )


def take(state: PyTree, *, keep_bytes: bool) -> Snapshot:
    """A copy that outlives donation. All processes take part, and one may keep the bytes."""
    index: Index = {}
    groups: list[list[np.ndarray]] = []
    used = 0
    for path, leaf in leaves_by_path(state).items():
        if not isinstance(leaf, _ARRAYS):
            index[path] = {"value": _plain(path, leaf)}
            continue
        array = _on_host(path, leaf)
        if not groups or (used and used + array.nbytes > _BLOCK_BYTES):
            groups.append([])
            used = 0
        place = {"block": len(groups) - 1, "offset": used}
        index[path] = {"shape": list(leaf.shape), "dtype": _dtype_name(leaf.dtype), **place}
        used += array.nbytes
        if keep_bytes:
            groups[-1].append(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    blocks = []
    while groups and keep_bytes:
        # The last byte is there because Orbax refuses an empty array.
        blocks.append(np.concatenate([*groups.pop(0), np.zeros(1, np.uint8)]))
    return Snapshot(index, blocks)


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


def restore(snapshot: Snapshot, state: PyTree) -> PyTree:
    """`state` with the snapshot's values, each placed like the leaf that it replaces."""
    leaves = leaves_by_path(state)
    return with_leaves(state, {path: _leaf(snapshot, path, like) for path, like in leaves.items()})


def _plain(path: str, leaf: Any) -> Any:
    if not isinstance(leaf, _PLAIN):
        raise TypeError(
            f"A checkpoint holds arrays, numbers and text, but {path or 'the state'} is a"
            f" {type(leaf).__name__}. Leave it out, as nnx.state and equinox.filter do."
        )
    return leaf


def _is_key(dtype: Any) -> bool:
    return jnp.issubdtype(dtype, jax.dtypes.prng_key)


def _dtype_name(dtype: Any) -> str:
    return str(dtype) if _is_key(dtype) else np.dtype(dtype).name


def _on_host(path: str, leaf: Any) -> np.ndarray:
    if isinstance(leaf, jax.core.Tracer):
        raise TypeError("A checkpoint cannot be saved under jit. Call save between steps.")
    if isinstance(leaf, jax.Array):
        return to_host(jax.random.key_data(leaf) if _is_key(leaf.dtype) else leaf)
    if leaf.dtype != bool and not jnp.issubdtype(leaf.dtype, jnp.number):
        raise TypeError(f"{path} holds {leaf.dtype}, but a checkpoint's arrays must hold numbers.")
    return np.asarray(leaf, leaf.dtype.newbyteorder("="))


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


def _leaf(snapshot: Snapshot, path: str, like: Any) -> Any:
    entry = snapshot.index[path]

    def read(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        block, count = snapshot.blocks[entry["block"]], math.prod(shape)
        return np.frombuffer(block, dtype, count, entry["offset"]).reshape(shape).copy()

    if not hasattr(like, "dtype"):
        return entry["value"] if "value" in entry else read((), jnp.dtype(entry["dtype"])).item()
    if _is_key(like.dtype):
        data = jax.eval_shape(jax.random.key_data, like)
        bits = _placed(read(data.shape, data.dtype), like)
        return jax.random.wrap_key_data(bits, dtype=like.dtype)
    dtype = np.dtype(like.dtype).newbyteorder("=")
    value = np.asarray(entry["value"], dtype) if "value" in entry else read(like.shape, dtype)
    if isinstance(like, np.ndarray | np.generic):
        return value[()] if isinstance(like, np.generic) else value
    return _placed(value, like)


def _placed(value: np.ndarray, like: Any) -> jax.Array:
    sharding = like.sharding
    if isinstance(getattr(sharding, "mesh", None), AbstractMesh):  # As eval_shape leaves it.
        mesh = jax.sharding.get_mesh()
        sharding = None if mesh.empty else jax.NamedSharding(mesh, sharding.spec)
    if sharding is not None and getattr(like, "committed", True):
        return from_host(value, sharding)
    is_weak = not value.ndim and getattr(like, "weak_type", False)
    return jnp.asarray(value.item() if is_weak else value)
