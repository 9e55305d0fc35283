"""Reading and writing a model's arrays by Paddle's keys."""

from collections.abc import Mapping

import numpy as np
from flax import nnx
from jax.typing import ArrayLike

from paddlejax._core import fitting
from paddlejax._core.paths import leaves_by_path, with_leaves
from paddlejax.nn._aliases import aliases

NAME_TABLE = "StructuredToParameterName@@"
STORED = nnx.All(nnx.Variable, nnx.Not(nnx.Any(nnx.RngState, nnx.Intermediate, nnx.Cache)))


def state_dict(model: nnx.Module) -> dict[str, np.ndarray]:
    """A NumPy copy of the model's parameters and statistics, in Paddle's keys and layouts.

    As in Paddle, a shared weight has a key for each of its places, and an RNN's has two.

    >>> from paddlejax import nn
    >>> sorted(state_dict(nn.Sequential(nn.BatchNorm2D(3))))
    ['0._mean', '0._variance', '0.bias', '0.weight']
    """
    state = {key: np.array(leaf) for key, leaf in leaves_by_path(nnx.state(model, STORED)).items()}
    return state | {key: state[owner] for key, owner in aliases(model, state).items()}


def set_state_dict(
    model: nnx.Module, state: Mapping[str, ArrayLike], *, strict: bool = True
) -> tuple[list[str], list[str]]:
    """Copy `state` into the model, in the model's dtypes and sharding.

    Args:
        model: Any NNX module.
        state: Arrays by Paddle's keys. Where a weight has several keys, one is enough, and all that
            are given must agree.
        strict: Raise if any key is missing, unexpected, misshapen or of the wrong kind of number.
            The error lists them all, and the model stays as it was. If False, load what fits.

    Returns:
        The missing and the unexpected keys. As in Paddle, an entry that does not fit is in both.

    >>> from paddlejax import nn
    >>> norm = nn.LayerNorm(3)
    >>> set_state_dict(norm, {"weight": np.array([1.0, 2.0, 3.0]), "beta": 0}, strict=False)
    (['bias'], ['beta'])
    >>> norm.weight[...].tolist()
    [1.0, 2.0, 3.0]
    """
    if not isinstance(state, Mapping):
        raise TypeError(f"state must map keys to arrays, got a {type(state).__name__}.")
    variables = nnx.state(model, STORED)
    current = leaves_by_path(variables)
    owners = {key: key for key in current} | aliases(model, current)
    sources: dict[str, str] = {}
    misfits: dict[str, str] = {}
    for key, owner in owners.items():
        if key not in state:
            continue
        if why := fitting.misfit(state[key], current[owner]):
            misfits[key] = why
        elif (first := sources.setdefault(owner, key)) != key and not _same(
            state[first], state[key]
        ):
            misfits[key] = f"differs from {first}, but the model has one array for both"
    offered = {owner for key, owner in owners.items() if key in state}
    missing = [key for key, owner in owners.items() if owner not in offered]
    unexpected = [key for key in state if key not in owners and key != NAME_TABLE]

    if strict and (missing or unexpected or misfits):
        problems = (
            *(f"missing: {key}" for key in missing),
            *(f"unexpected: {key}" for key in unexpected),
            *(f"{key}: {why}" for key, why in misfits.items()),
        )
        raise fitting.report("model", problems)
    loaded = {owner: fitting.like(state[key], current[owner]) for owner, key in sources.items()}
    nnx.update(model, with_leaves(variables, loaded))
    return [*missing, *misfits], [*unexpected, *misfits]


def _same(a: ArrayLike, b: ArrayLike) -> bool:
    a, b = np.asarray(a), np.asarray(b)
    return bool(np.all((a == b) | ((a != a) & (b != b))))
