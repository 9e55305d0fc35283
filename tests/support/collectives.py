"""The bytes that a compiled training step sends between devices."""

import math
import re
from collections import Counter

import jax
import jax.numpy as jnp

from paddlejax import distributed
from paddlejax.training.recipe import Recipe
from paddlejax.training.runtime.devices import Devices
from paddlejax.training.settings import Settings
from paddlejax.training.step import Trainer

IMAGES_EACH = 32
KINDS = "all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute|collective-broadcast"


def collective_bytes(program):
    """The size of each kind's results on one device."""
    totals = Counter()
    for results, kind in re.findall(rf" = (.*?) ({KINDS})(?:-start)?\(", program):
        for bits, shape in re.findall(r"(?:pred|[a-z]+(\d+))\[([\d,]*)\]", results):
            totals[kind] += int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", shape)))
    return totals


def count_step(classifier, devices, shard):
    """Bytes by collective, and those of the weights that are split and so must be gathered."""
    mesh, size = distributed.data_mesh(devices), IMAGES_EACH * len(devices)
    recipe = Recipe.of(Settings(batch_size=size, augment="flip"), 1_281_167)
    trainer = Trainer(classifier, recipe, Devices(mesh, shard=shard))
    rows = jax.NamedSharding(mesh, jax.P("data"))
    pixels = jax.ShapeDtypeStruct((size, *classifier.image_shape), jnp.uint8, sharding=rows)
    labels = jax.ShapeDtypeStruct((size,), jnp.int32, sharding=rows)
    state = trainer.abstract_state()
    split = [x for x in jax.tree.leaves(state.params) if not x.sharding.is_fully_replicated]
    program = trainer.step.lower(state, pixels, labels).compile().as_text()
    return collective_bytes(program), sum(x.size * x.dtype.itemsize for x in split)
