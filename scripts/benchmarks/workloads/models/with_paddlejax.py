import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from paddlejax import asp, io, models, nn
from scripts.benchmarks import inputs
from tests.support import seeded


def served(function, model, x):
    """The model is taken apart once, as is usual when serving."""
    leaves, structure = jax.tree.flatten(model)
    compiled = jax.jit(lambda leaves, x: function(structure.unflatten(leaves), x))
    x = jnp.asarray(x)
    return lambda: compiled(leaves, x)


def resnet(size, name):
    model = models.ResNet.from_pretrained(name)
    run = served(models.ResNet.__call__, model, inputs.batch(size, 224)[0])
    return run, {"check": inputs.samples(run())}


def bert(size, name, length):
    run = served(models.Bert.__call__, models.Bert.from_pretrained(name), seeded.ids(size, length))
    return run, {"check": inputs.samples(run())}


def generate(count, name, length):
    model = (models.Gpt2 if "gpt2" in name else models.Llama).from_pretrained(name)
    run = functools.partial(model.generate, seeded.ids(1, length), count, eos_token_id=())
    return run, {"check": np.asarray(run())}


def pruned(count, name, length, packed=True):
    model = asp.prune_model(models.Llama.from_pretrained(name))[0]
    model, ids = nn.pack_sparse(model) if packed else model, seeded.ids(1, length)
    run = functools.partial(model.generate, ids, count, eos_token_id=())
    return run, {"check": np.asarray(run())}


def recurrent(size, kind, length, width):
    model = getattr(nn, kind)(width, width, direction="bidirect", rngs=nnx.Rngs(0))
    shapes = {key: getattr(model, key).shape for key in model.state_aliases().values()}
    io.set_state_dict(model, seeded.torch_weights(shapes))
    gradient = jax.grad(lambda model, x: jnp.square(model(x)[0]).mean((0, 1)).sum(), (0, 1))
    run = served(gradient, model, inputs.normal(size, length, width))
    return run, {"check": inputs.samples(run()[0].weight_hh_l0_reverse[...])}
