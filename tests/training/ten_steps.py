"""Take ten steps on this job's devices, pruned from the first and resumed after the fifth.

Arguments: a folder, the batch size, and layouts such as `4`, or `8-shard` to split the state over
eight devices. The state of each layout is saved in the folder, as `4.npz` or `8-shard.npz`.
"""

import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

from paddlejax import asp, distributed, io, optimizer
from paddlejax._core.paths import leaves_by_path
from paddlejax.distributed._internal import to_host
from paddlejax.training.classifier import Classifier
from paddlejax.training.recipe import Recipe
from paddlejax.training.runtime.devices import Devices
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


def trainer_for(batch_size, devices=None):
    """Of two epochs of five steps, the last of which is three images short."""
    classifier = Classifier("resnet20", "float32", tuple("abc"), (8, 8, 3), (0, 1), (0,), (1,))
    settings = Settings(epochs=2, batch_size=batch_size, augment="flip")
    return Trainer(classifier, PrunedAtOnce.of(settings, 5 * batch_size - 3), devices)


def ten_steps(trainer):
    """The arrays by name, and how many rows of the last layer's mask one device holds."""
    recipe, devices, random = trainer.recipe, trainer.devices, np.random.default_rng(0)
    labels = random.integers(0, 3, recipe.images, np.int32)
    pixels = random.normal(labels[:, None, None, None] / 4, 1, (len(labels), 8, 8, 3)).astype("f")
    state, losses = trainer.state_of(trainer.initial_model()), []
    initial = signature(state)
    for batch in devices.own_columns(np.concatenate(list(recipe.epochs()))):
        rows = pixels[batch], labels[batch]
        rows = rows if devices.mesh is None else distributed.shard_batch(rows, devices.mesh)
        state, loss = trainer.step(state, *rows)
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
    means = np.array(losses) / [1, recipe.batch_size]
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
    folder, batch_size, *layouts = sys.argv[1:]
    for layout in layouts:
        count, _, shard = layout.partition("-")
        devices = Devices(distributed.data_mesh(jax.devices()[: int(count)]), shard=bool(shard))
        arrays, own_rows = ten_steps(trainer_for(int(batch_size), devices))
        if distributed.get_rank() == 0:
            np.savez(Path(folder, f"{layout}.npz"), **arrays, own_rows=own_rows)
