"""Momentum, 2:4 masks and the model average in one chain, against NumPy in float64."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optax

from paddlejax import asp, optimizer
from scripts.checks.device.parts import errors
from scripts.checks.device.parts.cases import Case, Errors, Input

_RATE, _MOMENTUM, _DECAY = 2**-10, 0.875, 2**-6
# The average spans the last closed window and the open one. Its sums move on every 32 steps.
_WINDOW, _STEPS = 40, 90


def check(shape: Sequence[int], dtype: str) -> dict[str, Any]:
    """In bfloat16 most steps are too small to move a weight, so master weights have to add them."""
    tx = optax.chain(
        optimizer.momentum(_RATE, _MOMENTUM, use_nesterov=True, weight_decay=_DECAY),
        asp.sparsify(),
        optimizer.model_average(0.15, min_average_window=_WINDOW, max_average_window=_WINDOW),
    )
    tx = optimizer.master_weights(tx) if dtype == "bfloat16" else tx

    def train(weight: jax.Array, gradients: jax.Array) -> tuple[jax.Array, jax.Array]:
        def step(carry: Any, gradient: jax.Array) -> tuple[Any, None]:
            params, state = carry
            updates, state = tx.update({"kernel": gradient}, state, params)
            return (optax.apply_updates(params, updates), state), None

        params = {"kernel": weight}
        (params, state), _ = jax.lax.scan(step, (params, tx.init(params)), gradients)
        return params["kernel"], optimizer.averaged_params(state, params)["kernel"]

    def judge(results: Any, weight: np.ndarray, gradients: np.ndarray) -> Errors:
        kept, velocity, path = abs(weight) > 1, 0.0, []
        for gradient in gradients:
            gradient = gradient + _DECAY * weight
            velocity = _MOMENTUM * velocity + gradient
            weight = kept * (weight - _RATE * (gradient + _MOMENTUM * velocity))
            path.append(weight)
        average = np.mean(path[(_STEPS // _WINDOW - 1) * _WINDOW :], 0)
        unit = errors.of_storage(dtype)
        return {
            "weights": errors.elementwise(results[0], weight, unit * abs(weight)),
            # In bfloat16 it is the mean of rounded weights, rounded again.
            "average": errors.elementwise(results[1], average, 2 * unit * abs(average)),
        }

    inputs = Input(shape, dtype, _two_large_in_four), Input((_STEPS, *shape), dtype)
    return Case(train, inputs, judge).run()


def _two_large_in_four(z: np.ndarray) -> np.ndarray:
    """Magnitudes of 0.4, 0.8, 1.2 and 1.6, shuffled along the inputs: no tie for a mask."""
    ranks = abs(z).reshape(-1, 4, z.shape[1]).argsort(1).reshape(z.shape)
    return np.copysign(0.4 * (ranks + 1), z)
