"""Take ten steps on all of this job's devices, pruned from the first and resumed after the fifth.

Arguments: a file to save the state to, the batch size, and `shard` to split the state.
"""

import sys
import tempfile

import jax
import numpy as np

from paddlejax import asp, distributed, io, optimizer
from paddlejax._core.paths import leaves_by_path
from paddlejax.distributed._exchange import to_host
from paddlejax.training.classifier import Classifier
from paddlejax.training.devices import Devices
from paddlejax.training.recipe import Recipe
from paddlejax.training.settings import Settings
from paddlejax.training.step import Trainer


class PrunedAtOnce(Recipe):
    dense_steps = 0


def signature(state):
    """All that `jit` tells arguments apart by."""
    return jax.tree.map(lambda x: (jax.typeof(x), x.sharding, x.committed), state)


def resumed(trainer, state):
    with tempfile.TemporaryDirectory() as folder, io.Checkpoints(folder) as checkpoints:
        checkpoints.save(0, state.to_checkpoint())
        return checkpoints.resume(trainer.abstract_checkpoint())[0].from_checkpoint()


def ten_steps(batch_size, shard):
    """The arrays by name, and how many rows of the last layer's mask one device holds."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 3, 5 * batch_size - 3, np.int32)
    pixels = random.normal(labels[:, None, None, None] / 4, 1, (len(labels), 8, 8, 3)).astype("f")
    classifier = Classifier("resnet20", "float32", tuple("abc"), (8, 8, 3), (0, 1), (0,), (1,))
    settings = Settings(epochs=2, batch_size=batch_size, augment="flip")
    recipe = PrunedAtOnce.of(settings, len(labels))
    devices = Devices(distributed.data_mesh(), shard=shard)
    trainer = Trainer(classifier, recipe, devices)
    state, losses = trainer.state_of(trainer.initial_model()), []
    initial = signature(state)
    for batch in devices.own_columns(np.concatenate(list(recipe.epochs()))):
        state, loss = trainer.step(state, *devices.place((pixels[batch], labels[batch])))
        losses.append(np.asarray(loss))
        assert signature(state) == initial
        if len(losses) == 5:
            state = resumed(trainer, state)
            assert signature(state) == initial
    assert (len(losses), trainer.step._cache_size()) == (10, 1)

    masks = asp.get_masks(state.opt_state)
    averaged = jax.jit(optimizer.averaged_params)(state.opt_state, state.params)
    arrays = {"params": state.params, "stats": state.batch_stats, "averaged": averaged}
    arrays = leaves_by_path(jax.tree.map(to_host, {**arrays, "masks": masks}))
    means = np.array(losses) / [1, batch_size]
    return {**arrays, "losses": means}, len(masks["fc.weight"].addressable_data(0))


def difference(found, expected):
    """The largest between any two values. Masks must be identical, and hold."""
    assert found.keys() >= expected.keys()
    masks = [name for name in expected if name.startswith("masks.")]
    assert masks
    for name in masks:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name)
        assert found[name].mean() == 0.5
        for kind in ("params", "averaged"):
            assert not found[name.replace("masks", kind)][~found[name]].any()
    values = [name for name in expected if name not in (*masks, "own_rows")]
    return np.max([abs(found[name] - expected[name]).max() for name in values])


if __name__ == "__main__":
    distributed.init_parallel_env()
    arrays, own_rows = ten_steps(int(sys.argv[2]), "shard" in sys.argv[3:])
    if distributed.get_rank() == 0:
        np.savez(sys.argv[1], **arrays, own_rows=own_rows)
