"""Fast weights that are pulled back toward slow ones."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.attributes import trained_leaves
from paddlejax._core.checks import check_number, concrete, working_dtype
from paddlejax._core.paths import PyTree, leaves_by_path, only_leaves, with_leaves
from paddlejax._core.state import as_count, check_state, full_like, required_params


class LookaheadState(NamedTuple):
    """The number of updates so far, the slow weights in at least float32, and the wrapped state.

    >>> state = lookahead(optax.sgd(0.1)).init(4.0)
    >>> isinstance(state, LookaheadState), int(state.count)
    (True, 0)
    """

    count: jax.Array  # type: ignore[assignment]
    slow: PyTree
    inner_state: optax.OptState


def lookahead(
    tx: optax.GradientTransformation, alpha: ArrayLike = 0.5, k: ArrayLike = 5
) -> optax.GradientTransformationExtraArgs:
    """Paddle's `LookAhead`. The parameters follow `tx`, and after every `k`th update:

        params = slow = slow + alpha * (params - slow)

    This is the method of Zhang et al. (2019), "Lookahead optimizer: k steps forward, 1 step back".
    As in Paddle, `slow` starts as the parameters after the first update, where the paper takes
    those before it. Unlike `optax.lookahead`, this leaves the parameters an ordinary tree.

    Args:
        tx: The inner optimizer. Chain `sparsify` and any average after this wrapper, not inside.
        alpha: From 0 to 1, how far the slow weights move.
        k: The updates between those moves.

    Returns:
        A transformation whose `update` needs `params`, and passes further keywords on to `tx`.

    >>> tx, param = lookahead(optax.sgd(1.0), k=3), 8.0
    >>> state = tx.init(param)
    >>> for _ in range(3):  # To 7, to 6, and halfway from 5 back to 7.
    ...     update, state = tx.update(1.0, state, param)
    ...     param += update
    >>> float(param)
    6.0
    """
    inner = optax.with_extra_args_support(tx)
    alpha = check_number("alpha", alpha, 0, 1)
    check_number("k", k, 1)
    if (concrete(k) or 0) % 1:
        raise ValueError(f"k must be a whole number, got {k}.")

    def init(params: PyTree) -> LookaheadState:
        slow = {p: full_like(x, 0, working_dtype(x)) for p, x in trained_leaves(params).items()}
        return LookaheadState(
            jnp.zeros((), jnp.int32), only_leaves(params, slow), inner.init(params)
        )

    def update(
        grads: PyTree, state: LookaheadState, params: PyTree = None, **extra_args: Any
    ) -> tuple[PyTree, LookaheadState]:
        check_state(state, LookaheadState)
        slow = leaves_by_path(state.slow)
        weights = required_params("lookahead", params, slow)
        updates, inner_state = inner.update(grads, state.inner_state, params, **extra_args)
        steps, count = leaves_by_path(updates), optax.safe_increment(state.count)
        is_due = count % as_count(k) == 0
        for path, old in slow.items():
            weight = jnp.asarray(weights[path], old.dtype)
            fast = weight + jnp.asarray(steps.get(path, 0), old.dtype)
            old = jnp.where(state.count == 0, fast, old)
            slow[path] = jnp.where(is_due, old + jnp.asarray(alpha, old.dtype) * (fast - old), old)
            if path in steps:
                back = (slow[path] - weight).astype(jnp.result_type(steps[path]))
                steps[path] = jnp.where(is_due, back, steps[path])
        return with_leaves(updates, steps), LookaheadState(
            count, with_leaves(state.slow, slow), inner_state
        )

    return optax.GradientTransformationExtraArgs(init, update)
