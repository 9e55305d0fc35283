import jax
import jax.numpy as jnp
import optax
from flax import nnx

from paddlejax import io, models, optimizer
from paddlejax.nn import functional as F
from scripts.benchmarks import inputs
from tests.support.store import seeded_weights


def step(size, depth, side):
    model = models.ResNet(depth=depth, num_classes=inputs.CLASSES, rngs=nnx.Rngs(0))
    io.set_state_dict(model, seeded_weights({k: v.shape for k, v in io.state_dict(model).items()}))
    graph, params, stats = nnx.split(model, nnx.Param, nnx.BatchStat)
    tx = optimizer.momentum(inputs.LEARNING_RATE, inputs.MOMENTUM)
    state = nnx.as_pure((params, stats, tx.init(params)))
    batch = tuple(map(jnp.asarray, inputs.batch(size, side)))

    @jax.jit(donate_argnums=0)
    def update(state, images, labels):
        params, stats, opt_state = state

        def loss_and_stats(params):
            model = nnx.merge(graph, params, stats)
            loss = F.cross_entropy(model(images), labels)
            return loss, nnx.as_pure(nnx.state(model, nnx.BatchStat))

        (loss, stats), grads = jax.value_and_grad(loss_and_stats, has_aux=True)(params)
        updates, opt_state = tx.update(grads, opt_state, params)
        return (optax.apply_updates(params, updates), stats, opt_state), loss

    def run():
        nonlocal state
        state, loss = jax.block_until_ready(update(state, *batch))
        return float(loss)

    return run, {"check": [run() for _ in range(3)]}
