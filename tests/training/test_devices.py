import numpy as np
import pytest

from tests.support import processes
from tests.support.helpers import run_python
from tests.training import ten_steps
from tests.training.runs import ONE_BLOCK


@pytest.fixture(scope="module")
def alone():
    return {}


@pytest.mark.parametrize(
    ("size", "devices", "shard", "own_rows"),
    [
        (1, 4, "", 16),
        (1, 8, "shard", 2),  # Each run of four in the last layer lies on two devices.
        (1, 16, "shard", 1),  # Some devices get no image.
        (2, 2, "shard", 4),
    ],
)
def test_devices_agree_with_one_on_a_batch_that_they_cannot_split_evenly(
    size, devices, shard, own_rows, alone, one_block, cache, tmp_path
):
    alone |= alone or ten_steps.ten_steps(11, False)[0]
    command = [*ONE_BLOCK, "tests.training.ten_steps", tmp_path / "state.npz", 11, shard]
    processes.run_job(command, size, devices=devices, cache=cache)
    found = dict(np.load(tmp_path / "state.npz"))
    assert ten_steps.difference(found, alone) < 1e-4
    assert found["own_rows"] == own_rows


def test_a_step_gathers_the_split_weights_once_and_nothing_else():
    output = run_python(
        """
        import jax
        from paddlejax.training.classifier import Classifier
        from tests.support import collectives
        from tests.training import one_block

        one_block._resnet._DEPTHS = one_block.DEPTHS
        model = Classifier("resnet20", "float32", ("a", "b"), (8, 8, 3), (0, 1), (0,), (1,))
        for shard in (False, True):
            totals, split = collectives.count_step(model, jax.devices(), shard)
            print(totals.pop("all-gather", 0), split, *totals)
        """,
        devices=4,
    )
    weights = 4 * 16 * (3 * 9 + 2 * 16 * 9 + 2)
    assert output.splitlines() == ["0 0 all-reduce", f"{weights} {weights} all-reduce"]
