"""Reading and writing a model's arrays by Paddle's keys."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import ArrayLike

from paddlejax._paths import leaves_by_path, with_leaves

_STORED = nnx.All(nnx.Variable, nnx.Not(nnx.Any(nnx.RngState, nnx.Intermediate, nnx.Cache)))


def state_dict(model: nnx.Module) -> dict[str, np.ndarray]:
    """A NumPy copy of the model's parameters and statistics, in Paddle's keys and layouts.

    >>> from paddlejax import nn
    >>> sorted(state_dict(nn.Sequential(nn.BatchNorm2D(3))))
    ['0._mean', '0._variance', '0.bias', '0.weight']
    """
    return {key: np.array(leaf) for key, leaf in leaves_by_path(nnx.state(model, _STORED)).items()}


def set_state_dict(
    model: nnx.Module, state: Mapping[str, ArrayLike], *, strict: bool = True
) -> tuple[list[str], list[str]]:
    """Copy `state` into the model, in the model's dtypes and sharding.

    Args:
        model: Any NNX module.
        state: Arrays by Paddle's keys.
        strict: Raise if any key is missing, unexpected, misshapen or of the wrong kind of number.
            The error lists them all, and the model stays as it was. If False, load what fits.

    Returns:
        The missing and the unexpected keys. As in Paddle, an entry that does not fit is in both.
    """
    if not isinstance(state, Mapping):
        raise TypeError(f"state must map keys to arrays, got a {type(state).__name__}.")
    variables = nnx.state(model, _STORED)
    current = leaves_by_path(variables)
    given = {key: np.asarray(state[key]) for key in current if key in state}
    misfits = {key: why for key, value in given.items() if (why := _misfit(value, current[key]))}
    missing = [key for key in current if key not in state]
    unexpected = [key for key in state if key not in current]

    if strict and (missing or unexpected or misfits):
        problems = (
            *(f"missing: {key}" for key in missing),
            *(f"unexpected: {key}" for key in unexpected),
            *(f"{key}: {why}" for key, why in misfits.items()),
        )
        raise ValueError(
            "The state does not fit the model, which is unchanged. Pass strict=False to load what"
            " fits.\n  " + "\n  ".join(problems)
        )
    loaded = {key: _like(value, current[key]) for key, value in given.items() if key not in misfits}
    nnx.update(model, with_leaves(variables, loaded))
    return [*missing, *misfits], [*unexpected, *misfits]


def _misfit(value: np.ndarray, leaf: Any) -> str | None:
    if value.shape != leaf.shape:
        return f"shape {value.shape}, but the model has {leaf.shape}"
    # Integers for a float are most likely bfloat16 bits, which is how Paddle stores them.
    kinds = (jnp.floating, jnp.complexfloating, jnp.integer, jnp.bool_)
    if any(jnp.issubdtype(value.dtype, kind) != jnp.issubdtype(leaf.dtype, kind) for kind in kinds):
        return f"dtype {value.dtype}, but the model has {leaf.dtype}"
    return None


def _like(value: np.ndarray, leaf: Any) -> jax.Array:
    # astype copies, so the model never shares memory with the caller's array.
    placed = isinstance(leaf, jax.Array) and leaf.committed
    return jax.device_put(value.astype(leaf.dtype), leaf.sharding if placed else None)
