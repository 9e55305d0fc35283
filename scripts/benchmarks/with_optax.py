"""Plain `optax.sgd` with momentum, the yardstick for the chained transforms."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from paddlejax import asp, models
from scripts.benchmarks import inputs

_STEPS_A_CALL = 32  # Long enough to include the average's occasional work.


def _parameters(tree):
    if tree == "resnet50":
        return nnx.state(models.resnet50(rngs=nnx.Rngs(0)), nnx.Param)
    count, side = tree
    return [{"kernel": jnp.array(inputs.normal(side, side))} for _ in range(count)]


def timed_updates(tx, tree):
    """Weights and gradients are 2:4 already, so `tx` must move them alike with or without masks."""
    params, _ = asp.prune_model(_parameters(tree))
    carry = nnx.as_pure((params, tx.init(params)))
    grads = jax.tree.map(lambda weight: 0.01 * weight, carry[0])
    leaves, structure = jax.tree.flatten(carry)

    @jax.jit(donate_argnums=0)
    def step(leaves, grads):
        params, state = structure.unflatten(leaves)
        updates, state = tx.update(grads, state, params)
        return jax.tree.leaves((optax.apply_updates(params, updates), state))

    def run():
        for _ in range(_STEPS_A_CALL):
            leaves[:] = step(leaves, grads)
        return structure.unflatten(jax.block_until_ready(leaves))[0]

    check = inputs.fingerprint(np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(run())]))
    return run, {"check": check, "steps": _STEPS_A_CALL}


def transforms(tree):
    return timed_updates(optax.sgd(inputs.LEARNING_RATE, inputs.MOMENTUM), tree)
