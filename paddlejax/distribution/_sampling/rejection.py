"""Rejection sampling that retries only the rejected."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import Shape
from paddlejax.distribution._sampling import noise, threefry
from paddlejax.distribution._special.exact import Point
from paddlejax.distribution._special.split import Split

_LANES = 8192
_MOST_TURNS = 32
_State = tuple[Array, Array, Point]


def rejection_sample(
    propose: Callable[..., tuple[Point, Array]],
    results: int,
    key: Array,
    shape: Shape,
    *parameters: Array,
) -> Point:
    """Vectorised acceptance-rejection sampling.

    A loop that redraws the whole array until all is accepted spends most of its work on finished
    entries. Here the array is dealt among lanes: lane `i` fills entries `i`, `i + lanes`, and so
    on, and advances whenever its candidate is accepted.

    Args:
        propose: `propose(u, v, *parameters)` makes candidates from two uniforms, and returns them
            with a mask of those to reject. It must not reject NaN, or the loop would not end.
        results: How many arrays make up a candidate.
        key: A random key.
        shape: The shape of the draws.
        *parameters: Arrays that broadcast to `shape`. The first gives the dtype.

    Returns:
        `results` arrays of shape `shape`.
    """
    size, dtype = math.prod(shape), parameters[0].dtype
    if size == 0:
        return (jnp.zeros_like(parameters[0], shape=shape),) * results
    turns = 1 if jax.export.is_symbolic_dim(size) else min(-(-size // _LANES), _MOST_TURNS)
    lanes = -(-size // turns)
    columns = [jnp.broadcast_to(parameter, shape).ravel() for parameter in parameters]

    def attempt(state: _State) -> _State:
        count, index, draws = state
        both = noise.uniform(threefry.fold_in(key, count), (2, lanes), dtype)
        u, v = (Split(*(part[row] for part in both)) for row in range(2))
        candidates, rejected = propose(
            u, v, *(x.at[index].get(mode="clip", wrap_negative_indices=False) for x in columns)
        )
        draws = tuple(
            draw.at[index].set(
                candidate, mode="drop", unique_indices=True, wrap_negative_indices=False
            )
            for draw, candidate in zip(draws, candidates, strict=True)
        )
        return count + 1, jnp.where(rejected | (index >= size), index, index + lanes), draws

    def unfinished(state: _State) -> Array:
        # A CPU compiles the maximum of floats as one kernel, and `any` as a tree of them.
        return (state[1] < size).astype(jnp.float32).max() > 0

    # Made like a parameter, the carry varies as that does under `shard_map`.
    first = jnp.arange(lanes) + jnp.zeros_like(columns[0], int, shape=lanes)
    start = jnp.uint32(0), first, (jnp.zeros_like(columns[0]),) * results
    draws = lax.while_loop(unfinished, attempt, start)[2]
    return tuple(draw.reshape(shape) for draw in draws)
