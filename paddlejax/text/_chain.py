"""A CRF's checked inputs, and what its fast and its careful algorithms have in common."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import working_dtype
from paddlejax.text._rows import previous, real_tokens

START, END, STEPS = 0, 1, 2  # Rows of `transition`.

Result = TypeVar("Result")


class Chain(NamedTuple):
    """The scores of a padded batch, in their working dtype."""

    emissions: jax.Array  # [batch, time, tags], zero in padding
    transition: jax.Array  # [tags + 2, tags]
    real: jax.Array  # [batch, time]
    first: jax.Array  # [batch, time], true at a row's first real token
    last: jax.Array

    def blank(self) -> jax.Array:
        """Zeros `[tags, batch]` for a scan's carry, which must be sharded like the inputs."""
        return jnp.zeros_like(self.emissions[:, 0] + self.transition[START]).T

    def sources(self, path: jax.Array) -> jax.Array:
        """The row of `transition` by which a path reaches each token."""
        return previous(path + STEPS, self.real, START)


class Posterior(NamedTuple):
    """What the forward-backward algorithm gives: the loss, and the parts of its gradient."""

    loss: jax.Array  # [batch]
    marginals: jax.Array  # [batch, time, tags]
    missed: jax.Array  # [batch, time], the sum of the marginals of every tag but the label
    step_gradient: jax.Array  # [batch, tags, tags], expected uses less those by the labels


def check_emissions(name: str, emissions: ArrayLike) -> jax.Array:
    emissions = jnp.asarray(emissions)
    if emissions.ndim != 3 or not emissions.shape[2]:
        raise ValueError(
            f"{name} must have shape [batch, time, tags] with at least one tag, got"
            f" {emissions.shape}. For one sequence, pass {name}[None]."
        )
    return emissions


def make_chain(
    emissions: ArrayLike, transition: ArrayLike, lengths: ArrayLike | None, mask: ArrayLike | None
) -> tuple[Chain, jax.Array]:
    """The chain, and for each row whether its length or mask is invalid."""
    emissions, transition = check_emissions("emissions", emissions), jnp.asarray(transition)
    tags = emissions.shape[2]
    if transition.shape != (tags + 2, tags):
        raise ValueError(
            f"transition must have shape {(tags + 2, tags)} for {tags} tags: a row of start scores,"
            f" a row of end scores, then one row for each tag left. Got {transition.shape}."
        )
    dtype = working_dtype(emissions, transition)
    if not jnp.issubdtype(dtype, jnp.floating):
        raise TypeError(f"Scores must be real numbers, got {dtype}.")
    real, invalid = real_tokens(emissions.shape[:2], lengths, mask)
    places = jnp.arange(real.shape[1])
    first = places == jnp.where(real, places, len(places)).min(
        1, keepdims=True, initial=len(places)
    )
    last = places == jnp.where(real, places, -1).max(1, keepdims=True, initial=-1)
    emissions = jnp.where(real[..., None], emissions.astype(dtype), 0)
    return Chain(emissions, transition.astype(dtype), real, first, last), invalid


def for_scan(array: jax.Array) -> jax.Array:
    """Time first, and the batch last: that is the axis a CPU vectorises, and tags may be few."""
    return jnp.moveaxis(array, 0, -1)


def from_scan(array: jax.Array) -> jax.Array:
    return jnp.moveaxis(array, -1, 0)


def pick(values: jax.Array, tags: jax.Array, axis: int = -1) -> jax.Array:
    """The value of one tag at each token, for tags that are known to be in range."""
    places = jnp.expand_dims(tags, axis)
    return jnp.take_along_axis(values, places, axis, mode="promise_in_bounds").squeeze(axis)


def by_row(condition: jax.Array, chosen: ArrayLike, otherwise: jax.Array) -> jax.Array:
    return jnp.where(jnp.expand_dims(condition, range(1, otherwise.ndim)), chosen, otherwise)


def repaired(
    result: Result, trusted: jax.Array, careful: Callable[[Chain], Result], chain: Chain
) -> Result:
    """`result`, with the rows that are not `trusted` taken from `careful(chain)`.

    This loop runs once or never. A `cond` would run both branches under `vmap`.
    """

    def repair(state: tuple[jax.Array, Result]) -> tuple[jax.Array, Result]:
        trusted, result = state
        # Depending on the loop's state keeps XLA from hoisting the work out of the loop.
        again = careful(chain._replace(real=chain.real & ~trusted[:, None]))
        return jnp.ones_like(trusted), jax.tree.map(partial(by_row, trusted), result, again)

    return jax.lax.while_loop(lambda state: ~state[0].all(), repair, (trusted, result))[1]
