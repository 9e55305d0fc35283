"""Padded batches: which tokens are real, and who their neighbours are."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_shape


def as_arrays(*values: Any) -> list[Any]:
    """Lists as arrays, which `jit` would otherwise take number by number."""
    return [jnp.asarray(value) if isinstance(value, Sequence) else value for value in values]


def on_any_mesh(function: Callable[..., Any], *, pools: bool = False) -> Callable[..., Any]:
    """Leave shardings to the compiler within `function`, whose results all have the batch first.

    On a mesh with explicit axes, JAX would otherwise want one stated for every gather and carry.
    If it `pools` the batch instead, its results are replicated.
    """

    @functools.wraps(function)
    def wrapped(batch: jax.Array, *others: Any) -> Any:
        for array in jax.tree.leaves((batch, others)):
            if (mesh := jax.typeof(array).sharding.mesh).explicit_axes:
                spec = () if pools else jax.typeof(batch).sharding.spec[:1]
                out = jax.NamedSharding(mesh, jax.P(*spec))
                auto = jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=out)
                return auto(batch, *others)
        return function(batch, *others)

    return wrapped


def integers(name: str, value: ArrayLike, shape: tuple[int, ...]) -> jax.Array:
    array = check_shape(name, value, shape)
    if array.size and not jnp.issubdtype(array.dtype, jnp.integer):
        raise TypeError(f"{name} must hold integers, got {array.dtype}. Use astype(int).")
    return array.astype(int)


def real_tokens(
    shape: tuple[int, ...], lengths: ArrayLike | None, mask: ArrayLike | None
) -> tuple[jax.Array, jax.Array]:
    """A boolean `[batch, time]` mask, and for each row whether its length or mask is invalid."""
    batch, time = shape
    if mask is None:
        lengths = jnp.full(batch, time) if lengths is None else lengths
        if jnp.shape(lengths) == shape:
            raise ValueError(
                f"lengths must have shape {(batch,)}, got {shape}. Did you mean mask=?"
            )
        lengths = integers("lengths", lengths, (batch,))
        return jnp.arange(time) < lengths[:, None], (lengths < 0) | (lengths > time)
    if lengths is not None:
        raise ValueError("Pass lengths or mask, not both.")
    mask = check_shape("mask", mask, shape)
    return mask != 0, ((mask != 0) & (mask != 1)).any(1)


def previous(values: jax.Array, mask: jax.Array, fill: int) -> jax.Array:
    """The value at the nearest earlier place of `mask`, or `fill` if there is none."""
    return _nearest(values, mask, fill, reverse=False)


def following(values: jax.Array, mask: jax.Array, fill: int) -> jax.Array:
    """The value at the nearest later place of `mask`, or `fill` if there is none."""
    return _nearest(values, mask, fill, reverse=True)


def _nearest(values: jax.Array, mask: jax.Array, fill: int, reverse: bool) -> jax.Array:
    # On a CPU this loop compiles and runs faster than cummax and a gather.
    def step(seen: jax.Array, token: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        return jnp.where(*token, seen), seen

    values = jnp.where(mask, values, fill)
    nothing = jnp.full_like(values.any(1), fill, values.dtype)
    return jax.lax.scan(step, nothing, (mask.T, values.T), reverse=reverse)[1].T
