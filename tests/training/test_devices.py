import functools

import jax
import numpy as np
import pytest

from paddlejax.training.classifier import Classifier
from paddlejax.training.recipe import Recipe
from paddlejax.training.settings import Settings
from paddlejax.training.step import Trainer
from tests.support import processes
from tests.support.helpers import COMPILATION_CACHE, run_python
from tests.training import ten_steps
from tests.training.one_block import one_block
from tests.training.runs import ONE_BLOCK

pytestmark = pytest.mark.usefixtures("trainer")
CASES = [
    (1, "4", 16),
    (1, "8-shard", 2),  # Each run of four in the last layer lies on two devices.
    (1, "16-shard", 1),  # Some devices get no image.
    (2, "4-shard", 4),
]


@pytest.fixture(scope="module")
def trainer():
    with one_block():
        yield ten_steps.trainer_for(11)


@pytest.fixture(scope="module")
def alone(trainer):
    return ten_steps.ten_steps(trainer)[0]


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    """The folder that a job of this size has filled. One job serves all of its layouts."""

    @functools.cache
    def states(size):
        folder = tmp_path_factory.mktemp("states")
        layouts = [layout for of_size, layout, _ in CASES if of_size == size]
        # Several processes hang on a warm compilation cache.
        options = {"devices": 16, "cache": COMPILATION_CACHE} if size == 1 else {"devices": 2}
        command = [*ONE_BLOCK, "tests.training.ten_steps", folder, 11, *layouts]
        processes.run_job(command, size, **options, **processes.UNOPTIMIZED)
        return folder

    return states


@pytest.mark.parametrize(("size", "layout", "own_rows"), CASES)
def test_devices_agree_with_one_on_a_batch_that_they_cannot_split_evenly(
    size, layout, own_rows, alone, states
):
    found = dict(np.load(states(size) / f"{layout}.npz"))
    assert ten_steps.difference(found, alone) < 1e-4
    assert found["own_rows"] == own_rows


def test_the_images_that_fill_an_epoch_s_last_batch_count_once(trainer):
    state, counted = trainer.state_of(trainer.initial_model()), []
    for _ in range(10):  # Images that are all alike have one loss.
        state, losses = trainer.step(state, np.zeros((11, 8, 8, 3), "f"), np.zeros(11, np.int32))
        mean, total = jax.device_get(losses)
        counted.append(total / mean)
    assert counted == pytest.approx([11, 11, 11, 11, 8] * 2)


def test_a_step_in_bfloat16_keeps_the_types_that_a_checkpoint_restores():
    classifier = Classifier("resnet20", "bfloat16", ("a", "b"), (8, 8, 3), (0, 1), (0,), (1,))
    trainer = Trainer(classifier, Recipe.of(Settings(batch_size=2, init="digest"), 9))
    first = jax.eval_shape(lambda: trainer.state_of(trainer.initial_model()))
    second, _ = trainer.step.eval_shape(first, np.zeros((2, 8, 8, 3), "B"), np.zeros(2, "i"))
    restored = jax.eval_shape(lambda state: state.from_checkpoint(), trainer.abstract_checkpoint())
    types = [jax.tree.map(jax.typeof, state) for state in (first, second, restored)]
    assert types[0] == types[1] == types[2]


def test_a_step_gathers_the_split_weights_once_and_nothing_else():
    output = run_python(
        """
        import jax
        jax.config.update("jax_disable_most_optimizations", True)
        from paddlejax.training.classifier import Classifier
        from tests.support import collectives
        from tests.training.one_block import one_block

        model = Classifier("resnet20", "float32", ("a", "b"), (8, 8, 3), (0, 1), (0,), (1,))
        for shard in (False, True):
            with one_block():
                totals, split = collectives.count_step(model, jax.devices(), shard)
            print(totals.pop("all-gather", 0), split, *totals)
        """,
        devices=4,
    )
    weights = 4 * 16 * (3 * 9 + 2 * 16 * 9 + 2)
    assert output.splitlines() == ["0 0 all-reduce", f"{weights} {weights} all-reduce"]
