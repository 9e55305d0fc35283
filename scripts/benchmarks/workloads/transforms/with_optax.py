import jax
import jax.numpy as jnp
import numpy as np
import optax

from scripts.benchmarks.inputs import LEARNING_RATE, MOMENTUM, samples
from scripts.benchmarks.workloads.transforms import inputs


def timed(tx, copies):
    weights = inputs.parameters(copies)
    params = jax.tree.map(jnp.array, weights)
    grads = {key: jnp.asarray(weight * np.float32(0.01)) for key, weight in weights.items()}
    leaves, structure = jax.tree.flatten((params, tx.init(params)))

    @jax.jit(donate_argnums=0)
    def step(leaves, grads):
        params, state = structure.unflatten(leaves)
        updates, state = tx.update(grads, state, params)
        return jax.tree.leaves((optax.apply_updates(params, updates), state))

    def run():
        for _ in range(inputs.STEPS_A_CALL):
            leaves[:] = step(leaves, grads)
        return leaves

    moved = structure.unflatten(run())[0]["0.fc.weight"] - weights["0.fc.weight"]
    return run, {"check": samples(moved), "steps": inputs.STEPS_A_CALL}


def momentum(copies):
    return timed(optax.sgd(LEARNING_RATE, MOMENTUM), copies)


def adamw(copies: int, clipped: bool) -> tuple:
    tx = optax.adamw(inputs.ADAMW_RATE, weight_decay=inputs.ADAMW_DECAY)
    clip = optax.clip_by_global_norm(inputs.CLIP_NORM) if clipped else optax.identity()
    return timed(optax.chain(clip, tx), copies)


def chained(copies):
    """The least that does the job: fixed masks, and one running sum with no windows."""

    def init(params):
        masks = {key: p != 0 for key, p in params.items() if inputs.sparse_axes(p)}
        return masks, optax.tree.zeros_like(params)

    def update(updates, state, params):
        masks, sums = state
        updates = updates | {
            k: jnp.where(mask, updates[k], -params[k]) for k, mask in masks.items()
        }
        return updates, (masks, optax.tree.add(sums, optax.apply_updates(params, updates)))

    masked_sum = optax.GradientTransformation(init, update)
    return timed(optax.chain(optax.sgd(LEARNING_RATE, MOMENTUM), masked_sum), copies)
