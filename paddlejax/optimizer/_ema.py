"""An exponential moving average of the parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.checks import widen
from paddlejax._core.globs import Selector, check_selector
from paddlejax._core.paths import PyTree, leaves_by_path, only_leaves, with_leaves
from paddlejax._core.state import check_state, required_params
from paddlejax.optimizer._model_average import averaged_leaves
from paddlejax.optimizer._rules.options import check_share


class EmaState(NamedTuple):
    """The number of updates so far, the average, and the total weight of what it has averaged.

    >>> state = ema(0.9).init(4.0)
    >>> isinstance(state, EmaState), float(state.average)
    (True, 4.0)
    """

    count: jax.Array  # type: ignore[assignment]
    average: PyTree
    weight: jax.Array


def ema(
    decay: ArrayLike | optax.Schedule, *, debias: bool = False, mask: Selector = None
) -> optax.GradientTransformationExtraArgs:
    """Track a moving average of `params + updates`, and pass the updates on.

        average = decay * average + (1 - decay) * (params + updates)

    It starts from the parameters that `init` gets, so load any weights first. It is placed and read
    as `model_average` is, and leaves out the same leaves. `optax.ema` averages the updates instead.

    Args:
        decay: A number below 1, or a schedule of the number of earlier updates.
        debias: Give the first parameters no weight: start from 0, and divide by `1 - decay**t`.
        mask: Per leaf, False to leave it out. Default: True.

    Returns:
        A transformation whose `update` needs `params`. `averaged_params` reads its state.

    >>> from paddlejax.optimizer import averaged_params
    >>> tx = optax.chain(optax.sgd(1.0), ema(0.75))
    >>> _, state = tx.update(4.0, tx.init(4.0), 4.0)  # From 4 to 0.
    >>> float(averaged_params(state, 0.0))
    3.0
    """
    if not callable(decay):
        decay = check_share("decay", decay)
    check_selector("mask", mask)

    def init(params: PyTree) -> EmaState:
        copies = {path: jnp.copy(widen(x)) for path, x in averaged_leaves(params, mask).items()}
        weight = jnp.array(not debias, float)
        return EmaState(jnp.zeros((), jnp.int32), only_leaves(params, copies), weight)

    def update(updates: PyTree, state: EmaState, params: PyTree = None) -> tuple[PyTree, EmaState]:
        check_state(state, EmaState)
        averages, steps = leaves_by_path(state.average), leaves_by_path(updates)
        weights = required_params("ema", params, averages)
        # With debias the weight is 1 - decay**t, and the stored average is already divided by it.
        fresh = 1 - (decay(state.count) if callable(decay) else decay)
        weight = state.weight + jnp.asarray(fresh, state.weight.dtype) * (1 - state.weight)
        share = fresh / jnp.where(weight > 0, weight, 1)
        for path, average in averages.items():
            new = (
                optax.apply_updates(weights[path], steps[path]) if path in steps else weights[path]
            )
            new = jnp.asarray(new, average.dtype)
            averages[path] = average + share.astype(average.dtype) * (new - average)
        count = optax.safe_increment(state.count)
        return updates, EmaState(count, with_leaves(state.average, averages), weight)

    return optax.with_extra_args_support(optax.GradientTransformation(init, update))


def moving_means(state: EmaState, params: PyTree) -> dict[str, jax.Array]:
    """A copy of the average of each leaf that `state` tracks, in its parameter's dtype."""
    averages = leaves_by_path(state.average)
    weights = required_params("ema", params, averages)
    return {path: jnp.array(x, jnp.result_type(weights[path])) for path, x in averages.items()}
