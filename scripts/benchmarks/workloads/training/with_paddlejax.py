import jax
import jax.numpy as jnp
import optax
from flax import nnx

from paddlejax import io, models, nn, optimizer
from paddlejax.nn import functional as F
from scripts.benchmarks import inputs
from scripts.benchmarks.workloads.models.with_paddlejax import served
from scripts.benchmarks.workloads.training.blocks import STACK
from tests.support.store import seeded_weights


def _stack(rngs):
    layers = []
    for channels, width, size, stride, groups in STACK:
        conv = nn.Conv2D(
            channels, width, size, stride, size // 2, 1, groups, bias_attr=False, rngs=rngs
        )
        layers += conv, nn.BatchNorm2D(width), nn.ReLU()
    head = nn.Linear(width, inputs.CLASSES, rngs=rngs)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2D(1), nn.Flatten(), head)


def _network(kind):
    """A ResNet of this depth, "mobile" or "stack", with seeded weights and no dropout."""
    options = {"num_classes": inputs.CLASSES, "rngs": nnx.Rngs(0)}
    if kind == "mobile":
        model = models.mobilenet_v3_large(**options)
        model.classifier[2] = nn.Sequential()
    else:
        model = _stack(options["rngs"]) if kind == "stack" else models.ResNet(depth=kind, **options)
    io.set_state_dict(model, seeded_weights({k: v.shape for k, v in io.state_dict(model).items()}))
    return model


def inference(size, kind, side):
    model = _network(kind)
    model.eval()
    run = served(type(model).__call__, model, inputs.batch(size, side)[0])
    return run, {"check": inputs.samples(run())}


def step(size, kind, side):
    graph, params, stats = nnx.split(_network(kind), nnx.Param, nnx.BatchStat)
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
