from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from paddlejax import io, optimizer
from tests.support.ports import runs
from tests.support.store import seeded_weights


def step(size: int, name: str) -> tuple:
    port, (arguments, _, *data) = runs.source(name), runs.LARGE[name]
    model = port.Model(*arguments, rngs=nnx.Rngs(0))
    weights = seeded_weights({key: p.shape for key, p in model.named_parameters()})
    io.set_state_dict(model, weights, strict=False)
    graph, params, stats = nnx.split(model, nnx.Param, nnx.BatchStat)
    tx = getattr(optimizer, port.OPTIMIZER.lower())(**port.recipe())
    state = nnx.as_pure((params, stats, tx.init(params)))
    batch = tuple(map(jnp.asarray, runs.batch(name, 0, size, *data)))

    @jax.jit(donate_argnums=0)
    def update(state: Any, *batch: jax.Array) -> Any:
        params, stats, opt_state = state

        def loss_and_stats(params: Any) -> Any:
            model = nnx.merge(graph, params, stats)
            return port.loss(model, *batch), nnx.as_pure(nnx.state(model, nnx.BatchStat))

        (loss, stats), grads = jax.value_and_grad(loss_and_stats, has_aux=True)(params)
        updates, opt_state = tx.update(grads, opt_state, params)
        return (optax.apply_updates(params, updates), stats, opt_state), loss

    def run() -> float:
        nonlocal state
        state, loss = jax.block_until_ready(update(state, *batch))
        return float(loss)

    return run, {"check": [run() for _ in range(3)]}
