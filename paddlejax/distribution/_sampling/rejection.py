"""Rejection sampling that retries only the rejected."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import Shape

_LANES = 8192
_MOST_TURNS = 32
_State = tuple[Array, Array, tuple[Array, ...]]


def rejection_sample(
    propose: Callable[..., tuple[tuple[Array, ...], Array]],
    key: Array,
    shape: Shape,
    *parameters: Array,
) -> tuple[Array, ...]:
    """Accepted candidates, where `propose(key, *parameters)` gives candidates and which to reject.

    The draws are shared among lanes. A lane stays on one draw until it is accepted and then moves
    to its next, so little work is spent on finished draws. `propose` must not reject NaN for ever.
    """
    size = math.prod(shape)
    flat = [jnp.broadcast_to(parameter, shape).ravel() for parameter in parameters]
    empty = jax.eval_shape(propose, key, *flat)[0]
    draws = tuple(jnp.zeros(size, candidate.dtype) for candidate in empty)
    if size == 0:
        return tuple(draw.reshape(shape) for draw in draws)
    turns = 1 if jax.export.is_symbolic_dim(size) else min(-(-size // _LANES), _MOST_TURNS)
    lanes = -(-size // turns)

    def attempt(state: _State) -> _State:
        key, index, draws = state
        key, fresh = jax.random.split(key)
        candidates, rejected = propose(fresh, *(x.at[index].get(mode="clip") for x in flat))
        draws = tuple(
            draw.at[index].set(candidate, mode="drop", unique_indices=True)
            for draw, candidate in zip(draws, candidates, strict=True)
        )
        return key, jnp.where(rejected | (index >= size), index, index + lanes), draws

    start = key, jnp.arange(lanes), draws
    draws = lax.while_loop(lambda state: (state[1] < size).any(), attempt, start)[2]
    return tuple(draw.reshape(shape) for draw in draws)
