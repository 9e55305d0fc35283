"""Building, finding and updating the state of a transformation."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.checks import listing
from paddlejax._core.paths import PyTree, leaves_by_path

State = TypeVar("State")

_GROUP = 32
_RESTORE_HINT = "A checkpoint must be restored with a target, such as the result of init(params)."


def full_like(leaf: ArrayLike, value: ArrayLike, dtype: DTypeLike) -> jax.Array:
    """A constant that is sharded like `leaf`, which `jnp.full_like` is not under `jit`."""
    return jnp.where(False, jnp.asarray(leaf, dtype), jnp.asarray(value, dtype))


def as_count(value: ArrayLike) -> jax.Array:
    """A number of steps as int32. Counters stop at its maximum, and so does this."""
    if isinstance(value, jax.core.Tracer):
        return value.astype(jnp.int32)
    return jnp.asarray(min(int(value), 2**31 - 1), jnp.int32)  # type: ignore[arg-type]


def check_state(state: Any, kind: type) -> None:
    if not isinstance(state, kind):
        raise TypeError(
            f"Expected a {kind.__name__}, got a {type(state).__name__}. {_RESTORE_HINT}"
        )


def find_states(
    opt_state: PyTree, kind: type | tuple[type, ...], maker: str | None = None
) -> list[Any]:
    """Every state of this type, inside any chain or wrapper. Name its `maker` to require one."""
    nodes = jax.tree.leaves(opt_state, is_leaf=lambda node: isinstance(node, kind))
    states = [node for node in nodes if isinstance(node, kind)]
    if maker and not states:
        raise ValueError(
            f"This optimizer state holds no {maker}: add one to the chain. {_RESTORE_HINT}"
        )
    return states


def required_params(maker: str, params: PyTree, tracked: Mapping[str, Any]) -> dict[str, Any]:
    """The leaves of `params`, which must include those that a state tracks."""
    if params is None:
        raise ValueError(f"{maker} needs the parameters: call update(grads, state, params).")
    leaves = leaves_by_path(params)
    wrong = [
        f"{path} {buffer.shape}"
        for path, buffer in tracked.items()
        if path not in leaves or jnp.shape(leaves[path]) != buffer.shape
    ]
    if wrong:
        raise ValueError(
            f"{maker} was initialised with other parameters: these are missing or have another"
            f" shape now: {listing(wrong)}."
        )
    return leaves


def in_groups(paths: Iterable[str]) -> list[list[str]]:
    """The leaves for each `update_if`. XLA's time to compile a loop is quadratic in its buffers."""
    names = list(paths)
    return [names[start : start + _GROUP] for start in range(0, len(names), _GROUP)]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
@functools.partial(jax.jit, static_argnums=0, inline=True)
def update_if(fn: Callable[[State], State], condition: jax.Array, state: State) -> State:
    """`fn(state) if condition else state`, free when the condition is false.

    XLA copies every buffer that passes through the idle branch of a `cond`, whereas a loop that
    runs at most once works in place. Outside `jit` it is compiled once for each `fn`.
    """
    return jax.lax.while_loop(
        lambda carry: carry[0], lambda carry: (jnp.bool_(False), fn(carry[1])), (condition, state)
    )[1]


@update_if.defjvp
def _update_if_jvp(fn: Callable[[Any], Any], primals: Any, tangents: Any) -> tuple[Any, Any]:
    # Reverse mode cannot cross a while loop.
    condition, state = primals
    return jax.jvp(functools.partial(_cond, fn, condition), (state,), (tangents[1],))


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _cond(fn: Callable[[State], State], condition: jax.Array, state: State) -> State:
    return jax.lax.cond(condition, fn, lambda same: same, state)
