"""Looking up rows of a table."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, is_integer, widen


def embedding(
    x: ArrayLike,
    weight: ArrayLike,
    padding_idx: int | None = None,
    *,
    sparse: bool = False,
    name: str | None = None,
) -> jax.Array:
    """The row of `weight` for each id in `x`. An id with no row gives NaN.

    Args:
        x: Integer ids, of any shape.
        weight: The table, `[rows, width]`.
        padding_idx: An id that gives zeros and takes no gradient. It may count from the end.
        sparse: It changes nothing, because JAX's gradients are dense.

    Returns:
        `[*x.shape, width]`.

    >>> embedding(jnp.array([1, 0, -1]), jnp.array([[3.0], [4.0]]), padding_idx=0).tolist()
    [[4.0], [0.0], [nan]]
    """
    if isinstance(x, np.ndarray) and x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        x = np.clip(x.astype(np.int64), -1, 2**31 - 1)  # Or narrowing could wrap it onto a row.
    ids, weight = jnp.asarray(x), as_floating(weight)
    if not jnp.issubdtype(ids.dtype, jnp.integer):
        raise TypeError(f"embedding takes integer ids, got {ids.dtype}.")
    if weight.ndim != 2:
        raise ValueError(f"weight must be [rows, width], got shape {weight.shape}.")
    ids = ids.astype(jnp.int32) if ids.dtype.itemsize < 4 else ids
    padding = padding_row(padding_idx, len(weight))
    rows = (_narrow_rows if weight.dtype.itemsize < 4 else _rows)(weight, ids)
    return rows if padding is None else jnp.where((ids == padding)[..., None], 0, rows)


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is None:
        return None
    if not is_integer(padding_idx) or not -rows <= padding_idx < rows:
        raise ValueError(
            f"padding_idx must be None or an integer in [-{rows}, {rows}), got {padding_idx!r}."
        )
    return int(padding_idx) % rows


def _rows(weight: jax.Array, ids: jax.Array) -> jax.Array:
    def take(weight: jax.Array, ids: jax.Array) -> jax.Array:
        return weight.at[ids].get(mode="fill", fill_value=jnp.nan, wrap_negative_indices=False)

    # On explicit axes JAX will not choose a sharding for the rows or for their gradient.
    for mesh in (jax.typeof(array).sharding.mesh for array in (ids, weight)):
        if mesh.explicit_axes:
            like_ids = jax.NamedSharding(mesh, jax.typeof(ids).sharding.spec)
            return jax.sharding.auto_axes(take, out_sharding=like_ids)(weight, ids)
    return take(weight, ids)


_narrow_rows = jax.custom_jvp(_rows)


@_narrow_rows.defjvp
def _narrow_rows_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """The transpose adds up each row's uses, which in bfloat16 would stop at 256."""
    weight, ids = primals
    _, wide = jax.jvp(lambda table: _rows(table, ids), (widen(weight),), (widen(tangents[0]),))
    return _narrow_rows(weight, ids), wide.astype(weight.dtype)
