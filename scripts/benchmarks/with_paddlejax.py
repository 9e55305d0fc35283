"""The workloads as a user of paddlejax would write them. See `with_paddle` for their form."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from paddlejax import asp, distribution, io, models, optimizer
from paddlejax.nn import functional as F
from scripts.benchmarks import inputs, with_jax, with_optax
from scripts.fixtures.store import seeded_weights


def training_step(depth, size, side):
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

    def step():
        nonlocal state
        state, loss = jax.block_until_ready(update(state, *batch))
        return float(loss)

    return step, {"check": [step() for _ in range(3)]}


def cross_entropy(rows, classes):
    arrays = tuple(map(jnp.asarray, inputs.logits_and_labels(rows, classes)))
    compiled = jax.jit(jax.value_and_grad(F.cross_entropy)).lower(*arrays).compile()

    def run():
        return jax.block_until_ready(compiled(*arrays))

    return run, {
        "check": [inputs.fingerprint(result) for result in run()],
        "temporary_bytes": compiled.memory_analysis().temp_size_in_bytes,
    }


def mask(side, input_axis):
    weight = jnp.asarray(inputs.normal(side, side))

    def run():
        return asp.create_mask(weight, input_axis=input_axis).block_until_ready()

    return run, {"check": inputs.fingerprint(run())}


def transforms(tree):
    tx = optax.chain(
        optimizer.momentum(inputs.LEARNING_RATE, inputs.MOMENTUM),
        asp.sparsify(),
        optimizer.model_average(0.15, min_average_window=100, max_average_window=1000),
    )
    return with_optax.timed_updates(tx, tree)


def closed_form(family, op, shape):
    build = getattr(distribution, family)
    return with_jax.timed_closed_form(build, distribution.kl_divergence, family, op, shape)


def draws(family, shape, count, with_gradient):
    def draw(key, *parameters):
        built = getattr(distribution, family)(*parameters)
        return (built.rsample if with_gradient else built.sample)(key, count)

    return with_jax.timed_draws(draw, family, shape, with_gradient)
